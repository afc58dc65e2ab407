"""The certified loop: any solver, down a grid of strengths, each from the last one's solution."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, ScalarLike

from regjax.objective.problem import Problem
from regjax.objective.risk import Point
from regjax.solvers.base import Solver


class Trail(NamedTuple):
    """A path in the making. Strengths from `reached` on are still to do, starting at `x`."""

    points: Float[Array, "L 1+p ..."]
    optimal: Bool[Array, "L"]
    steps: Int[Array, "L"]
    reached: Int[Array, ""]
    x: Point

    @classmethod
    def begin(cls, x: Point, length: int) -> "Trail":
        counts = jnp.zeros(length, jnp.int32)
        return cls(jnp.zeros((length, *x.shape), x.dtype), counts > 0, counts, jnp.zeros((), jnp.int32), x)


class Limits(NamedTuple):
    """When to stop: at `tol`, after `max_steps` at one strength, and before the strength numbered `until`."""

    tol: ScalarLike
    max_steps: ScalarLike
    until: ScalarLike


def walk(problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail, limits: Limits) -> Trail:
    """Extends the trail along `lams`, which descend."""

    def solve(carry: tuple[Trail, Any]) -> tuple[Trail, Any]:
        trail, state = carry
        i = trail.reached
        here = problem.at(lams[i])

        def advance(inner: tuple[Any, ...]) -> tuple[Any, ...]:
            x, state = solver.step(here, *inner[:2])
            return x, state, inner[2] + 1, *solver.finished(here, x, state, limits.tol)

        state = solver.resume(here, trail.x, state)
        start = (trail.x, state, trail.steps[i], *solver.finished(here, trail.x, state, limits.tol))
        x, state, steps, optimal, _ = lax.while_loop(lambda s: ~s[4] & (s[2] < limits.max_steps), advance, start)
        points, flags, counts = (
            trail.points.at[i].set(x),
            trail.optimal.at[i].set(optimal),
            trail.steps.at[i].set(steps),
        )
        return Trail(points, flags, counts, i + 1, x), state

    state = solver.init(problem.at(lams[jnp.minimum(trail.reached, len(lams) - 1)]), trail.x)
    return lax.while_loop(lambda carry: carry[0].reached < limits.until, solve, (trail, state))[0]
