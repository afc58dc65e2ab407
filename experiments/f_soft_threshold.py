"""F1 and F2. The lasso is a soft threshold, once on orthogonal columns and over and over on correlated ones.

The criterion is (1/2n)‖y − Xβ‖² + λ‖β‖₁. At its minimum, xⱼᵀ(y − Xβ)/n equals λ·sign(βⱼ) for each variable that is
kept, and lies within ±λ for the rest.
"""

import jax
import numpy as np
from report import Report, panels
from tables import ORTHOGONAL

import regjax as rj
from regjax.solvers import FISTA, ISTA, CoordinateDescent

report = Report(__doc__)
figure, (threshold, conditions, race) = panels(3)
plain = {"intercept": False, "standardize": False}

report.claim("F1. Orthogonal columns at λ = 1")
X, y = ORTHOGONAL
report.equal("the solution", [1.4, 0.2], rj.fit(X, y, 1.0, **plain).coef)
for point, value in (((1.4, 0.2), 2.605), ((1.4, 0), 2.625), ((2.4, 1.2), 3.605)):
    report.equal(f"the criterion at {point}", value, rj.cost(point, 0, X, y, 1.0, **plain))
z = np.linspace(-3, 3, 25)
fitted = jax.vmap(lambda z: rj.fit(X, z * X[:, 0], 1.0, **plain).coef[0])(z)
soft = np.sign(z) * np.maximum(np.abs(z) - 1, 0)
report.equal("25 fits less sign(z)·max(|z| − λ, 0), at most", 0, np.abs(fitted - soft).max(), atol=1e-12)
threshold.plot(z, z, color="0.7", lw=1.2, label="least squares")
threshold.plot(z, soft, "k--", lw=1, label="sign(z)·max(|z| − 1, 0)")
threshold.plot(z, fitted, "o", ms=5, label="lasso fits")
threshold.set(title="The soft threshold", xlabel="least-squares coefficient z", ylabel="β")
threshold.legend()

report.claim("F2. 30 columns with correlation 0.9")
rng = np.random.default_rng(0)
X = 3 * rng.normal(size=(60, 1)) + rng.normal(size=(60, 30))
y, lam = X[:, :4] @ [2.0, -2.0, 1.0, -1.0] + rng.normal(size=60), 0.15
problem, best = rj.problem(X, y, lam, **plain), rj.fit(X, y, lam, tol=1e-11, **plain)
L, distance = np.linalg.eigvalsh(X.T @ X / 60)[-1], np.sum(best.coef**2)
for name, solver, bound in (
    ("ISTA", ISTA(1 / L), lambda k: L * distance / (2 * k)),
    ("FISTA", FISTA(1 / L), lambda k: 2 * L * distance / (k + 1) ** 2),
    ("coordinate descent", CoordinateDescent(), None),
):
    run = rj.minimize(problem, None, solver, steps=10_000)
    coef = problem.split(run.x)[0]
    report.equal(f"{name}: its distance from rj.fit's solution", 0, np.abs(coef - best.coef).max(), atol=1e-8)
    if bound:
        report.below(
            "its excess over its bound, at worst", 1, np.max((run.values[1:] - best.objective) / bound(run.at[1:]))
        )
    rj.plot.convergence(run, race, minimum=best.objective, bound=bound, label=name, lw=1.5)
race.set(title="Under the 1/k and 1/k² bounds", xscale="log", xlim=(1, 1e4), ylim=(1e-11, 1e4))
race.legend(loc="lower left", fontsize=9)

pull, kept = X.T @ (y - X @ coef) / 60, np.asarray(coef != 0)
report.equal("kept: xⱼᵀr/n less λ·sign(βⱼ), at most", 0, np.abs(pull - lam * np.sign(coef))[kept].max(), atol=1e-9)
report.below("dropped: the largest |xⱼᵀr/n|", lam, np.abs(pull[~kept]).max())
conditions.axhspan(-lam, lam, color="0.92")
conditions.plot(np.flatnonzero(kept), pull[kept], "C3o", label="kept: on the edge")
conditions.plot(np.flatnonzero(~kept), pull[~kept], "o", color="0.4", mfc="white", label="zero: inside")
conditions.set(
    title="The subgradient conditions", xlabel="variable j", ylabel="$x_j^T(y − Xβ)/n$", ylim=(-1.2 * lam, 1.7 * lam)
)
conditions.set_yticks([-lam, 0, lam], ["−λ", "0", "λ"])
conditions.legend(loc="upper right")

report.finish(soft_threshold=figure)
