"""D3. Momentum turns κ into √κ. Adam ignores the scale of each gradient, which is its strength and its flaw.

Adam divides each coordinate's gradient by its recent size. That undoes bad scaling, as standardising does. It also
mutes a large, rare gradient, so Adam can settle in the wrong place on a convex problem (Reddi, Kale and Kumar, 2018).
"""

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from report import Report, panels

import regjax as rj
from regjax.solvers import SGD, Adam, GradientDescent, Momentum, Optax, RobbinsMonro

report = Report(__doc__)
figure, (valley, rates, failure) = panels(3)
start = np.array([-4.0, 0.15])


def quadratic(w: Array, kappa: float = 100.0) -> Array:
    return (w[0] ** 2 + kappa * w[1] ** 2) / 2


report.claim("D3. The best tuning of each method, at μ = 1 and L = κ = 100")
rj.plot.contours(quadratic, (-4.4, 0.8), (-0.7, 0.8), valley)
for name, solver, rate, colour in (
    ("descent", GradientDescent(2 / 101), 99 / 101, "C0"),
    ("heavy ball", Momentum(4 / 11**2, (9 / 11) ** 2), 9 / 11, "C1"),
):
    run = rj.minimize(quadratic, start, solver, steps=1000)
    errors = np.linalg.norm(run.iterates, axis=1)
    # The heavy ball's error is about k·rateᵏ, so its rate shows late.
    report.equal(f"{name}: the error's factor a step", rate, (errors[1000] / errors[900]) ** 0.01, rtol=2e-3)
    rj.plot.trajectory(None, run.iterates[:41], valley, label=name, color=colour, lw=0.9, ms=3)
    rj.plot.convergence(errors[:121], rates, rate=rate, label=name, color=colour)
valley.plot(0, 0, "k*", ms=13)
valley.set(title="Forty steps at κ = 100", xlabel="$w_1$", ylabel="$w_2$")
rates.set(title="Momentum's rate is (√κ − 1)/(√κ + 1)", ylabel="distance to the minimum")

report.claim("D3. Adam does not see a coordinate's scale")
even, uneven = (rj.minimize(quadratic, start, Adam(0.1, eps=0.0), 30, args=(kappa,)).x for kappa in (1.0, 1e8))
report.equal("30 steps at κ = 10⁸ end where they do at κ = 1", even, uneven)

report.claim("D3. One row in ten pulls hard to −15 and nine pull gently to 1, so the minimum is −0.6")
targets, schedule = np.r_[-15.0, np.ones(9)], RobbinsMonro(0.05, power=0.6, delay=10)
forgetful = {"b1": 0.0, "b2": 1 / (1 + 15**2)}  # so short a memory that a step is nearly the gradient's sign
ends = {}
for name, solver, colour in (
    ("Adam", Adam(schedule, **forgetful, batch_size=1), "C3"),
    ("SGD", SGD(schedule), "C0"),
    ("AMSGrad", Optax(optax.amsgrad(RobbinsMonro(0.5, 0.6, 10), **forgetful), batch_size=1), "C2"),
):
    run = rj.minimize(lambda w, target: (w - target) ** 2 / 2, 0.0, solver, 200_000, every=5, rows=targets)
    ends[name] = jnp.mean(run.iterates[20_000:])
    failure.semilogx(run.at[1:], run.iterates[1:], color=colour, lw=1.2, label=name)
report.equal("SGD finds it", -0.6, ends["SGD"], atol=0.05)
report.equal("so does AMSGrad, which remembers the large gradient", -0.6, ends["AMSGrad"], atol=0.05)
report.equal("Adam goes the other way, to the median", 1, ends["Adam"], atol=0.05)
failure.axhline(-0.6, color="k", ls="--", lw=1, label="the minimum")
failure.set(title="Adam with a short memory fails", xlabel="step", ylabel="w")
failure.legend(loc="lower right")

report.finish(momentum=figure)
