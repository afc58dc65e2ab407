"""H2. Rows that score a model must play no part in making it.

That covers the columns' means and deviations, so each fold standardises from its own training rows. It also covers λ:
the least of many noisy test errors is lower, on average, than the error of the model that it picks.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from report import Report, panels

import regjax as rj

report = Report(__doc__)
figure, (leak, optimism) = panels(2)
ridge = rj.penalties.Ridge()

report.claim("H2. Standardising inside the folds, where one cell is an outlier")
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
y = X @ [2.0, -1.0, 1.0, 0.0] + rng.normal(size=60)
X[0, 0], folds, lams = 30, np.arange(60) % 3, np.geomspace(100, 0.01, 17)
train, test = folds != 0, folds == 0


def first_fold(deviations: np.ndarray) -> Array:
    scaled = X / deviations
    return rj.path(scaled[train], y[train], lams, penalty=ridge, standardize=False).score(scaled[test], y[test])


honest, leaky = first_fold(X[train].std(axis=0)), first_fold(X.std(axis=0))
scores = rj.cross_validate(X, y, lams, folds, penalty=ridge).scores[0]
report.equal("the fold's score at λ = 1, scaled by its training rows", honest[8], scores[8])
report.equal("and the largest difference over the grid", 0, np.abs(scores - honest).max(), atol=1e-8)
report.below("scaling by all rows would flatter it", scores[8], leaky[8])
leak.semilogx(lams, honest, "k--", lw=1, label="scaled by the training rows")
leak.semilogx(lams, scores, "o", label="rj.cross_validate")
leak.semilogx(lams, leaky, "C3", label="scaled by all rows: a leak")
leak.set(title="A fold that holds out an outlier", xlabel="strength λ", ylabel="held-out squared error")
leak.legend()

report.claim("H2. 2,000 studies with 40 training rows and 10 test rows")
truth, lams = np.full(30, 0.25), np.geomspace(30, 1e-3, 30)


def study(seed: Array) -> dict[str, Array]:
    """The reported test error less the model's true error, for two ways of choosing λ."""
    table = jax.random.normal(jax.random.key(seed), (50, 31))
    X, y = table[:, :30], table[:, :30] @ truth + table[:, 30]
    cv = rj.cross_validate(X[:40], y[:40], lams, penalty=ridge)
    reported = cv.path.score(X[40:], y[40:])
    miss = reported - (1 + jnp.sum((cv.path.coef - truth) ** 2, axis=1) + cv.path.intercept**2)
    return {"by cross-validation": miss[cv.index("min")], "on the test rows": miss[jnp.argmin(reported)]}


misses = rj.sweep(study, seed=np.arange(2000)).results
fair, tuned = misses["by cross-validation"], misses["on the test rows"]
report.equal("the report's bias with λ from cross-validation", 0, fair.mean(), atol=3 * fair.std() / np.sqrt(2000))
report.below("and with λ tuned on the test rows", -3 * tuned.std() / np.sqrt(2000), tuned.mean())
for (name, miss), colour in zip(misses.items(), ("C0", "C3"), strict=True):
    label = f"λ chosen {name}: mean {miss.mean():+.2f}".replace("-0", "−0")
    optimism.hist(miss, np.linspace(-4, 4, 41), density=True, color=colour, alpha=0.4, label=label)
    optimism.axvline(miss.mean(), ymax=0.8, color=colour)
optimism.set(
    title="Tuning on the test set is optimistic", xlabel="reported error − true error", ylabel="density", ylim=(0, 0.75)
)
optimism.legend(loc="upper right")

report.finish(leakage=figure)
