"""Fitting one task again on many subsets of its rows, and predicting the rest."""

import contextvars
import dataclasses
import functools
import operator
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from regjax import precision
from regjax.arguments import frozen, is_traced
from regjax.design import Dense, Design, Standardised
from regjax.design.entries import LANES
from regjax.design.sharded import Sharded
from regjax.design.streamed import Streamed
from regjax.devices import SPARE_BYTES, cores, in_lanes, local_mesh, mapped, spare_bytes
from regjax.fitting.grid import LENGTH
from regjax.fitting.model import Task
from regjax.fitting.report import in_batches
from regjax.fitting.route import has_zero, uses_gram
from regjax.fitting.sample import Sample
from regjax.losses import Loss
from regjax.objective.units import Units
from regjax.penalties import Penalty
from regjax.precision import compiled
from regjax.progress import Progress


def reweighted(task: Task, weights: Float[Any, "n"]) -> Task:
    """The task under other weights. A subset is a weight of zero on the other rows, so shapes never change."""
    return dataclasses.replace(task, sample=dataclasses.replace(task.sample, weights=weights, products=None))


def under_penalty(task: Task, penalty: Penalty) -> Task:
    return dataclasses.replace(task, model=dataclasses.replace(task.model, penalty=penalty))


def training_weights(weights: Any, held: Any, trained: Any) -> Any:
    """A fold's weights: by how often it trains on each row, or else zero on the rows that it holds out."""
    if trained is not None:
        return weights * trained
    if is_traced(weights, held):
        return jnp.asarray(weights).at[held].set(0, mode="drop")
    weights = np.append(weights, 0)
    weights[held] = 0
    return weights[:-1]


@compiled
def held_out(
    sample: Sample, y: Array, loss: Loss, units: Units, points: Array, held: Int[Array, "m"], shifted: bool
) -> tuple[Float[Array, "m ..."], Float[Array, "L m ..."]]:
    """The target and each point's linear predictor on some rows. The squared loss's stay `shifted`, if they may."""
    rows = jnp.minimum(held, len(y) - 1)
    if isinstance(sample.X, Sharded):  # listing its rows would gather them
        eta = _predictors(sample.X, units.centre, units.scale, points)[:, rows]
    elif isinstance(sample.X, Dense) and 4 * len(y) < sample.X.shape[1] and not precision.accelerated():
        eta = _predictors_of_few(sample.X, rows, units, points)
    else:
        eta = _predictors(sample.X.rows(rows), units.centre, units.scale, points)
    eta += 0 if sample.offset is None else sample.offset[rows]
    shift = jnp.where(shifted, 0, y[rows] - sample.y[rows])
    return sample.y[rows] + shift, eta + shift if loss.quadratic else eta


def _predictors(X: Design, centre: Array, scale: Array, points: Array) -> Float[Array, "L m ..."]:
    times = Standardised(X, centre, jnp.pad(1 / scale, (1, 0), constant_values=1)).times
    return in_batches(times, X.entries, points, least=LANES) if X.sparse else jax.vmap(times)(points)


def _predictors_of_few(X: Dense, rows: Int[Array, "m"], units: Units, points: Array) -> Float[Array, "L m ..."]:
    """A sparse path on wide data seldom keeps more than 2n columns in all, and then only those are read."""
    room, kept = 2 * X.shape[0], (points != 0).any(axis=0).reshape(X.shape[1] + 1, -1).any(axis=1)

    def from_few() -> Array:
        index = lax.top_k(kept[1:].astype(jnp.float32), room)[1]
        few = points[:, jnp.pad(index + 1, (1, 0))]
        return _predictors(X.part(rows, index), units.centre[index], units.scale[index], few)

    return lax.cond(kept.sum() <= room, from_few, lambda: _predictors(X.rows(rows), units.centre, units.scale, points))


def batches(task: Task, lams: Any) -> bool:
    """Whether refits should be one compiled call: on an accelerator, or to share them out among several devices.

    A grid that holds 0 is not, since its route depends on the numbers.
    """
    if not isinstance(task.sample.X, Dense) or has_zero(lams):
        return False
    return precision.accelerated() or _mesh(task, lams, 2) is not None


