"""Paths on subsets of the rows, at a cost that hardly grows with the number of columns.

A short path needs few columns. So each subset is solved on a copy of its own rows and of the likely columns alone,
and a `Screen` then shows whether any other could have entered. Those that could join the next attempt, so the result
is the path on all the columns.
"""

import dataclasses
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from regjax.design import Dense
from regjax.design.compact import Compact
from regjax.design.sharded import Sharded
from regjax.fitting.model import Model, Task
from regjax.fitting.run import run
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.penalties import SparseGroupLasso
from regjax.progress import Progress
from regjax.selection.refits import at_once, batches, each
from regjax.selection.screen import Attempt, Screen, over_price

GROUP = 10
GROUP_ENTRIES = 2**19
RETURNED_ENTRIES = 2**27


class ShortPath(NamedTuple):
    """A subset's path, as far as its budget let it go. All other columns are zero throughout."""

    columns: Int[np.ndarray, "k"]
    sizes: Float[np.ndarray, "l k"]
    """The absolute coefficients, each times its column's root mean square."""
    converged: Bool[np.ndarray, "l"]


def groups_of(model: Model) -> Int[Any, "p"] | None:
    """Each column's group, if the penalty keeps or drops groups only as wholes."""
    penalty = model.penalty
    return penalty.groups if isinstance(penalty, SparseGroupLasso) and not penalty.has_l1 else None


