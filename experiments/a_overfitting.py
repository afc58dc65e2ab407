"""A5. What the penalty does to a high-degree polynomial, a noise feature and an informative one.

Ridge cannot tell noise from signal. It keeps the share s²/(s² + λ/m) of a weight whose column has variance s², so it
removes the weights that the data barely pin down, and those are the ones that chance makes large.
"""

import numpy as np
from report import Report, panels

import regjax as rj

report = Report(__doc__)
rng = np.random.default_rng(2)
figure, (loose, firm, weights) = panels(3)

report.claim("A5. A polynomial of degree 12 through 16 noisy points")
x, grid, noise = np.linspace(-1, 1, 16), np.linspace(-1, 1, 400), 0.25
y, truth = np.sin(np.pi * x) + noise * rng.normal(size=16), np.sin(np.pi * grid)
powers = np.arange(1, 13)
fits = rj.path(x[:, None] ** powers, y, [0.0, 2e-3], penalty=rj.penalties.Ridge())
curves = np.asarray(fits.predict(grid[:, None] ** powers))
test_error = np.mean((curves - truth) ** 2, axis=1) + noise**2
roughness = np.mean((np.diff(curves, 2) / (grid[1] - grid[0]) ** 2) ** 2, axis=1)
report.above("the penalty raises the training error", fits.deviance[0], fits.deviance[1])
report.below("but lowers the test error", test_error[0], test_error[1])
report.below("and the mean squared second derivative, tenfold", roughness[0] / 10, roughness[1])
for ax, curve, error, title in zip((loose, firm), curves, test_error, ("No penalty", "Ridge"), strict=True):
    ax.plot(grid, truth, "--", color="0.5", lw=1.3, label="truth")
    ax.plot(grid, curve, color="C3" if ax is loose else "C0", label="degree 12")
    ax.plot(x, y, "ko", ms=5)
    ax.set(title=f"{title}: test error {error:.2f}", xlabel="x", ylabel="y", ylim=(-2.2, 2.2))
    ax.legend(loc="upper left")

report.claim("A5. An informative feature of deviation 1, and a noise feature of deviation 0.1")
m, lam, spread = 40, 4.0, np.array([1.0, 0.1])
X = rng.normal(size=(m, 2))
X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(m) * spread  # uncorrelated, so that each weight has its own factor
y = 3 * X[:, 0] + rng.normal(size=m)
plain, shrunk = (
    rj.textbook.gradient_descent_regularized(X, y, np.zeros(2), 0.0, 0.5, strength, 5000)[0] for strength in (0, lam)
)
kept = spread**2 / (spread**2 + lam / m)
report.equal("the informative weight keeps most of its size", kept[0], shrunk[0] / plain[0], rtol=1e-6)
report.equal("the noise weight keeps little", kept[1], shrunk[1] / plain[1], rtol=1e-6)
for shift, values, colour, label in ((-0.2, plain, "C3", "no penalty"), (0.2, shrunk, "C0", "ridge")):
    weights.bar_label(weights.bar(np.arange(2) + shift, np.abs(values), 0.38, color=colour, label=label), fmt="%.2f")
weights.set_xticks([0, 1], ["informative\n(true weight 3)", "faint noise\n(true weight 0)"])
weights.set(title="The noise weight shrinks most", ylabel="|w|", ylim=(0, 3.5))
weights.legend()

report.finish(polynomial=figure)
