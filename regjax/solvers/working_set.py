"""Paths on many columns: solve on the few that look promising, then check them all with one matrix product."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point, RowRisk, Scalar
from regjax.solvers.base import Solver
from regjax.solvers.walk import Limits, Trail, walk

BLOCK = 16


class _Round(NamedTuple):
    trail: Trail
    promise: Float[Array, "1+p"]
    crowded: Bool[Array, ""]


def screened_walk(
    problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail, limits: Limits, capacity: int
) -> Trail:
    """`walk` on working sets of `capacity` columns. It stops short if the support outgrows them.

    Each round solves a block of strengths on one working set, and keeps those that come before the first at which a
    column outside the set violates its optimality condition.
    """
    risk, penalty = problem.risk, problem.regulariser
    assert isinstance(risk, RowRisk) and isinstance(penalty, Elastic)
    block = jnp.arange(min(BLOCK, len(lams)), dtype=jnp.int32)

    def by_column(values: Point) -> Array:
        return values.reshape(len(values), -1).max(axis=1)

    def promise(gradient: Point, lam: Scalar) -> Array:
        """How near each column at zero is to entering: above 1, it should be in."""
        pull = jnp.abs(penalty.descent(jnp.zeros_like(gradient), gradient, jnp.zeros_like(lam)))
        ratio = pull / jnp.maximum(jnp.maximum(lam, 1e-30) * penalty.l1, 1e-30 * problem.gauge.size)
        return by_column(jnp.minimum(ratio, 1e37)).astype(jnp.float32)  # top_k is fast only in float32

    def play(last: _Round) -> _Round:
        trail = last.trail
        places = trail.reached + block
        strengths = lams.at[places].get(mode="clip")
        support = by_column(trail.x != 0).at[0].set(True)
        index = jnp.sort(lax.top_k(jnp.where(support, jnp.inf, last.promise), capacity)[1])
        part = problem.take(index)
        count = jnp.minimum(len(block), limits.until - trail.reached)
        begin = Trail.begin(trail.x[index], len(block))
        begin = begin._replace(steps=begin.steps.at[0].set(trail.steps[trail.reached]))
        found = walk(part, solver, strengths, begin, limits._replace(until=count))

        def check(x: Point, lam: Scalar) -> tuple[Array, Array]:
            assert isinstance(part.risk, RowRisk)
            gradient = risk.gradient_at(part.risk.predictor(x))
            threshold = problem.gauge.threshold(
                penalty, jnp.zeros_like(gradient).at[index].set(x), gradient, lam, limits.tol
            )
            violated = jnp.abs(penalty.descent(jnp.zeros_like(gradient), gradient, lam)) > threshold
            return jnp.any(by_column(violated) & outside), promise(gradient, lam)

        outside = jnp.ones(len(support), bool).at[index].set(False)
        missed, promises = jax.vmap(check)(found.points, strengths)
        again = missed & found.optimal & (found.steps < limits.max_steps)
        kept = jnp.minimum(jnp.min(jnp.where(again, block, len(block))), count).astype(jnp.int32)
        latest = jnp.minimum(kept, count - 1)
        # A round always counts as a step, so that one which gains nothing cannot repeat for ever.
        steps = jnp.where(block == kept, jnp.maximum(found.steps, begin.steps + 1), found.steps)
        written = jnp.where(block < kept, places, len(lams))
        points = jnp.zeros((len(block), *trail.x.shape), trail.x.dtype).at[:, index].set(found.points)
        trail = Trail(
            trail.points.at[written].set(points, mode="drop"),
            trail.optimal.at[written].set(found.optimal & ~missed, mode="drop"),
            trail.steps.at[jnp.where(block <= latest, places, len(lams))].set(steps, mode="drop"),
            trail.reached + kept,
            points[latest],
        )
        ahead = (block >= latest) & (block < count)
        return _Round(trail, jnp.max(jnp.where(ahead[:, None], promises, 0), axis=0), crowded(trail))

    def crowded(trail: Trail) -> Bool[Array, ""]:
        return jnp.sum(by_column(trail.x != 0)) > capacity - capacity // 8

    first = promise(risk.value_and_grad(trail.x)[1], lams.at[trail.reached].get(mode="clip"))
    start = _Round(trail, first, crowded(trail))
    return lax.while_loop(lambda r: (r.trail.reached < limits.until) & ~r.crowded, play, start).trail
