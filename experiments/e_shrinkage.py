"""E1 and E2. Ridge shrinks each singular direction of X by its own factor.

The minimiser of ‖y − Xβ‖² + λ‖β‖² multiplies the least-squares answer by d²/(d² + λ) along a direction with singular
value d. regjax averages the loss over the n rows, so this λ is its `lam` times n.
"""

import numpy as np
from report import Report, panels
from tables import ORTHOGONAL, VALLEY

import regjax as rj

report = Report(__doc__)
figure, (even, uneven, plane) = panels(3)
grid = np.geomspace(0.03, 500, 18)


def ridge(X: np.ndarray, y: np.ndarray, strengths: np.ndarray) -> rj.Path:
    return rj.path(X, y, strengths / len(y), penalty=rj.penalties.Ridge(), intercept=False, standardize=False)


report.claim("E1. Orthogonal columns, with XᵀX = 4I")
plain, *shrunk = ridge(*ORTHOGONAL, np.array([0, 1, 4, 36, 1e9])).coef
report.equal("least squares", [2.4, 1.2], plain)
for lam, factor, coef in zip((1, 4, 36), (0.8, 0.5, 0.1), shrunk, strict=False):
    report.equal(f"both factors at λ = {lam}", [factor, factor], coef / plain)
report.above("even at λ = 10⁹ neither is zero", 0, shrunk[-1])
even.semilogx(grid, ridge(*ORTHOGONAL, grid).coef, "o", ms=5, label=["$β_1$", "$β_2$"])
even.semilogx(grid, np.outer(4 / (4 + grid), [2.4, 1.2]), "k--", lw=1, label=["least squares × 4/(4 + λ)", None])
even.set(title="Orthogonal columns shrink alike", xlabel="λ", ylabel="coefficient", ylim=(-0.05, 3.1))
even.legend()

report.claim("E2. The valley data at λ = 4")
X, y = VALLEY
_, d, directions = np.linalg.svd(X)
plain, fit = ridge(X, y, np.array([0.0, 4.0]))
report.equal("the factors along the singular directions", [0.8, 0.5], directions @ fit.coef / (directions @ plain.coef))
report.equal("β", [0.55, 1.05], fit.coef)
report.equal("the effective number of parameters, their sum", 1.3, fit.df)
path = ridge(X, y, grid)
factors = d**2 / (d**2 + grid[:, None])
uneven.semilogx(grid, path.coef @ directions.T / (directions @ plain.coef), "o", ms=5, label=["d² = 16", "d² = 4"])
uneven.semilogx(grid, path.df, "s", ms=5, label="effective parameters")
uneven.semilogx(grid, np.c_[factors, factors.sum(1)], "k--", lw=1, label=["d²/(d² + λ), and their sum", None, None])
uneven.set(title="Weak directions shrink first", xlabel="λ", ylabel="shrinkage factor", ylim=(-0.05, 2.6))
uneven.legend()

rj.plot.contours(lambda beta: ((y - X @ beta) ** 2).sum(), (-0.5, 1.6), (-0.2, 1.9), plane)
plane.plot(*ridge(X, y, np.geomspace(1e-3, 1e4, 100)).coef.T, "C3")
for name, point in (("λ = 0", plain.coef), ("λ = 4", fit.coef), ("λ → ∞", (0, 0))):
    plane.plot(*point, "ko")
    plane.annotate(name, point, (10, -3), textcoords="offset points")
plane.set(title="So the path to zero is curved", xlabel="$β_1$", ylabel="$β_2$", aspect="equal")

report.finish(shrinkage=figure)
