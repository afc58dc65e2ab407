"""E3. With nearly collinear columns, ridge trades a little bias for much less variance.

Along a singular direction with value d and true coefficient a, ridge's squared bias is a²λ²/(d² + λ)² and its variance
is σ²d²/(d² + λ)². At λ = 0 that variance is σ²/d², which is huge when two columns nearly agree.
"""

import jax
import numpy as np
from jax import Array
from report import Report, panels

import regjax as rj

report = Report(__doc__)
figure, (cloud, trade) = panels(2)
rng = np.random.default_rng(0)
n, truth = 40, np.array([1.5, 0.5])
X = rng.normal(size=(n, 1)) + 0.05 * rng.normal(size=(n, 2))
y = X @ truth + rng.normal(size=n)


def ridge(X: Array, y: Array, strengths: np.ndarray) -> Array:
    """The minimisers of ‖y − Xβ‖² + λ‖β‖²."""
    return rj.path(X, y, strengths / n, penalty=rj.penalties.Ridge(), intercept=False, standardize=False).coef


report.claim("E3. 500 bootstrap resamples of two nearly equal columns")
rows = rng.integers(n, size=(500, n))
plain, steady = jax.vmap(lambda X, y: ridge(X, y, np.array([0.0, 5.0])), out_axes=1)(X[rows], y[rows])
flipped = [np.mean((coef < 0).any(axis=1)) for coef in (plain, steady)]
report.above("the share with a negative least-squares weight", 0.25, flipped[0])
report.equal("and with a negative ridge weight", 0, flipped[1])
cloud.axhline(0, color="0.3", lw=0.7)
cloud.axvline(0, color="0.3", lw=0.7)
cloud.plot(*plain.T, "C3.", alpha=0.4, label=f"least squares: a wrong sign in {flipped[0]:.0%}")
cloud.plot(*steady.T, "C0.", alpha=0.6, label=f"ridge: in {flipped[1]:.0%}")
cloud.set(title="Refits on resampled rows", xlabel="$β_1$", ylabel="$β_2$")
cloud.legend(loc="upper right", markerscale=2)

report.claim("E3. Two identical columns, so that XᵀX is singular")
twins, strengths = X[:, [0, 0]], np.array([1e-6, 1.0, 100.0])
halves = (X[:, 0] @ y) / (2 * X[:, 0] @ X[:, 0] + strengths)
for column in (0, 1):
    report.equal(
        f"β{'₁₂'[column]} = xᵀy/(2xᵀx + λ), at λ = 10⁻⁶, 1, 100",
        halves,
        ridge(twins, y, strengths)[:, column],
        rtol=1e-6,
    )

report.claim("E3. Bias and variance over 20,000 fresh draws of the noise")
strengths = np.geomspace(1e-3, 1e3, 19)
noise = rng.normal(size=(10_000, n))
estimates = jax.vmap(lambda y: ridge(X, y, strengths))(X @ truth + np.r_[noise, -noise])  # pairs, so the mean is exact
bias, variance = np.sum((estimates.mean(axis=0) - truth) ** 2, axis=1), estimates.var(axis=0).sum(axis=1)
_, d, directions = np.linalg.svd(X)
lam = strengths[:, None]
bias_formula = np.sum((directions @ truth * lam / (d**2 + lam)) ** 2, axis=1)
variance_formula = np.sum(d**2 / (d**2 + lam) ** 2, axis=1)
report.equal("bias² over its formula: least and most", [1, 1], np.sort(bias / bias_formula)[[0, -1]], rtol=1e-6)
report.equal("variance over its formula", [1, 1], np.sort(variance / variance_formula)[[0, -1]], rtol=0.05)
report.below("their least sum, against least squares' error", np.sum(1 / d**2), np.min(bias + variance))
for name, measured, formula in (
    ("bias²", bias, bias_formula),
    ("variance", variance, variance_formula),
    ("their sum", bias + variance, bias_formula + variance_formula),
):
    [line] = trade.semilogx(strengths, formula, lw=1.2)
    trade.semilogx(strengths, measured, "o", ms=5, color=line.get_color(), label=name)
trade.set(title="Measured (dots) on the closed forms (lines)", xlabel="λ", ylabel="squared error of β")
trade.set(yscale="log", ylim=(2e-3, 20))
trade.legend(loc="upper center")

report.finish(bias_variance=figure)
