"""Paths on many columns: solve on the few that look promising, then check them all with one matrix product."""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.design import Design
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Folded, Kinked, Regulariser
from regjax.objective.risk import Point, RowRisk, Scalar
from regjax.solvers.base import Solver
from regjax.solvers.slots import stored
from regjax.solvers.walk import Limits, Trail, walk

Promise = Float[Array, "1+p"]
URGENT = 1e3


def _block(solver: Solver, penalty: Regulariser, design: Design) -> int:
    """How many strengths share a working set. Those after a miss are wasted, but a new set costs a new Hessian."""
    if isinstance(penalty, Folded):  # a column that enters is not shrunk, and so changes what the others want
        return 4
    if design.sparse:  # choosing a set costs a pass over all the entries, but many gradients can outweigh X
        return min(max(2**21 // design.shape[1], 8), 25)
    return 25 if solver.curved or solver.abreast > 1 or isinstance(penalty, Kinked) else 8


def _by_column(values: Point) -> Array:
    return values.reshape(len(values), -1).max(axis=1)


def _promise(problem: Problem, gradient: Point, lam: Scalar) -> Promise:
    """How near each column at zero is to entering: above 1, it should be in."""
    ratio = problem.regulariser.promise(gradient, lam, 1e-20 * problem.gauge.slope * problem.gauge.size + 1e-36)
    return jnp.minimum(_by_column(ratio), 1e30).astype(jnp.float32)


def _outlook(
    problem: Problem, gradients: Array, strengths: Float[Array, "B"], latest: Array, last: Array, far: Scalar
) -> Promise:
    """The promise on the way from the strength at `latest` to `far`, from a round that has solved up to `last`.

    After a miss the later solutions are wrong, and far on they would crowd out the columns that are needed first.
    """
    gradient, lam = gradients[latest], strengths[latest]
    later, earlier = jnp.minimum(jnp.sum(strengths >= 0.55 * lam) - 1, last), 3 * latest // 4
    span = lam - strengths[earlier]
    reach = jnp.where(span < 0, jnp.minimum((far - lam) / span, 4), 0) / 3  # gradients soon turn back
    trend = gradient + reach * (gradient - gradients[earlier])
    views = (gradient, lam), (gradients[later], strengths[later]), (trend, lam + reach * span)
    return functools.reduce(jnp.maximum, (_promise(problem, *view) for view in views))


def _largest(promise: Promise, count: int) -> Int[Array, "count"]:
    """The places of the largest, in order. For many of them, bisecting on the least is quicker than XLA's heap."""
    if count <= 1024:
        return jnp.sort(lax.top_k(promise, count)[1])
    keys = lax.bitcast_convert_type(jnp.abs(promise), jnp.int32)

    def refine(bit: Array, least: Array) -> Array:
        higher = least | (1 << (30 - bit)).astype(jnp.int32)
        return jnp.where(jnp.sum(keys >= higher, dtype=jnp.int32) >= count, higher, least)

    least = lax.fori_loop(0, 31, refine, jnp.zeros((), jnp.int32))
    tied = (keys == least) & (jnp.cumsum(keys == least, dtype=jnp.int32) <= count - jnp.sum(keys > least))
    return jnp.nonzero((keys > least) | tied, size=count)[0].astype(jnp.int32)


def first_promise(problem: Problem, lams: Float[Array, "L"], trail: Trail, gradient: Point | None = None) -> Promise:
    """The promise at the trail's start, where the risk's `gradient` may be known."""
    gradient = problem.risk.value_and_grad(trail.x)[1] if gradient is None else gradient
    return _promise(problem, gradient, lams.at[trail.reached].get(mode="clip"))


def crowded(x: Any, capacity: int) -> Bool[Array, ""]:
    """Whether x's support leaves too little room for candidates."""
    return _by_column(x != 0).sum() > capacity - capacity // 8


def outgrown(x: Point, promise: Promise, capacity: int) -> Bool[Array, ""]:
    """Whether the working sets are crowded, or cannot hold the columns that must enter together."""
    return crowded(x, capacity) | (jnp.sum(_by_column(x != 0).at[0].set(True) | (promise == jnp.inf)) > capacity)


def screened_walk(
    problem: Problem,
    solver: Solver,
    lams: Float[Array, "L"],
    trail: Trail,
    limits: Limits,
    promise: Promise,
    capacity: int,
    spare: Bool[Array, "1+p"] | None = None,
) -> tuple[Trail, Promise]:
    """`walk` on working sets of `capacity` columns. It stops short if the support outgrows them.

    Each round solves a block of strengths on one working set, and keeps those that come before the first at which a
    column outside the set violates its optimality condition. A `spare` column is taken only if no other will do.
    """
    risk, penalty = problem.risk, problem.regulariser
    assert isinstance(risk, RowRisk)
    block = jnp.arange(min(_block(solver, penalty, risk.design), len(lams)), dtype=jnp.int32)
    spare = jnp.zeros((), bool) if spare is None else spare

    def play(carry: tuple[Trail, Promise, Array]) -> tuple[Trail, Promise, Array]:
        trail, promise, spent = carry
        places = trail.reached + block
        strengths = lams.at[places].get(mode="clip")
        support = _by_column(trail.x != 0).at[0].set(True)
        promise = jnp.where(spare & (promise < URGENT), 0, promise)
        index = _largest(jnp.where(support, jnp.inf, promise), capacity)
        part, outside = problem.take(index), jnp.ones(len(support), bool).at[index].set(False)
        begin = Trail.begin(trail.x[index], len(block))
        begin = begin._replace(steps=begin.steps.at[0].set(trail.steps[trail.reached]))
        until = jnp.minimum(len(block), limits.until - trail.reached)
        found = walk(part, solver, strengths, begin, limits._replace(until=until, fuel=None))[0]
        gradients = jax.vmap(lambda x: risk.gradient_at(cast(RowRisk, part.risk).predictor(x)))(found.points)

        def whole(x: Point) -> Point:
            return jnp.zeros_like(trail.x).at[index].set(x)

        def judge(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            waiting, missed, _, _ = state
            i = jnp.argmax(waiting)
            x, gradient, lam = found.points[i], gradients[i], strengths[i]
            inside = part.gauge.threshold(part.regulariser, x, gradient[index], lam, limits.tol, problem.gauge.size)
            # Where each coefficient stands alone, those outside the set can be judged without the rest.
            seen = jnp.zeros_like(trail.x) if isinstance(penalty, Kinked) else whole(x)
            violators = _by_column(penalty.violation(seen, gradient, lam, problem.gauge.diagonal) > inside)
            miss = jnp.any(violators & outside)
            again = miss & found.optimal[i] & (found.steps[i] < limits.max_steps)
            kept = jnp.where(again, block[i], found.reached)
            return waiting & (block > i) & ~again, missed.at[i].set(miss), kept, violators

        beyond = jax.vmap(lambda g, lam: jnp.max(jnp.where(outside, _promise(problem, g, lam), 0)))(
            gradients, strengths
        )
        resting = jax.vmap(functools.partial(_promise, part))(gradients[:, index], strengths)
        resting = jnp.where(jax.vmap(_by_column)(found.points != 0).at[:, 0].set(True), 0, resting)
        pressure, last = jnp.maximum(beyond, jnp.max(resting, axis=1)), found.reached - 1
        doubtful = (block == last) | ((block < last) & (~(beyond < 1) | (not isinstance(penalty, Kinked))))
        start = (doubtful, jnp.zeros_like(doubtful), found.reached, jnp.zeros_like(outside))
        _, missed, kept, urgent = lax.while_loop(lambda state: jnp.any(state[0]), judge, start)
        latest = jnp.minimum(kept, found.reached - 1)
        # A round always counts as a step, so that one which gains nothing cannot repeat for ever.
        steps = jnp.where(block == kept, jnp.maximum(found.steps, begin.steps + 1), found.steps)
        written = jnp.where(block < kept, places, len(lams))
        stalled = found.stalled & (kept == found.reached)
        trail = Trail(
            cast(Array, stored(trail.points, written, index, found.points)),
            trail.optimal.at[written].set(found.optimal & ~missed, mode="drop"),
            trail.steps.at[jnp.where(block <= latest, places, len(lams))].set(steps, mode="drop"),
            trail.reached + kept,
            jnp.where(latest >= 0, whole(found.points[latest]), trail.x),
            stalled,
            trail.pressure.at[written].set(pressure.astype(trail.x.dtype) * (1 + 2.0**-22), mode="drop"),
        )
        far = lams[jnp.minimum(trail.reached + len(block), limits.until) - 1]
        promise = _outlook(problem, gradients, strengths, latest, last, far)
        # What holds up the next strength comes before what the later ones will want. That includes columns in the set
        # that can enter only along with others of their group.
        urgent &= outside | (not isinstance(penalty, Kinked))
        urgent &= ~(spare & jnp.any(urgent & ~spare))
        # If nothing could enter, it may take them all at once.
        fruitless = (kept == 0) & ~jnp.any(_by_column(trail.x != 0) & ~support) & (not isinstance(penalty, Kinked))
        promise = jnp.where(urgent, jnp.where(fruitless, jnp.inf, URGENT * (1 + promise)), promise)
        return trail, promise, spent + len(block)

    def more(carry: tuple[Trail, Promise, Array]) -> Array:
        return limits.leave_room(problem, carry[0]) & ~outgrown(carry[0].x, carry[1], capacity) & limits.allow(carry[2])

    trail = trail._replace(stalled=jnp.zeros((), bool))
    return lax.while_loop(more, play, (trail, promise, jnp.zeros((), jnp.int32)))[:2]
