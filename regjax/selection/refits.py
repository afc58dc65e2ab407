"""Fitting one task again on many subsets of its rows, and predicting the rest."""

import contextvars
import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from regjax.arguments import frozen, is_traced
from regjax.design import Standardised
from regjax.fitting.model import Task
from regjax.fitting.sample import Sample
from regjax.losses import Loss
from regjax.objective.units import Units
from regjax.precision import compiled
from regjax.progress import Progress

SPARE_BYTES = 2**29


def reweighted(task: Task, weights: Float[Any, "n"]) -> Task:
    """The task under other weights. A subset is a weight of zero on the other rows, so shapes never change."""
    return dataclasses.replace(task, sample=dataclasses.replace(task.sample, weights=weights))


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
    design = Standardised(sample.X.rows(rows), units.centre, jnp.pad(1 / units.scale, (1, 0), constant_values=1))
    eta = jax.vmap(design.times)(points) + (0 if sample.offset is None else sample.offset[rows])
    shift = jnp.where(shifted, 0, y[rows] - sample.y[rows])
    return sample.y[rows] + shift, eta + shift if loss.quadratic else eta


def each(label: str, function: Callable[[Any], Any], items: Sequence[Any], task: Task, *inputs: Any) -> list[Any]:
    """`function` of each item, which are pytrees alike in shape. It reads the task and the other `inputs`.

    Pivoting keeps one core busy, and under `vmap` every lane would wait for the slowest, so a CPU gets threads.
    """
    reads = (task.sample, task.model, task.solver, task.tol, task.init, inputs)
    if is_traced(frozen(reads)):
        results = jax.lax.map(function, jax.tree.map(lambda *leaves: jnp.stack(leaves), *items))
        return [jax.tree.map(lambda leaf, k=k: leaf[k], results) for k in range(len(items))]
    n, p = task.sample.X.shape
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, max(SPARE_BYTES // (8 * n * p), 1))
    results = []
    with Progress(label, len(items)) as progress:
        if is_traced(reads) or workers == 1 or jax.default_backend() != "cpu":
            for item in items:
                results.append(function(item))
                progress.report(len(results))
            return results
        pool = ThreadPoolExecutor(workers)
        try:
            for future in [pool.submit(contextvars.copy_context().run, function, item) for item in items]:
                results.append(future.result())
                progress.report(len(results))
            return results
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
