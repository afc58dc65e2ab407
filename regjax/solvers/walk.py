"""The certified loop: any solver, down a grid of strengths, each from the last one's solution."""

from typing import Any, NamedTuple

import jax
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
    """When to stop."""

    tol: ScalarLike
    max_steps: ScalarLike
    """At one strength."""
    until: ScalarLike
    """The number of the first strength not to solve."""
    budget: ScalarLike | None = None
    """Stop after the first strength that keeps more penalised columns than this."""
    fuel: ScalarLike | None = None
    """Pause after this many steps in all. Going on with the returned state gives the same result as no pause."""

    def over_budget(self, problem: Problem, trail: Trail) -> Bool[Array, ""]:
        if self.budget is None:
            return jnp.zeros((), bool)
        kept = (trail.points[trail.reached - 1] != 0) & problem.regulariser.penalised
        return (trail.reached > 0) & (jnp.sum(kept.reshape(len(kept), -1).any(axis=1)) > self.budget)

    def allow(self, spent: Int[Array, ""]) -> Bool[Array, ""]:
        return jnp.ones((), bool) if self.fuel is None else spent < self.fuel


def first_state(problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail) -> Any:
    return solver.init(problem.at(lams.at[trail.reached].get(mode="clip")), trail.x)


def walk(
    problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail, limits: Limits, state: Any = None
) -> tuple[Trail, Any]:
    """Extends the trail along `lams`, which descend. Returns the solver's state too."""

    def solve(carry: tuple[Trail, Any, Array]) -> tuple[Trail, Any, Array]:
        trail, state, spent = carry
        i = trail.reached
        here, before = problem.at(lams[i]), trail.steps[i]

        def advance(inner: tuple[Any, ...]) -> tuple[Any, ...]:
            x, state = solver.step(here, *inner[:2])
            return x, state, inner[2] + 1, *solver.finished(here, x, state, limits.tol)

        def unfinished(inner: tuple[Any, ...]) -> Array:
            return ~inner[4] & (inner[2] < limits.max_steps)

        resumed = solver.resume(here, trail.x, state)
        if limits.fuel is not None:  # a pause may have come in the middle of this strength
            resumed = jax.tree.map(
                lambda new, old: new if new is old else jnp.where(before > 0, old, new), resumed, state
            )
        start = (trail.x, resumed, before, *solver.finished(here, trail.x, resumed, limits.tol))
        end = lax.while_loop(lambda inner: unfinished(inner) & limits.allow(spent + inner[2] - before), advance, start)
        x, state, steps, optimal, _ = end
        points, flags = trail.points.at[i].set(x), trail.optimal.at[i].set(optimal)
        return (
            Trail(points, flags, trail.steps.at[i].set(steps), i + ~unfinished(end), x),
            state,
            spent + steps - before,
        )

    def more(carry: tuple[Trail, Any, Array]) -> Array:
        return (carry[0].reached < limits.until) & ~limits.over_budget(problem, carry[0]) & limits.allow(carry[2])

    state = first_state(problem, solver, lams, trail) if state is None else state
    return lax.while_loop(more, solve, (trail, state, jnp.zeros((), jnp.int32)))[:2]