def at_once(function: Callable[..., PyTree], options: Any, task: Task, lams: Any, items: PyTree) -> PyTree:
    """function(options, task, lams, item) along the items' first axis, in one compiled call."""
    shared = (task.sample, task.model, task.y, task.solver, task.tol, task.max_steps, task.init, lams)
    mesh = _mesh(task, lams, len(jax.tree.leaves(items)[0]))
    return mapped(_on_task, (function, options), shared, items, _width(task, lams), mesh)


def _on_task(static: tuple[Callable[..., PyTree], Any], shared: tuple[Any, ...], item: PyTree) -> PyTree:
    (function, options), (sample, model, *others, lams) = static, shared
    return function(options, Task(sample, model, None, *others), lams, item)  # type: ignore[arg-type]


def _mesh(task: Task, lams: Any, count: int) -> Any:
    # Gram matrices are solved in less time than an accelerator takes to send X to another.
    cheap = precision.accelerated() and uses_gram(task, lams)
    return None if cheap or isinstance(task.sample.X, Sharded) else local_mesh(count, task.sample)


def _width(task: Task, lams: Any) -> int:
    """How many refits to vmap. On a CPU each lane would wait for the slowest, so it takes them in turn."""
    if not precision.accelerated():
        return 1
    (n, p), outputs = task.sample.X.shape, np.prod(task.model.loss.outputs(task.sample.y), dtype=int)
    length = outputs * (LENGTH if lams is None else len(lams))
    numbers = n * (p + length) // 2 + 8 * p * (p + length) if uses_gram(task, lams) else n * p + 8 * length * (n + p)
    return int(max(spare_bytes() // (8 * numbers), 1))


def each(
    label: str,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    task: Task,
    *inputs: Any,
    first: Callable[[], Any] | None = None,
) -> list[Any]:
    """`function` of each item, which are pytrees alike in shape. It reads the task and the other `inputs`.

    `first` is other work, whose result comes first. It runs in the caller's thread, so that it may warn.
    """
    reads = (task.sample, task.model, task.solver, task.tol, task.init, inputs)
    jobs = [] if first is None else [first]
    if is_traced(frozen(reads)):
        results = in_lanes(function, jax.tree.map(lambda *leaves: jnp.stack(leaves), *items), _width(task, None))
        return [job() for job in jobs] + [jax.tree.map(operator.itemgetter(k), results) for k in range(len(items))]
    jobs += [functools.partial(function, item) for item in items]
    return _in_threads(label, jobs, 1 if is_traced(reads) else min(_workers(task), len(jobs)))


def _workers(task: Task) -> int:
    """Pivoting keeps one core busy, so a CPU gets threads. Not on a mesh, whose collectives must keep their order."""
    X = task.sample.X
    if precision.accelerated() or isinstance(X, Sharded | Streamed) or not jax.sharding.get_abstract_mesh().empty:
        return 1
    if any(isinstance(leaf, jax.Array) and len(leaf.devices()) > 1 for leaf in jax.tree.leaves(X)):
        return 1
    return min(cores(), max(SPARE_BYTES // (8 * (X.entries + LENGTH * X.shape[1])), 1))


def _in_threads(label: str, jobs: list[Any], workers: int) -> list[Any]:
    """Each job's result. The caller's thread is one of the workers, and takes the first job."""
    results: dict[int, Any] = {}
    waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    for place in [*range(1, len(jobs)), *[None] * workers]:
        waiting.put(place)

    def work(place: int | None) -> None:
        while place is not None:
            results[place] = jobs[place]()
            if workers > 1:  # or one thread would queue every job, and XLA would run them in turn
                jax.block_until_ready(results[place])
            progress.report(len(results))
            place = waiting.get()

    pool = ThreadPoolExecutor(max(workers - 1, 1))
    try:
        with Progress(label, len(jobs)) as progress:
            others = [pool.submit(contextvars.copy_context().run, work, waiting.get()) for _ in range(workers - 1)]
            work(0 if jobs else None)
            for future in wait(others, return_when=FIRST_EXCEPTION).done:
                future.result()
    finally:
        pool.shutdown(wait=False)
    return [results[place] for place in range(len(jobs))]
