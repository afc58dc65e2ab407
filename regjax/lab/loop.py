"""The compiled loop of `minimize`: stepping, freezing a run that has gone non-finite, and recording."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PyTree, ScalarLike

from regjax.arguments import is_traced
from regjax.lab.passes import counted
from regjax.objective.risk import Scalar
from regjax.solvers.base import Solver
from regjax.solvers.trees import choose, finite


class Visit(NamedTuple):
    x: PyTree
    value: Scalar
    steps: Int[Array, ""]
    passes: Scalar


class _Carry(NamedTuple):
    kept: Visit
    """The last iterate that is known to be finite."""
    latest: Visit
    """The solver's iterate. Its value waits for the next turn, where XLA shares the work with the solver's gradient."""
    state: PyTree
    sound: Bool[Array, ""]
    stopped: Bool[Array, ""]


class Outcome(NamedTuple):
    last: Visit
    history: PyTree
    sound: Bool[Array, ""]
    """Whether every iterate was finite."""
    rising: Bool[Array, ""]


def iterate(
    problem: Any,
    x: PyTree,
    solver: Solver,
    steps: int,
    tol: ScalarLike | None,
    every: int,
    note: Callable[[Visit], PyTree],
) -> Outcome:
    """Takes `steps` steps, or fewer if `tol` is met, and notes iterates 0, every, 2·every and so on, and the last."""
    # A mini-batch step must not pay for a pass over all the rows that nobody asked to see.
    watched = every == 1 or "rows" not in solver.needs

    def keep(carry: _Carry) -> _Carry:
        latest = carry.latest._replace(value=problem.value(carry.latest.x)) if watched else carry.latest
        sound = carry.sound & finite((latest.x, latest.value))
        return carry._replace(kept=choose(sound, latest, carry.kept), sound=sound)

    def valued(visit: Visit) -> Visit:
        return visit if watched else visit._replace(value=_never_nan(problem.value(visit.x)))

    def advance(carry: _Carry) -> _Carry:
        latest = carry.latest
        x, state, passes = _step(problem, solver, latest.x, carry.state)
        latest = Visit(x, latest.value, latest.steps + 1, latest.passes + passes)
        return carry._replace(latest=latest, state=state, stopped=stops(x, state))

    def stops(x: PyTree, state: PyTree) -> Bool[Array, ""]:
        return jnp.zeros((), bool) if tol is None else solver.finished(problem, x, state, tol)[1]

    def going(carry: _Carry) -> Bool[Array, ""]:
        return carry.sound & ~carry.stopped & (carry.latest.steps < steps)

    def leap(length: int, carry: _Carry) -> _Carry:
        """Steps with no checks, undone if they end non-finite. The checked steps that follow then find the place."""
        ahead = lax.fori_loop(0, length, lambda _, now: advance(now), carry)
        return choose(keep(ahead).sound, ahead, carry)

    def repeat(times: int, carry: _Carry) -> _Carry:
        if tol is None:  # a fixed count, so that the run can be differentiated in reverse
            length = math.isqrt(times) if times >= 100 else times
            if leaps := times // length - 1:
                carry = lax.fori_loop(0, leaps, lambda _, now: leap(length, now), carry)
            return lax.fori_loop(0, times - leaps * length, lambda _, now: advance(keep(now)), carry)
        until = carry.latest.steps + times
        return lax.while_loop(
            lambda now: going(now) & (now.latest.steps < until), lambda now: advance(keep(now)), carry
        )

    def write(history: PyTree, row: ScalarLike, visit: Visit) -> PyTree:
        return jax.tree.map(lambda all, one: lax.dynamic_update_index_in_dim(all, one, row, 0), history, noted(visit))

    def noted(visit: Visit) -> PyTree:
        return jax.tree.map(jnp.asarray, note(valued(visit)))

    def stretch(row: ScalarLike, both: tuple[_Carry, PyTree], length: int = every) -> tuple[_Carry, PyTree]:
        carry = keep(both[0])
        return advance(carry) if length == 1 else repeat(length, both[0]), write(both[1], row, carry.kept)

    state, passes = counted(lambda: solver.init(problem, x))
    first = Visit(x, _never_nan(problem.value(x)), jnp.zeros((), int), jnp.asarray(passes, float))
    carry = _Carry(first, first, state, jnp.ones((), bool), stops(x, state))
    rows = -(-steps // every)  # besides the last iterate's
    history = jax.tree.map(lambda one: jnp.zeros((rows + 1, *one.shape), one.dtype), jax.eval_shape(noted, first))
    if tol is None:
        carry, history = lax.fori_loop(0, steps // every, stretch, (carry, history))
        if steps % every:
            carry, history = stretch(rows - 1, (carry, history), steps % every)
    else:
        start = (0, (carry, history))
        rows, (carry, history) = lax.while_loop(lambda s: going(s[1][0]), lambda s: (s[0] + 1, stretch(*s)), start)

    before, carry = valued(carry.kept), keep(carry)
    last = valued(carry.kept)
    history = write(history, rows, last) if tol is None else _filled(history, rows, noted(last))
    rising = (last.value > first.value) & (last.value > before.value)
    return Outcome(last, history, carry.sound & jnp.isfinite(last.value), rising)


def iterate_in_full(problem: Any, x: PyTree, solver: Solver, steps: int) -> Outcome:
    """`iterate` with no early stop, for when every iterate is stored anyway.

    Then the last finite one can be found afterwards, and the loop holds nothing that a hand-written one would not.
    """
    costs: list[Any] = []  # a step's passes, where the trace alone tells them

    def turn(carry: tuple[PyTree, PyTree], _: None) -> tuple[tuple[PyTree, PyTree], PyTree]:
        x, state, passes = _step(problem, solver, *carry)
        costs.append(None if is_traced(passes) else passes)
        return (x, state), (carry[0], problem.value(carry[0]), passes if is_traced(passes) else None)

    state, setup = counted(lambda: solver.init(problem, x))
    # One step more than is kept stores the last iterate with no copy of the others.
    points, values, passes = lax.scan(turn, (x, state), length=steps + 1)[1]
    number = jnp.arange(steps + 1)
    passes = setup + (number * costs[-1] if passes is None else jnp.cumsum(passes) - passes)
    visits = Visit(points, _never_nan(values), number, jnp.asarray(passes, float))
    failure = jnp.min(jnp.where(jax.vmap(finite)((points, values)), steps + 1, number))
    before, last = (jax.tree.map(itemgetter(jnp.maximum(failure - back, 0)), visits) for back in (2, 1))
    rising = (last.value > values[0]) & (last.value > before.value)
    return Outcome(last, _filled(visits, failure, last), failure > steps, rising)


def _step(problem: Any, solver: Solver, x: PyTree, state: PyTree) -> tuple[PyTree, PyTree, ScalarLike]:
    (new, after), passes = counted(lambda: solver.step(problem, x, state))
    try:
        chex.assert_trees_all_equal_shapes(*jax.eval_shape(lambda: ((new, after), (x, state))))
    except (AssertionError, ValueError) as error:
        raise ValueError(f"{type(solver).__name__}.step must keep the shapes of x and its state. {error}") from None
    return jax.tree.map(lambda now, old: now.astype(old.dtype), new, x), after, passes


def _filled(history: PyTree, first: ScalarLike, row: PyTree) -> PyTree:
    """The history with `row` in every place from `first` on."""
    unused = jnp.arange(len(jax.tree.leaves(history)[0])) >= first
    return jax.vmap(lambda unused, own: choose(unused, row, own))(unused, history)


def _never_nan(value: Scalar) -> Scalar:
    return jnp.where(jnp.isnan(value), jnp.inf, value)