class Subsamples:
    """Solves one task, whose `setup` is on its rows, on subsets of one size."""

    def __init__(self, task: Task, setup: Setup, lams: Float[np.ndarray, "L"], budget: int | None) -> None:
        self.task, self.lams, self.budget = dataclasses.replace(task, init=None), lams, budget
        self.n, self.p = task.sample.X.shape
        # With few rows a spare column costs little, and chance correlations make the entrants harder to foresee.
        self.capacity = _rounded(2 * (budget or 0) + task.model.free + (8 if self.n > 2000 else 40))
        screens = task.model.elastic and setup.shell.start.ndim == 1 and 2 * self.capacity < self.p
        self.batched = batches(task, lams)
        self.screen = (
            Screen(task, setup) if screens and type(task.sample.X) in (Dense, Compact) and not self.batched else None
        )
        self.likely: Int[np.ndarray, "k"] | None = None

    def paths(self, subsets: Int[np.ndarray, "B m"]) -> list[ShortPath]:
        if self.batched:
            return self._in_batches(subsets)
        if (screen := self.screen) is None:
            return each("refitting", lambda rows: _short_path(self._solve(rows, None)), list(subsets), self.task)
        prices = screen.prices(subsets)
        if self.likely is None:
            # One subset's residuals say which columns the others are likely to need, far better than the target does.
            (pilot,) = self._screened(screen, subsets[:1], prices[:1], screen.promises(subsets[:1], prices[:1]))
            screen.follow(pilot)
            self.likely = _short_path(pilot).columns
            self.capacity = len(pilot.columns) if self.budget is None else self.capacity
        promises = screen.promises(subsets, prices)
        promises[:, self.likely] = np.inf

        def solve(group: slice) -> list[ShortPath]:
            return list(map(_short_path, self._screened(screen, subsets[group], prices[group], promises[group])))

        size = min(max(GROUP_ENTRIES // (self.n + self.p), 1), GROUP)
        groups = [slice(start, start + size) for start in range(0, len(subsets), size)]
        return [path for paths in each("refitting", solve, groups, self.task) for path in paths]

    def _in_batches(self, subsets: Int[np.ndarray, "B m"]) -> list[ShortPath]:
        """The paths on all the columns, many in each call. Only the first columns to enter come back to the host."""
        room = self.p if self.budget is None else min(self.budget + self.task.model.free, self.p)
        paths = []
        for some in np.array_split(subsets, -(-len(subsets) // max(RETURNED_ENTRIES // (len(self.lams) * room), 1))):
            found = jax.device_get(at_once(_first_entrants, (self.budget, room), self.task, self.lams, some))
            paths += [ShortPath(at, sizes[:end], flags[:end]) for at, sizes, flags, end in zip(*found, strict=True)]
        return paths

    def _solve(self, rows: Int[np.ndarray, "m"], columns: Int[np.ndarray, "k"] | None) -> Attempt:
        model = self.task.model if columns is None else _on_columns(self.task.model, columns)
        task = dataclasses.replace(self.task, sample=_part(self.task.sample, rows, columns), model=model)
        solved = run(task, self.lams, budget=self.budget)
        return Attempt(rows, np.arange(self.p) if columns is None else columns, task.sample, model, solved)

    def _screened(self, screen: Screen, subsets: np.ndarray, prices: np.ndarray, promises: np.ndarray) -> list[Attempt]:
        """Solves a few subsets, and checks them together, until no column is in doubt for any of them."""
        needed, promises = np.tile(screen.fixed, (len(subsets), 1)), promises.copy()
        attempts: dict[int, Attempt] = {}
        pending = list(range(len(subsets)))
        with Progress("refitting", len(subsets)) as progress:
            while pending:
                for b in pending:
                    attempts[b] = self._solve(subsets[b], self._working_set(needed[b], promises[b]))
                    progress.report(len(attempts))
                checked, pending = [b for b in pending if len(attempts[b].columns) < self.p], []
                for b, pull in zip(checked, screen.pulls([attempts[b] for b in checked]), strict=True):
                    promises[b] = over_price(pull, prices[b])
                    doubt, columns = promises[b].copy(), attempts[b].columns
                    doubt[columns] = 0
                    if doubtful := int(np.count_nonzero(doubt >= 1)):
                        # A path that lacks a column runs on past its budget, where many others only seem to be needed.
                        most = len(columns) // 4 if self.budget else len(columns)
                        needed[b, _short_path(attempts[b]).columns] = True
                        needed[b, _largest(doubt, min(doubtful, most))] = True
                        pending.append(b)
        return list(attempts.values())

    def _working_set(self, needed: Bool[np.ndarray, "p"], promise: Float[np.ndarray, "p"]) -> np.ndarray | None:
        """The needed columns and the most promising others, in one of a few sizes, or None for all of them."""
        capacity = self.capacity
        while capacity < needed.sum():
            capacity *= 2
        return (
            _largest(np.where(needed, np.inf, np.minimum(promise, 1e30)), capacity) if 2 * capacity < self.p else None
        )


def _rounded(capacity: int) -> int:
    """One less than a multiple of 16, which the intercept fills."""
    return 16 * (capacity // 16 + 1) - 1


def _largest(values: Float[np.ndarray, "p"], count: int) -> Int[np.ndarray, "count"]:
    return np.sort(np.argpartition(-values, count - 1)[:count])


def _first_entrants(options: tuple[int | None, int], task: Task, lams: Array, rows: Array) -> tuple[Array, ...]:
    """A subset's first `room` columns to enter, their sizes, which fits converged, and how many fits count."""
    budget, room = options
    solved = run(dataclasses.replace(task, sample=_part(task.sample, rows, None)), lams, budget=budget)
    trail, shell = solved.trail, solved.setup.shell
    sizes = jnp.nan_to_num(jnp.abs(trail.points * shell.gauge.size)).reshape(*trail.points.shape[:2], -1).max(axis=2)
    end = trail.reached
    if budget is not None:  # a solver that takes many strengths at once runs on past the budget
        over = jnp.sum((sizes > 0) & shell.regulariser.penalised.reshape(len(shell.start), -1)[:, 0], axis=1) > budget
        end = jnp.where(over.any(), jnp.minimum(jnp.argmax(over) + 1, end), end)
    sizes = ranks = jnp.where(jnp.arange(len(lams))[:, None] < end, sizes[:, 1:], 0)
    if (groups := groups_of(task.model)) is not None:
        ranks = jax.ops.segment_max(sizes.T, groups, len(groups))[groups].T
    entry = jnp.argmax(jnp.pad(ranks > 0, ((0, 1), (0, 0)), constant_values=True), axis=0)
    at_entry = jnp.take_along_axis(ranks, entry[None], axis=0, mode="clip")[0]
    columns = jnp.lexsort((-at_entry, entry))[:room]
    return columns, sizes[:, columns], trail.optimal, end


def _short_path(attempt: Attempt) -> ShortPath:
    solved, trail = attempt.solved, attempt.solved.trail
    reached, size = int(trail.reached), np.asarray(solved.setup.shell.gauge.size)
    points = np.asarray(trail.points)[:reached].reshape(reached, len(size), -1)
    kept = 1 + np.flatnonzero(points.any(axis=(0, 2))[1:])
    sizes = np.abs(points[:, kept] * size.reshape(len(size), -1)[kept]).max(axis=2)
    return ShortPath(attempt.columns[kept - 1], np.nan_to_num(sizes), np.asarray(trail.optimal)[:reached])


def _on_columns(model: Model, columns: Int[np.ndarray, "k"]) -> Model:
    penalty: Any = model.penalty
    if penalty.factors is not None:
        penalty = eqx.tree_at(lambda old: old.factors, penalty, penalty.factors[columns])
    lower, upper = (model.lower[columns], model.upper[columns]) if model.bounded else (None, None)
    free = min(model.free, len(columns) + 1)
    standardize = model.standardize[columns]
    return dataclasses.replace(model, penalty=penalty, standardize=standardize, lower=lower, upper=upper, free=free)


@jax.jit
def _part(sample: Sample, rows: Int[Array, "m"], columns: Int[Array, "k"] | None) -> Sample:
    if isinstance(sample.X, Sharded):  # its rows stay where they are
        return dataclasses.replace(sample, weights=jnp.zeros(len(sample.y)).at[rows].set(sample.row_weights[rows]))
    X = sample.X.rows(rows) if columns is None else cast(Dense, sample.X).part(rows, columns)
    y, weights, offset = jax.tree.map(lambda values: values[rows], (sample.y, sample.weights, sample.offset))
    return Sample(X, sample.origin if columns is None else sample.origin[columns], y, sample.level, weights, offset)
