"""Paths on subsets of the rows, at a cost that hardly grows with the number of columns.

A short path needs few columns. So each subset is solved on a copy of its own rows and of the likely columns alone,
and one product with X in single precision then shows whether any other column could have entered. Those that could,
allowing for the rounding, join the next attempt. The result is the path on all the columns.
"""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.design import Dense
from regjax.fitting.leverage import row_risk
from regjax.fitting.model import Model, Task
from regjax.fitting.run import Solved, run
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.regulariser import Elastic
from regjax.precision import compiled
from regjax.selection.refits import each

BLOCK = 16
ROUNDING = 1e-4
"""A generous bound on the error of a single-precision product of two unit vectors."""


class ShortPath(NamedTuple):
    """A subset's path, as far as its budget let it go. All other columns are zero throughout."""

    columns: Int[np.ndarray, "k"]
    sizes: Float[np.ndarray, "l k"]
    """The absolute coefficients, each times its column's root mean square."""
    converged: Bool[np.ndarray, "l"]


class Subsamples:
    """Solves one task, whose `setup` is on its rows, on subsets of one size."""

    def __init__(self, task: Task, setup: Setup, lams: Float[np.ndarray, "L"], budget: int | None) -> None:
        self.task, self.setup, self.lams, self.budget = dataclasses.replace(task, init=None), setup, lams, budget
        n, self.p = task.sample.X.shape
        # With few rows a spare column costs little, and chance correlations make the entrants harder to foresee.
        self.capacity = _rounded(2 * (budget or 0) + task.model.free + (8 if n > 2000 else 40))
        self.screens = task.model.elastic and setup.shell.start.ndim == 1 and 2 * self.capacity < self.p
        self.guide: tuple[np.ndarray, Array] | None = None
        if self.screens:
            self.unit, self.fixed, self.null_slopes = _prepare(task.sample, task.model, setup)

    def paths(self, subsets: Int[np.ndarray, "B m"]) -> list[ShortPath]:
        if not self.screens:
            return each("refitting", lambda rows: self._whole(rows), list(subsets), self.task)
        sample, model = self.task.sample, self.task.model
        shares = _shares(sample.row_weights, subsets)
        prices = np.asarray(_prices(sample, model, self.setup, self.unit, shares))
        if self.guide is None:
            # One subset's residuals say which columns the others are likely to need, far better than the target does.
            promise = np.asarray(_promises(self.unit, shares, self.null_slopes, prices))[0]
            first, (task, solved) = self._screened(subsets[0], prices[0], promise)
            self.guide = first.columns[first.sizes.any(axis=0)], _slopes(sample, task.model, solved, first.columns)
            self.capacity = max(self.capacity, len(first.columns) if self.budget is None else 0)
        promises = np.array(_promises(self.unit, shares, self.guide[1], prices))
        promises[:, self.guide[0]] = np.inf
        items = list(zip(subsets, prices, promises, strict=True))
        return each("refitting", lambda item: self._screened(*item)[0], items, self.task)

    def _whole(self, rows: Int[np.ndarray, "m"]) -> ShortPath:
        return _short_path(self._solve(rows, None)[1], np.arange(self.p))

    def _solve(self, rows: Int[np.ndarray, "m"], columns: Int[np.ndarray, "k"] | None) -> tuple[Task, Solved]:
        model = self.task.model if columns is None else _on_columns(self.task.model, columns)
        task = dataclasses.replace(self.task, sample=_part(self.task.sample, rows, columns), model=model)
        return task, run(task, self.lams, budget=self.budget)

    def _screened(self, rows: np.ndarray, price: np.ndarray, promise: np.ndarray) -> tuple[ShortPath, Any]:
        needed, capacity = np.array(self.fixed), self.capacity
        while True:
            while needed.sum() > capacity:
                capacity *= 2
            capacity = capacity if 2 * capacity < self.p else self.p
            columns = _largest(np.where(needed, np.inf, np.minimum(promise, 1e30)), capacity)
            task, solved = self._solve(rows, columns)
            path = _short_path(solved, columns)
            if capacity == self.p:
                return path, (task, solved)
            promise = np.array(_closest_calls(self.unit, price, self.setup, task.sample, task.model, solved, rows))
            doubt = promise.copy()
            doubt[columns] = 0
            if not (doubtful := int(np.count_nonzero(doubt >= 1))):
                return path, (task, solved)
            needed[columns[path.sizes.any(axis=0)]] = True
            needed[_largest(doubt, min(doubtful, capacity // (4 if self.budget else 1)))] = True


def _rounded(capacity: int) -> int:
    """One less than a multiple of 16, which the intercept fills."""
    return 16 * (capacity // 16 + 1) - 1


def _largest(values: Float[np.ndarray, "p"], count: int) -> Int[np.ndarray, "count"]:
    return np.sort(np.argpartition(-values, count - 1)[:count])


def _short_path(solved: Solved, columns: Int[np.ndarray, "k"]) -> ShortPath:
    trail = solved.trail
    reached, size = int(trail.reached), np.asarray(solved.setup.shell.gauge.size)
    sizes = np.abs(np.asarray(trail.points)[:reached] * size).reshape(reached, len(size), -1).max(axis=2)
    return ShortPath(columns, np.nan_to_num(sizes[:, 1:]), np.asarray(trail.optimal)[:reached])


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


@compiled
def _prepare(sample: Sample, model: Model, setup: Setup) -> tuple[Array, Array, Array]:
    """The working columns at unit size in single precision, those that every subset needs, and the null slopes."""
    problem, box = setup.problem(sample), setup.shell.regulariser
    unit = (row_risk(sample, model, setup).design.columns() / problem.gauge.size[:, None])[1:].astype(jnp.float32)
    fixed = ((box.lower < box.upper) & ~box.penalised) | (problem.start != 0)
    return unit, fixed[1:], _row_slopes(sample, model, row_risk(sample, model, setup).predictor(problem.start))


@compiled
def _slopes(sample: Sample, model: Model, solved: Solved, columns: Int[Array, "k"]) -> Float[Array, "n"]:
    """Every row's slope at the last fit of a subset."""
    units, x = solved.setup.shell.units, solved.trail.x
    eta = x[0] + (sample.X.columns(columns).T - units.centre) @ (x[1:] / units.scale)
    return _row_slopes(sample, model, eta if sample.offset is None else eta + sample.offset)


def _row_slopes(sample: Sample, model: Model, eta: Float[Array, "n"]) -> Float[Array, "n"]:
    slopes = jax.grad(model.loss.total, argnums=1)(sample.y, eta, jnp.ones_like(eta))
    slopes = jnp.where(jnp.isfinite(slopes) & (sample.row_weights > 0), slopes, 0)
    return (slopes / jnp.max(jnp.abs(slopes), initial=jnp.finfo(eta.dtype).tiny)).astype(jnp.float32)


@jax.jit
def _shares(weights: Float[Array, "n"], subsets: Int[Array, "B m"]) -> Float[Array, "B n"]:
    """Each subset's weights over all the rows, which sum to one."""

    def one(rows: Int[Array, "m"]) -> Array:
        return jnp.zeros(len(weights), jnp.float32).at[rows].set((weights[rows] / weights[rows].sum()).astype("f"))

    return jax.vmap(one)(subsets)


def _product(left: Float[Array, "a n"], unit: Float[Array, "p n"]) -> Float[Array, "a p"]:
    # A CPU keeps every digit of single precision. An accelerator would round to fewer than ROUNDING allows for.
    return jnp.matmul(unit, left.T, precision=None if jax.default_backend() == "cpu" else "highest").T


@jax.jit
def _prices(sample: Sample, model: Model, setup: Setup, unit: Array, shares: Array) -> Float[Array, "B p"]:
    """At least how hard each unit column must pull in each subset, per unit of strength, to leave zero."""
    penalty, size = setup.shell.regulariser, setup.shell.gauge.size[1:]
    assert isinstance(penalty, Elastic)
    mean, square = _product(shares, unit), _product(shares, unit**2)
    deviation = jnp.sqrt(jnp.maximum((1 - 3 * ROUNDING) * square - mean**2, 0))
    price = penalty.l1[1:] * jnp.where(model.standardize, deviation, 1 / size)
    # A rare level is absent from many subsets, where no allowance for rounding must keep it in doubt.
    varies = _product(shares, (sample.X.columns() != 0).astype(jnp.float32)) > 0
    moves = (penalty.lower < penalty.upper)[1:] & (varies | ((sample.origin != 0) & (not model.intercept)))
    return jnp.where(moves, price, jnp.inf)


@jax.jit
def _promises(unit: Array, shares: Array, slopes: Float[Array, "n"], prices: Array) -> Float[Array, "B p"]:
    """How likely each column is to be needed, as its pull in each subset over its price."""
    centred = shares * (slopes - (shares @ slopes)[:, None])
    return jnp.nan_to_num(jnp.abs(_product(centred, unit)) / prices)


@compiled
def _closest_calls(
    unit: Float[Array, "p n"],
    price: Float[Array, "p"],
    whole: Setup,
    sample: Sample,
    model: Model,
    solved: Solved,
    rows: Int[Array, "m"],
) -> Float[Array, "p"]:
    """Each column's greatest pull along a subset's path, over its price. Under 1, it never enters."""
    risk, trail, box = row_risk(sample, model, solved.setup), solved.trail, whole.shell.regulariser
    # Of the strengths that share the first fit, the least is the one that a column would enter at first.
    first = jnp.sum(jnp.cumprod(jnp.all(trail.points == trail.points[0], axis=1))) - 1
    first = jnp.minimum(first, trail.reached - 1)
    places = jnp.full(unit.shape[1], len(rows)).at[rows].set(jnp.arange(len(rows)))

    def check(block: Array, pull: Array) -> Array:
        at = jnp.minimum(first + block * BLOCK + jnp.arange(BLOCK), trail.reached - 1)
        slopes = jax.vmap(lambda x: jax.grad(risk.total)(risk.predictor(x)))(trail.points[at]) / solved.lams[at, None]
        pulls = -_product(jnp.pad(slopes.astype(jnp.float32), ((0, 0), (0, 1)))[:, places], unit)
        pulls = jnp.maximum(jnp.where(box.upper[1:] > 0, pulls, 0), jnp.where(box.lower[1:] < 0, -pulls, 0))
        # A unit column's size in the subset is at most the root of the whole weight over the subset's.
        square = jnp.sum(slopes**2 / risk.weights, axis=1) * whole.total_weight / solved.setup.total_weight
        return jnp.maximum(pull, jnp.max(pulls + ROUNDING * jnp.sqrt(square)[:, None], axis=0))

    pull = lax.fori_loop(0, -((first - trail.reached) // BLOCK), check, jnp.zeros_like(price))
    return jnp.where((pull == 0) | jnp.isinf(price), 0, jnp.nan_to_num(pull / price, nan=jnp.inf))
