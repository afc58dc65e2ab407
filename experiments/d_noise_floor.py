"""D2. A constant step leaves SGD on a noise floor, and only a well-chosen schedule gets below it.

The floor is an excess loss of about ησ²/4, where σ² is the gradient noise at the minimum. Steps must shrink to lower it
(Ση² < ∞), but slowly enough to travel any distance (Ση = ∞).
"""

from typing import Any

import jax
import numpy as np
from jax import Array
from report import Report, panels

import regjax as rj
from regjax.solvers import SGD, RobbinsMonro

report = Report(__doc__)
figure, (floors, schedules) = panels(2, sharey=True)
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = X @ [2.0, -1.0, 1.0] + rng.normal(size=200)
H, best = X.T @ X / 200, np.asarray(rj.fit(X, y, 0.0, intercept=False).coef)
steps = np.arange(0, 20_001, 20)


def row_loss(w: Array, x: Array, y: Array) -> Array:
    return (x @ w - y) ** 2 / 2


@jax.jit
def errors(step_size: Any) -> Array:
    """The error of 100 runs, every 20 steps."""

    def run(seed: Array) -> Array:
        return rj.minimize(row_loss, np.zeros(3), SGD(step_size, key=seed), 20_000, every=20, rows=(X, y)).iterates

    return jax.vmap(run)(np.arange(100)) - best


def excess(error: Array) -> np.ndarray:
    return np.einsum("...i,ij,...j", error, H, error) / 2


report.claim("D2. A constant step")
variance = rj.check.gradient_noise(row_loss, best, rows=(X, y)).variance
for eta in (0.02, 0.006, 0.002):
    curve = excess(errors(eta)).mean(axis=0)
    report.equal(f"the floor at η = {eta} is ησ²/4", eta * variance / 4, curve[500:].mean(), rtol=0.1)
    [line] = floors.loglog(steps[1:], curve[1:], lw=1.5, label=f"η = {eta}")
    floors.axhline(eta * variance / 4, ls="--", lw=1, color=line.get_color())
floors.set(title="Constant steps stop at ησ²/4 (dashed)", xlabel="step", ylabel="f − min f, mean of 100 runs")
floors.legend(loc="lower left")

report.claim("D2. Shrinking steps")
slow, fast = RobbinsMonro(0.05, power=1, delay=30), RobbinsMonro(0.05, power=2, delay=30)
converging, stalled = excess(errors(slow)).mean(axis=0), errors(fast)
report.equal(
    "with steps like 1/k the excess falls like k to the", -1, np.log10(converging[1000] / converging[100]), atol=0.15
)
report.below("to under the lowest floor", 0.002 * variance / 4, converging[-1])
# On average SGD is gradient descent, so what is left of the error is the product of the factors 1 − ηₖλ.
values, vectors = np.linalg.eigh(H)
left = vectors @ (np.prod(1 - np.outer(fast(np.arange(20_000)), values), axis=0) * (vectors.T @ -best))
report.equal(
    "steps like 1/k² stall at this distance", np.linalg.norm(left), np.linalg.norm(stalled[:, -1].mean(0)), rtol=0.1
)
schedules.loglog(steps[1:], excess(stalled).mean(axis=0)[1:], "C3", label="η ∝ 1/k²: summable")
schedules.loglog(steps[1:], excess(errors(0.02)).mean(axis=0)[1:], "C0", lw=1.5, label="η = 0.02: constant")
schedules.loglog(steps[1:], converging[1:], "C4", label="η ∝ 1/k: Robbins–Monro")
schedules.set(title="Only Robbins–Monro steps converge", xlabel="step")
schedules.legend(loc="lower left")

report.finish(noise_floor=figure)
