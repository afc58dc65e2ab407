"""How far to go towards the minimiser of a quadratic model, and what that says of the model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int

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
    problem: Problem,
    x: Point,
    target: Point,
    gradient: Point,
    price: Scalar,
    rounding: Scalar,
    by_value: bool = False,
    careful: ArrayLike = False,
    tries: ArrayLike = 50,
) -> tuple[Trial, Scalar]:
    """Backtracks from `target` towards x until the objective has fallen, and stays at x if it never does.

    `gradient` is the risk's at x, and `price` the nonsmooth part's rise to the target, known to within `rounding`.
    Also returns the decrease that they promise.

    Along a line, a convex function rises by no more than its slope at the far end. So a slope there that is at most a
    little above zero will do: it needs no logarithms, and it still shows progress that values lose in rounding.
    `by_value` lets the values decide wherever they can, which holds for functions that are not convex too.

    Two failures mean that the loss bends sharply on the way, as Huber's does in a row that the Hessian took for an
    outlier. Bisection then finds that place, so that the next Hessian holds the row. A hasty step past such a bend
    can raise the objective, and so go round in circles. A `careful` search takes none.
    """
    penalty, lam, gauge, direction = problem.regulariser, problem.lam, problem.gauge, target - x

    def slope_at(point: Point, gradient: Point) -> Scalar:
        return jnp.sum((gradient + penalty.pull(point, lam)) * direction) + price

    decrease = -slope_at(x, gradient)
    rounding += jnp.sum(jnp.abs(direction) * (gauge.floor(x) + penalty.rounding(x, lam)))
    allowed = jnp.minimum(0.8 * decrease, 0.01 * gauge.slope**2 / gauge.curvature) + rounding
    before = problem.value(x)
    visible = decrease > epsilon() ** 0.5 * (jnp.abs(before) + gauge.curvature * jnp.sum((x * gauge.size) ** 2))

    def attempt(state: tuple[Trial, Scalar, Scalar, Array]) -> tuple[Trial, Scalar, Scalar, Array]:
        best, length, high, _ = state
        point = jnp.where(best.tries == 0, target, x + length * direction)
        value, gradient = problem.risk.value_and_grad(point)
        slope = slope_at(point, gradient)
        hasty = (best.tries < 2) & jnp.logical_not(careful)
        fell = slope <= jnp.where(hasty, allowed, rounding + 1e-3 * decrease)
        if by_value:
            after = value + penalty.smooth(point, lam) + penalty.nonsmooth(point, lam)
            fell = jnp.where(visible, after <= before - 1e-4 * length * decrease, fell)
        done = fell & (hasty | (best.tries == 0) | by_value | (slope >= -1e-3 * decrease - rounding))
        new = Trial(length, point, gradient, fell, best.tries)
        best = jax.tree.map(lambda new, old: jnp.where(fell, new, old), new, best)._replace(tries=best.tries + 1)
        high = jnp.where(fell, high, length)
        # Where the slope would cross zero if it were linear.
        cut = jnp.where(slope > 0, jnp.clip(decrease / (decrease + slope), 0.1, jnp.where(hasty, 0.9, 0.3)), 0.2)
        return best, jnp.where(best.accepted, (best.length + high) / 2, length * cut), high, done

    one = jnp.ones((), x.dtype)
    stay = Trial(one, x, gradient, jnp.zeros((), bool), jnp.zeros((), jnp.int32))
    start = (stay, one, one, stay.accepted)
    return lax.while_loop(lambda state: ~state[3] & (state[0].tries < tries), attempt, start)[0], decrease


def wear_of(trial: Trial, decrease: Scalar, last_decrease: Scalar, size: int) -> tuple[Scalar, Bool[Array, ""]]:
    """What an old Hessian has cost in this step, as a share of the price of a new one, and whether it was slow."""
    slow = (trial.length < 1) | (decrease > 0.3 * last_decrease)
    # A Hessian costs about as much as one step for every ten variables.
    return jnp.where(slow, 0.34, 0) + jnp.where(decrease > 1e-3 * last_decrease, 1 / (2 + size / 10), 0), slow
