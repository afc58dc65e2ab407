"""A quasi-Newton method for the elastic net that needs one gradient for each move, and no matrix."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, ScalarLike

from regjax.objective.problem import AMPLE, Problem
from regjax.objective.regulariser import Kinked
from regjax.objective.risk import Point, Scalar
from regjax.precision import matmul
from regjax.solvers.base import Solver
from regjax.solvers.forecast import Forecast
from regjax.solvers.trees import finite

STRIDE = 32
"""The most moves in one step."""


class OrthantState(NamedTuple):
    gradient: Point  # of the risk
    target: Point  # of the next move
    length: Scalar  # the inverse of the last move's curvature, as a multiple of `Problem.steps`
    moves: Int[Array, ""]  # made at this strength
    credit: Int[Array, ""]  # the moves that it may make at this strength
    forecast: Forecast


class Orthant(Solver):
    """BFGS from the last move alone, on the variables that are free to move. One that would cross zero stops there.

    This is OWL-QN (Andrew and Gao, 2007) with no line search: a move that raises the objective is not made, but its
    curvature shapes the next. It converges about as conjugate gradients do, but has no guarantee, so it gives up when
    it runs out of credit. Each strength adds `allowance` moves to that, up to `patience`.
    """

    max_steps = 3000
    provisional = True

    tol: ScalarLike
    """A step makes moves until they seem to have reached it, since the full test costs more than a move."""
    patience: int = eqx.field(static=True, default=500)
    allowance: int = eqx.field(static=True, default=500)

    def init(self, problem: Problem, x: Point) -> OrthantState:
        gradient, zero = problem.risk.value_and_grad(x)[1], jnp.zeros((), jnp.int32)
        return OrthantState(gradient, x, jnp.ones((), x.dtype), zero, zero + self.patience, Forecast.blank(x))

    def resume(self, problem: Problem, x: Point, state: OrthantState) -> OrthantState:
        forecast, (way, change) = state.forecast.onward(x, state.gradient, problem.lam)
        ahead, steps = _within(problem, x, x + way, 0 * x), problem.steps()
        gradient = state.gradient + change + (ahead - x - way) / steps + problem.regulariser.pull(ahead, problem.lam)
        target = problem.prox(ahead - steps * gradient, steps)
        credit = jnp.minimum(jnp.maximum(state.credit - state.moves, 0) + self.allowance, self.patience)
        return OrthantState(state.gradient, target, state.length, 0 * state.moves, credit, forecast)

    def step(self, problem: Problem, x: Point, state: OrthantState) -> tuple[Point, OrthantState]:
        penalty, lam, gauge, steps = problem.regulariser, problem.lam, problem.gauge, problem.steps()
        assert isinstance(penalty, Kinked)
        threshold = 0.9 * gauge.threshold(penalty, x, state.gradient, lam, self.tol)
        near = 0.25 * self.tol * jnp.max(jnp.abs(state.target * gauge.size)[1:], initial=0) / gauge.size
        rounding, last = gauge.floor(x) + penalty.rounding(x, lam), state.moves + STRIDE

        def move(carry: tuple[Point, OrthantState, Array]) -> tuple[Point, OrthantState, Array]:
            x, (gradient, target, length, moves, credit, forecast), _ = carry
            reached = problem.risk.value_and_grad(target)[1]
            before, after = gradient + penalty.pull(x, lam), reached + penalty.pull(target, lam)
            way, change = target - x, after - before
            # The trapezoid rule, which unlike the values themselves shows the smallest gain.
            price = lam * penalty.l1 * (jnp.abs(target) - jnp.abs(x))
            rise = _total((before + after) * way / 2 + price - jnp.abs(way) * rounding)
            x, gradient, smooth = (
                jnp.where(rise <= 0, new, old) for new, old in ((target, x), (reached, gradient), (after, before))
            )
            descent = penalty.descent(x, smooth, lam)
            free = ((x != 0) & penalty.interior(x)) | (descent != 0)
            direction, length = _bfgs(descent, jnp.where(free, way, 0), jnp.where(free, change, 0), steps, length, rise)
            target = _within(problem, x, x + direction, descent)
            far = (jnp.abs(descent) > threshold) | (jnp.abs(target - x) * (1 + moves / 6) > near)
            unsure = jnp.abs(descent) > jnp.maximum(AMPLE * threshold, rounding)
            unfinished = _total(far.astype(x.dtype)) * _total(unsure.astype(x.dtype)) > 0
            return x, OrthantState(gradient, target, length, moves + 1, credit, forecast), unfinished

        def more(carry: tuple[Point, OrthantState, Bool[Array, ""]]) -> Array:
            return carry[2] & (carry[1].moves < last)

        return lax.while_loop(more, move, (x, state, jnp.ones((), bool)))[:2]

    def finished(self, problem: Problem, x: Point, state: OrthantState, tol: ScalarLike) -> tuple[Array, Array]:
        # The way left is about the next move, times the moves that it takes to fall by a factor of e.
        remaining = jnp.max(jnp.abs(state.target - x) * problem.gauge.size) * (1 + state.moves / 6)
        optimal, settled = problem.judged(x, state.gradient, remaining, tol, AMPLE * tol)
        tired = state.moves >= state.credit
        return optimal & (settled | tired), settled | tired | ~finite(x)


def _total(terms: Point, other: Point | None = None) -> Scalar:
    """A sum as a product, which XLA does in one operation and not three."""
    return matmul(terms.ravel(), (jnp.ones_like(terms) if other is None else other).ravel())


def _bfgs(
    descent: Point, way: Point, change: Point, steps: Point, length: Scalar, rise: Scalar
) -> tuple[Point, Scalar]:
    """Newton's step for a Hessian that takes `way` to `change`, and is otherwise diagonal. Also the new `length`."""
    scaled = steps * change
    curvature, square = _total(way, change), _total(scaled, change)
    along, across = _total(way, descent), _total(scaled, descent)
    curved = (curvature > 0) & (square < jnp.inf)
    length = jnp.where(curved, curvature / square, length * jnp.where(rise <= 0, 2, 0.1))
    first, second = along / curvature, length * across / curvature
    bent = (2 * first - second) * way - length * first * scaled
    return length * steps * descent + jnp.where(curved, bent, 0), length


def _within(problem: Problem, x: Point, target: Point, descent: Point) -> Point:
    """The target, within the bounds and on x's side of each kink. At a kink, that is the side of `descent`."""
    penalty = problem.regulariser
    assert isinstance(penalty, Kinked)
    crosses = (jnp.sign(jnp.where(x != 0, x, descent)) * target <= 0) & (problem.lam * penalty.l1 > 0)
    return penalty.clip(jnp.where(crosses, 0, target))
