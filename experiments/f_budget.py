"""F3. A penalty is a budget: the penalised fit is the best fit with ‖β‖ ≤ t.

The loss's contours grow until they touch the budget's region. A disc is touched anywhere. A diamond tends to be touched
at a corner, where a coefficient is exactly zero.
"""

import numpy as np
from report import Report, panels
from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize
from tables import VALLEY

import regjax as rj

report = Report(__doc__)
figure, axes = panels(2, height=5.2)
X, y = VALLEY
angles = np.linspace(0, 2 * np.pi, 401)
circle = np.column_stack([np.cos(angles), np.sin(angles)])


def loss(beta: np.ndarray) -> float:
    return ((y - X @ beta) ** 2).mean() / 2


for ax, penalty, norm, title in (
    (axes[0], rj.penalties.Ridge(), 2, "Ridge: the disc"),
    (axes[1], rj.penalties.Lasso(), 1, "Lasso: the diamond"),
):
    report.claim(f"F3. {title}")
    beta = np.asarray(rj.fit(X, y, 2.2, penalty=penalty, intercept=False, standardize=False).coef)
    t = np.linalg.norm(beta, norm)
    sides = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    budget = NonlinearConstraint(lambda b: b @ b, -np.inf, t**2) if norm == 2 else LinearConstraint(sides, ub=t)
    constrained = minimize(loss, np.zeros(2), method="SLSQP", constraints=budget, tol=1e-12).x
    report.equal(f"SciPy's best fit within t = {t:.3f}, and rj.fit's", constrained.round(7), beta, atol=1e-6)
    report.holds("a coefficient is exactly zero", 0 in beta, predicted=norm == 1)

    ax.fill(*(t * circle.T / np.linalg.norm(circle, norm, axis=1)), color="C0", alpha=0.3, ec="C0")
    rj.plot.contours(loss, (-1.3, 2.1), (-1.55, 2.8), ax, levels=loss(beta) * np.array([0.06, 0.25, 0.56, 1, 1.7, 2.6]))
    ax.collections[-1].set(edgecolor=["0.72"] * 3 + ["C3"] + ["0.72"] * 2, linewidth=[0.8] * 3 + [1.8] + [0.8] * 2)
    ax.axhline(0, color="0.3", lw=0.7)
    ax.axvline(0, color="0.3", lw=0.7)
    ax.plot(0.5, 1.5, "k*", ms=12, label="least squares")
    ax.plot(*beta, "C3o", ms=8, label=f"penalised: ({beta[0]:.2f}, {beta[1]:.2f})")
    ax.set(title=title, xlabel="$β_1$", ylabel="$β_2$", aspect="equal")
    ax.legend(loc="lower right", framealpha=1)

report.finish(disc_and_diamond=figure)
