"""Newton's method for any proximal map, however collinear the columns are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool

from regjax.objective.problem import Problem
from regjax.objective.risk import Point, Scalar
from regjax.precision import epsilon
from regjax.solvers.base import Solver
from regjax.solvers.trees import choose


class MultiplierState(NamedTuple):
    free: Point  # the copy of the point that the risk sees
    multiplier: Point
    stiffness: Scalar  # of the spring between the two copies, relative to the curvature


class _Bracket(NamedTuple):
    low: Scalar
    high: Scalar
    low_slope: Scalar
    high_slope: Scalar
    length: Scalar
    found: Bool[Array, ""]
    tries: Array


class Multipliers(Solver):
    """The method of multipliers, with semismooth Newton steps inside (Li, Sun and Toh, 2018).

    The risk and the penalty each get a copy of the point, tied by a spring. With the penalty's copy minimised out,
    what is left is smooth, and its Hessian needs only the Jacobian of the proximal map. A step is one factorisation.
    """

    max_steps = 300

    def init(self, problem: Problem, x: Point) -> MultiplierState:
        return MultiplierState(x, -problem.smooth_value_and_grad(x)[1], jnp.full((), 0.1, x.dtype))

    def step(self, problem: Problem, x: Point, state: MultiplierState) -> tuple[Point, MultiplierState]:
        units = problem.steps()
        steps = units / state.stiffness

        def tied(free: Point) -> tuple[Point, Point, Point]:
            """The penalty's copy, the spring's force, and the gradient of what is left."""
            pushed = free + steps * state.multiplier
            held = problem.prox(pushed, steps)
            force = state.multiplier + (free - held) / steps
            return held, force, problem.smooth_value_and_grad(free)[1] + force

        gradient = tied(state.free)[2]
        jacobian = jax.jacfwd(problem.prox)(state.free + steps * state.multiplier, steps).reshape(x.size, x.size)
        # The nudge keeps the factor finite where columns are dependent. The search then stops at the next kink.
        spring = (jnp.eye(x.size) * (1 + epsilon() ** 0.7 / state.stiffness) - jacobian) / steps.ravel()
        factor = lax.linalg.cholesky(problem.risk.hessian(state.free) + spring, symmetrize_input=False)
        direction = -cho_solve((factor, True), gradient.ravel()).reshape(x.shape)
        direction = jnp.where(jnp.all(jnp.isfinite(direction)), direction, -gradient * units / x.size)
        first = jnp.sum(gradient * direction)

        def narrow(old: _Bracket) -> _Bracket:
            share = jnp.clip(old.low_slope / (old.low_slope - old.high_slope), 0.05, 0.95)
            length = jnp.where(old.tries == 0, 1, old.low + share * (old.high - old.low))
            slope = jnp.sum(tied(state.free + length * direction)[2] * direction)
            found = (jnp.abs(slope) <= -0.1 * first) | ((old.tries == 0) & (slope <= 0)) | ~(first < 0)
            # Halving the slope at the end that stays keeps the secant from creeping up on a kink.
            short = _Bracket(length, old.high, slope, old.high_slope / 2, length, found, old.tries + 1)
            long = _Bracket(old.low, length, old.low_slope / 2, slope, length, found, old.tries + 1)
            return choose(slope < 0, short, long)

        zero = jnp.zeros_like(first)
        start = _Bracket(zero, zero + 1, first, -first, zero, jnp.zeros((), bool), jnp.zeros((), jnp.int32))
        free = state.free + lax.while_loop(lambda b: ~b.found & (b.tries < 40), narrow, start).length * direction
        held, force, gradient = tied(free)
        # Once the smooth problem is solved more nearly than the copies agree, the force becomes the multiplier.
        settled = jnp.sum(gradient**2 * units) <= 0.25 * jnp.sum((force - state.multiplier) ** 2 * units)
        stiffness = jnp.where(settled, jnp.minimum(10 * state.stiffness, 100), state.stiffness)
        return held, MultiplierState(free, jnp.where(settled, force, state.multiplier), stiffness)
