"""How far to go towards the minimiser of a quadratic model, and what that says of the model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from regjax.objective.problem import Problem
from regjax.objective.risk import Point, Scalar
from regjax.precision import epsilon


class Trial(NamedTuple):
    length: Scalar
    x: Point
    gradient: Point  # of the risk
    accepted: Bool[Array, ""]
    tries: Int[Array, ""]


def line_search(
    problem: Problem, x: Point, target: Point, gradient: Point, price: Scalar, rounding: Scalar, by_value: bool = False
) -> tuple[Trial, Scalar]:
    """Backtracks from `target` towards x until the objective has fallen, and stays at x if it never does.

    `gradient` is the risk's at x, and `price` the nonsmooth part's rise to the target, known to within `rounding`.
    Also returns the decrease that they promise.

    Along a line, a convex function rises by no more than its slope at the far end. So a slope there that is at most a
    little above zero will do: it needs no logarithms, and it still shows progress that values lose in rounding.
    `by_value` lets the values decide wherever they can, which holds for functions that are not convex too.
    """
    penalty, lam, gauge, direction = problem.regulariser, problem.lam, problem.gauge, target - x

    def slope_at(point: Point, gradient: Point) -> Scalar:
        return jnp.sum((gradient + penalty.pull(point, lam)) * direction) + price

    decrease = -slope_at(x, gradient)
    rounding += jnp.sum(jnp.abs(direction) * (gauge.floor(x) + penalty.rounding(x, lam)))
    allowed = jnp.minimum(0.8 * decrease, 0.01 * gauge.slope**2 / gauge.curvature) + rounding
    before = problem.value(x)
    visible = decrease > epsilon() ** 0.5 * (jnp.abs(before) + gauge.curvature * jnp.sum((x * gauge.size) ** 2))

    def attempt(last: Trial) -> Trial:
        point = jnp.where(last.tries == 0, target, x + last.length * direction)
        value, gradient = problem.risk.value_and_grad(point)
        slope = slope_at(point, gradient)
        fell = slope <= allowed
        if by_value:
            after = value + penalty.smooth(point, lam) + penalty.nonsmooth(point, lam)
            fell = jnp.where(visible, after <= before - 1e-4 * last.length * decrease, fell)
        # Where the slope would cross zero if it were linear.
        cut = jnp.where(slope > 0, jnp.clip(decrease / (decrease + slope), 0.1, 0.9), 0.2)
        return Trial(last.length * jnp.where(fell, 1, cut), point, gradient, fell, last.tries + 1)

    stay = Trial(jnp.ones((), x.dtype), x, gradient, jnp.zeros((), bool), jnp.zeros((), jnp.int32))
    trial = lax.while_loop(lambda trial: ~trial.accepted & (trial.tries < 30), attempt, stay)
    return jax.tree.map(lambda new, old: jnp.where(trial.accepted, new, old), trial, stay), decrease


def wear_of(trial: Trial, decrease: Scalar, last_decrease: Scalar, size: int) -> tuple[Scalar, Bool[Array, ""]]:
    """What an old Hessian has cost in this step, as a share of the price of a new one, and whether it was slow."""
    slow = (trial.length < 1) | (decrease > 0.3 * last_decrease)
    # A Hessian costs about as much as one step for every ten variables.
    return jnp.where(slow, 0.34, 0) + jnp.where(decrease > 1e-3 * last_decrease, 1 / (2 + size / 10), 0), slow
