"""The certified loop: any solver, down a grid of strengths, each from the last one's solution."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, ScalarLike

from regjax.objective.problem import Problem
from regjax.objective.risk import Point, Scalar
from regjax.solvers.base import Solver
from regjax.solvers.exact import RUN, Exact


class Trail(NamedTuple):
    """A path in the making. Strengths from `reached` on are still to do, starting at `x`."""

    points: Float[Array, "L 1+p ..."]
    optimal: Bool[Array, "L"]
    steps: Int[Array, "L"]
    reached: Int[Array, ""]
    x: Point
    stalled: Bool[Array, ""]
    """Whether a provisional solver has given up at `reached`."""
    pressure: Float[Array, "L"]
    """The promise of the column at zero that is nearest to entering, where a working set has measured it."""

    @classmethod
    def begin(cls, x: Point, length: int) -> "Trail":
        counts = jnp.zeros(length, jnp.int32)
        return cls(
            jnp.zeros((length, *x.shape), x.dtype),
            counts > 0,
            counts,
            counts[0],
            x,
            counts[0] > 0,
            jnp.full(length, jnp.inf, x.dtype),
        )

    def keeping(self, count: Int[Array, ""], points: Array, optimal: Array, steps: Array) -> "Trail":
        """The trail with the first `count` of these results, which are for its next strengths."""
        lanes = jnp.arange(len(points))
        written = jnp.where(lanes < count, self.reached + lanes, len(self.steps))
        found = zip(self[:3], (points, optimal, steps), strict=True)
        points, optimal, steps = (old.at[written].set(new, mode="drop") for old, new in found)
        return self._replace(points=points, optimal=optimal, steps=steps, reached=self.reached + count)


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
        return (trail.reached > 0) & self.too_many(problem, trail.points[trail.reached - 1])

    def too_many(self, problem: Problem, x: Point) -> Bool[Array, ""]:
        kept = ((x != 0) & problem.regulariser.penalised).reshape(len(x), -1).any(axis=1)
        return jnp.sum(kept) > (len(x) if self.budget is None else self.budget)

    def leave_room(self, problem: Problem, trail: Trail) -> Bool[Array, ""]:
        """Whether the trail can go on."""
        return (trail.reached < self.until) & ~trail.stalled & ~self.over_budget(problem, trail)

    def allow(self, spent: Int[Array, ""]) -> Bool[Array, ""]:
        return jnp.ones((), bool) if self.fuel is None else spent < self.fuel


class _Descent(NamedTuple):
    x: Point
    state: Any
    steps: Int[Array, ""]
    optimal: Bool[Array, ""]
    ended: Bool[Array, ""]


def first_state(problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail) -> Any:
    return solver.init(problem.at(lams.at[trail.reached].get(mode="clip")), trail.x)


def walk(
    problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail, limits: Limits, state: Any = None
) -> tuple[Trail, Any]:
    """Extends the trail along `lams`, which descend. Returns the solver's state too.

    A solver that takes strengths `abreast` turns its products into matrix products, and so does `Exact` by its runs.
    """

    def descend(lam: Scalar, x: Point, state: Any, before: Array, spent: Array | None) -> _Descent:
        """One strength, from x after `before` steps. It pauses only if it is told the fuel `spent`."""
        here = problem.at(lam)

        def advance(last: _Descent) -> _Descent:
            x, state = solver.step(here, last.x, last.state)
            return judged(x, state, last.steps + 1)

        def judged(x: Point, state: Any, steps: Array) -> _Descent:
            optimal, stop = solver.finished(here, x, state, limits.tol)
            return _Descent(x, state, steps, optimal, stop | (steps >= limits.max_steps))

        def more(last: _Descent) -> Array:
            return ~last.ended if spent is None else ~last.ended & limits.allow(spent + last.steps - before)

        resumed = solver.resume(here, x, state)
        if spent is not None:  # a pause may have come in the middle of this strength
            resumed = jax.tree.map(
                lambda new, old: new if new is old else jnp.where(before > 0, old, new), resumed, state
            )
        return lax.while_loop(more, advance, judged(x, resumed, before))

    def one(carry: tuple[Trail, Any, Array]) -> tuple[Trail, Any, Array]:
        trail, state, spent = carry
        i, before = trail.reached, trail.steps[trail.reached]
        end = descend(lams[i], trail.x, state, before, None if limits.fuel is None else spent)
        stalled = end.ended & ~end.optimal & solver.provisional
        points, flags = trail.points.at[i].set(end.x), trail.optimal.at[i].set(end.optimal)
        steps, x = jnp.where(stalled, 0, end.steps), end.x
        if solver.provisional:
            x = jnp.where(jnp.all(jnp.isfinite(x)), x, trail.x)
        trail = Trail(
            points, flags, trail.steps.at[i].set(steps), i + (end.ended & ~stalled), x, stalled, trail.pressure
        )
        return trail, end.state, spent + end.steps - before

    def abreast(carry: tuple[Trail, Any, Array]) -> tuple[Trail, Any, Array]:
        """The next strengths side by side, all from the last solution. Those before the first that fails are kept."""
        trail, state, spent = carry
        places = jnp.minimum(trail.reached + lanes, limits.until - 1)
        ends = jax.vmap(lambda lam: descend(lam, trail.x, state, 0 * spent, None))(lams[places])
        left = jnp.minimum(len(lanes), limits.until - trail.reached)
        if limits.budget is not None:
            full = jax.vmap(lambda x: limits.too_many(problem, x))(ends.x)
            left = jnp.min(jnp.where(full & (lanes < left), lanes + 1, left))
        kept = jnp.min(jnp.where(ends.optimal | (lanes >= left), left, lanes)).astype(jnp.int32)
        x = jnp.where(kept > 0, ends.x[kept - 1], trail.x)
        trail = trail.keeping(kept, ends.x, ends.optimal, ends.steps)._replace(x=x, stalled=kept < left)
        state = jax.tree.map(lambda leaf: leaf[kept - 1], ends.state)
        return trail, state, spent + jnp.sum(ends.steps, dtype=spent.dtype)

    def in_a_run(carry: tuple[Trail, Any, Array]) -> tuple[Trail, Any, Array]:
        """The next strengths in turn. Those before the first that fails are kept, and that one is tried again."""
        trail, state, spent = carry
        assert isinstance(solver, Exact)
        places = jnp.minimum(trail.reached + lanes, limits.until - 1)
        run, state = solver.run(problem, lams[places], trail.x, state, limits.tol)
        kept = jnp.min(jnp.where(run.optimal, len(lanes), lanes))
        kept = jnp.minimum(kept, limits.until - trail.reached).astype(jnp.int32)
        trail = trail.keeping(kept, run.points, run.optimal, trail.steps[places] + 1)
        sound = jnp.all(jnp.isfinite(run.points[-1]))
        x = jnp.where(sound, run.points[-1], trail.x)
        return trail._replace(x=x, stalled=run.hopeless | ~sound), state, spent + len(lanes)

    def more(carry: tuple[Trail, Any, Array]) -> Array:
        return limits.leave_room(problem, carry[0]) & limits.allow(carry[2])

    runs = isinstance(solver, Exact)
    lanes = jnp.arange(min(RUN if runs and limits.budget is None else solver.abreast, len(lams)), dtype=jnp.int32)
    state = first_state(problem, solver, lams, trail) if state is None else state
    start = (trail._replace(stalled=jnp.zeros((), bool)), state, jnp.zeros((), jnp.int32))
    return lax.while_loop(more, in_a_run if runs else one if len(lanes) == 1 else abreast, start)[:2]
