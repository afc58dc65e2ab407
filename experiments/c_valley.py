"""C1. The condition number sets the speed of gradient descent.

The steepest direction limits the step to about 1/L, and the flattest then shrinks by only 1 − 1/κ a step. A factor of
ten takes ln 10 / −ln(1 − 1/κ) steps, which is about 2.3κ.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from report import Report, panels
from tables import VALLEY

import regjax as rj
from regjax.solvers import GradientDescent

report = Report(__doc__)
X, y = VALLEY


def cost(w: Array) -> Array:
    return jnp.mean((X @ w - y) ** 2) / 2


report.claim("C1. The valley data")
best, shape = rj.fit(X, y, 0.0, intercept=False).coef, rj.curvature(cost, np.zeros(2))
report.equal("the Hessian's eigenvalues", [1, 4], [shape.smallest, shape.largest])
report.equal("least squares", [0.5, 1.5], best)
safe = rj.minimize(cost, np.zeros(2), GradientDescent(shape.safe_step), steps=30)
errors = np.linalg.norm(safe.iterates - best, axis=1)
report.equal(
    "each error over the last at η = 1/L: least, most", [0.75] * 2, np.sort(errors[2:] / errors[1:-1])[[0, -1]]
)
report.equal("steps per factor of ten", 8, 20 / np.log10(errors[5] / errors[25]), atol=0.01)
report.equal("and as rj.curvature predicts them", 8, shape.steps_per_decade, atol=0.01)


def steps_per_decade(kappa: Array) -> Array:
    run = rj.minimize(lambda w: (w[0] ** 2 + kappa * w[1] ** 2) / 2, np.ones(2), GradientDescent(1 / kappa), 25_000)
    return jnp.argmax(jnp.abs(run.iterates[:, 0]) <= 0.1)


kappas = np.geomspace(2, 10_000, 12)
counted = jax.vmap(steps_per_decade)(kappas)
report.equal("steps per factor of ten at κ = 10,000, over κ", 2.3, counted[-1] / kappas[-1], atol=0.005)

figure, (valley, speed, growth) = panels(3)
rj.plot.contours(cost, (-0.5, 2.3), (-0.4, 2.4), valley)
rj.plot.trajectory(
    None, rj.minimize(cost, np.zeros(2), GradientDescent(0.45), 30), valley, label="η = 0.45", color="C1"
)
rj.plot.trajectory(None, safe, valley, label="η = 1/L = 0.25", color="C0")
valley.plot(*best, "k*", ms=13)
valley.set(title="A valley with κ = 4", xlabel="$w_1$", ylabel="$w_2$", aspect="equal")
valley.legend(loc="lower right")
rj.plot.convergence(errors[1:], speed, rate=shape.rate, label="η = 1/L", marker="o", ms=4, ls="")
speed.set(title="Eight steps per factor of ten", xlabel="steps after the first", ylabel="distance to the minimum")
growth.loglog(kappas, counted, "o", label="counted")
growth.loglog(kappas, 2.3 * kappas, "C0--", lw=1.2, label="2.3κ")
growth.set(title="The count grows with κ", xlabel="condition number κ", ylabel="steps per factor of ten")
growth.legend()

report.finish(valley=figure)
