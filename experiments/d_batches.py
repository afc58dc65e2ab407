"""D1. A mini-batch's gradient is unbiased, and its variance falls as 1/B.

A batch of B rows costs B/n of a full gradient. Far from the minimum the rows nearly agree, so many cheap steps beat one
exact step. Near it only the noise is left, and the exact step wins.
"""

import jax
import numpy as np
from jax import Array
from report import Report, panels
from tables import VALLEY

import regjax as rj
from regjax.solvers import SGD, GradientDescent

report = Report(__doc__)
figure, (variance, race) = panels(2)


def row_loss(w: Array, x: Array, y: Array) -> Array:
    return (x @ w - y) ** 2 / 2


def batch_gradients(size: int, replace: bool) -> Array:
    """What SGD draws under 40,000 keys: a step of size 1 from the origin is minus the batch's gradient."""

    def draw(key: Array) -> Array:
        return -rj.minimize(row_loss, np.zeros(2), SGD(1.0, size, key=key, replace=replace), 1, rows=VALLEY).x

    return jax.vmap(draw)(jax.random.split(jax.random.key(0), 40_000))


report.claim("D1. The valley data's four rows, at the origin")
noise = rj.check.gradient_noise(row_loss, np.zeros(2), rows=VALLEY)
report.equal("the mean of the row gradients", [-3.5, -4.5], noise.mean)
report.equal("their spread σ²", 32.5, noise.variance)
sizes, smooth = np.arange(1, 5), np.linspace(1, 4, 50)
for replace, name, formula in ((True, "with", "σ²/B"), (False, "without", "σ²/B · (n − B)/(n − 1)")):
    draws = np.array([batch_gradients(size, replace) for size in sizes])
    predicted, measured = 32.5 / sizes * (1 if replace else (4 - sizes) / 3), draws.var(axis=1).sum(axis=1)
    report.equal(f"batches of 2 {name} replacement: the mean", [-3.5, -4.5], draws[1].mean(axis=0), atol=0.06)
    report.equal("the variance at B = 1, 2, 3, 4", predicted, measured, rtol=0.03, atol=1e-12)
    [line] = variance.plot(smooth, noise.batch_variance(smooth, replace=replace), "--", lw=1.2, label=formula)
    variance.plot(sizes, measured, "o", ms=8, color=line.get_color(), label=f"measured, {name} replacement")
variance.set(title="The variance of a batch's gradient", xlabel="batch size B", ylabel="variance", xticks=sizes)
variance.legend()

report.claim("D1. 1,000 noisy rows, compared per pass over the data")
rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 5)) * np.linspace(0.5, 1.5, 5)
y = X @ np.ones(5) + 0.5 * rng.normal(size=1000)
least = rj.fit(X, y, 0.0, intercept=False).objective
full = rj.minimize(row_loss, np.zeros(5), GradientDescent(0.4), 40, rows=(X, y))
batched = rj.minimize(row_loss, np.zeros(5), SGD(0.05, 10), 4000, every=10, rows=(X, y))
report.equal("100 steps with B = 10 cost one pass", 1, batched.passes[10])
report.below("SGD's excess after that pass, against descent's", full.values[1] - least, batched.values[10] - least)
report.above("and after 40 passes", full.value - least, batched.value - least)
rj.plot.convergence(full, race, minimum=least, against="passes", label="all rows", marker="o", ms=3)
rj.plot.convergence(batched, race, minimum=least, against="passes", label="batches of 10", lw=1.2)
race.set_title("Batches win early, and lose late")

report.finish(batches=figure)
