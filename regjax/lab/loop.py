"""The compiled loop of `minimize`: stepping, freezing a run that has gone non-finite, and recording."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PyTree, ScalarLike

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
        (x, state), passes = counted(lambda: solver.step(problem, latest.x, carry.state))
        x = jax.tree.map(lambda new, old: new.astype(old.dtype), x, latest.x)
        latest = Visit(x, latest.value, latest.steps + 1, latest.passes + passes)
        return carry._replace(latest=latest, state=state, stopped=stops(x, state))

    def stops(x: PyTree, state: PyTree) -> Bool[Array, ""]:
        return jnp.zeros((), bool) if tol is None else solver.finished(problem, x, state, tol)[1]

    def going(carry: _Carry) -> Bool[Array, ""]:
        return carry.sound & ~carry.stopped & (carry.latest.steps < steps)

    def repeat(times: int, carry: _Carry) -> _Carry:
        if tol is None:  # a fixed count, so that the run can be differentiated in reverse
            return lax.fori_loop(0, times, lambda _, now: advance(keep(now)), carry)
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
    rows = -(-steps // every)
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
    if tol is None:
        history = write(history, rows, last)
    else:
        fill = jax.vmap(lambda unused, row: choose(unused, noted(last), row))
        history = fill(jnp.arange(-(-steps // every) + 1) >= rows, history)
    rising = (last.value > first.value) & (last.value > before.value)
    return Outcome(last, history, carry.sound & jnp.isfinite(last.value), rising)


def _never_nan(value: Scalar) -> Scalar:
    return jnp.where(jnp.isnan(value), jnp.inf, value)
