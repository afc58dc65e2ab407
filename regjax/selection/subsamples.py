"""Paths on subsets of the rows, at a cost that hardly grows with the number of columns.

A short path needs few columns. So each subset is solved on a copy of its own rows and of the likely columns alone,
and a `Screen` then shows whether any other could have entered. Those that could join the next attempt, so the result
is the path on all the columns.
"""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from regjax.design import Dense
from regjax.fitting.model import Model, Task
from regjax.fitting.run import run
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.progress import Progress
from regjax.selection.refits import each
from regjax.selection.screen import Attempt, Screen, over_price

GROUP = 10
GROUP_ENTRIES = 2**19


class ShortPath(NamedTuple):
    """A subset's path, as far as its budget let it go. All other columns are zero throughout."""

    columns: Int[np.ndarray, "k"]
    sizes: Float[np.ndarray, "l k"]
    """The absolute coefficients, each times its column's root mean square."""
    converged: Bool[np.ndarray, "l"]


class Subsamples:
    """Solves one task, whose `setup` is on its rows, on subsets of one size."""

    def __init__(self, task: Task, setup: Setup, lams: Float[np.ndarray, "L"], budget: int | None) -> None:
        self.task, self.lams, self.budget = dataclasses.replace(task, init=None), lams, budget
        self.n, self.p = task.sample.X.shape
        # With few rows a spare column costs little, and chance correlations make the entrants harder to foresee.
        self.capacity = _rounded(2 * (budget or 0) + task.model.free + (8 if self.n > 2000 else 40))
        screens = task.model.elastic and setup.shell.start.ndim == 1 and 2 * self.capacity < self.p
        self.screen = Screen(task, setup) if screens else None
        self.likely: Int[np.ndarray, "k"] | None = None

    def paths(self, subsets: Int[np.ndarray, "B m"]) -> list[ShortPath]:
        if (screen := self.screen) is None:
            return each("refitting", lambda rows: _short_path(self._solve(rows, None)), list(subsets), self.task)
        prices = screen.prices(subsets)
        if self.likely is None:
            # One subset's residuals say which columns the others are likely to need, far better than the target does.
            (pilot,) = self._screened(screen, subsets[:1], prices[:1], screen.promises(subsets[:1], prices[:1]))
            screen.follow(pilot)
            self.likely = _ever_kept(pilot)
            self.capacity = len(pilot.columns) if self.budget is None else self.capacity
        promises = screen.promises(subsets, prices)
        promises[:, self.likely] = np.inf

        def solve(group: slice) -> list[ShortPath]:
            return list(map(_short_path, self._screened(screen, subsets[group], prices[group], promises[group])))

        size = min(max(GROUP_ENTRIES // (self.n + self.p), 1), GROUP)
        groups = [slice(start, start + size) for start in range(0, len(subsets), size)]
        return [path for paths in each("refitting", solve, groups, self.task) for path in paths]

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
                        needed[b, _ever_kept(attempts[b])] = needed[b, _largest(doubt, min(doubtful, most))] = True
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


def _ever_kept(attempt: Attempt) -> Int[np.ndarray, "k"]:
    return attempt.columns[_short_path(attempt).sizes.any(axis=0)]


def _short_path(attempt: Attempt) -> ShortPath:
    solved, trail = attempt.solved, attempt.solved.trail
    reached, size = int(trail.reached), np.asarray(solved.setup.shell.gauge.size)
    sizes = np.abs(np.asarray(trail.points)[:reached] * size).reshape(reached, len(size), -1).max(axis=2)
    return ShortPath(attempt.columns, np.nan_to_num(sizes[:, 1:]), np.asarray(trail.optimal)[:reached])


def _on_columns(model: Model, columns: Int[np.ndarray, "k"]) -> Model:
    penalty: Any = model.penalty
    if penalty.factors is not None:
        penalty = eqx.tree_at(lambda old: old.factors, penalty, penalty.factors[columns])
    lower, upper = (model.lower[columns], model.upper[columns]) if model.bounded else (None, None)
    free = min(model.free, len(columns) + 1)
    return Model(model.loss, penalty, model.standardize[columns], lower, upper, model.intercept, free)


@jax.jit
def _part(sample: Sample, rows: Int[Array, "m"], columns: Int[Array, "k"] | None) -> Sample:
    X = sample.X.rows(rows) if columns is None else Dense(sample.X.values[rows[:, None], columns])
    y, weights, offset = jax.tree.map(lambda values: values[rows], (sample.y, sample.weights, sample.offset))
    return Sample(X, sample.origin if columns is None else sample.origin[columns], y, sample.level, weights, offset)
