"""Fitting one task again on many subsets of its rows."""

import contextvars
import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Float

from regjax.arguments import frozen, is_traced
from regjax.fitting.model import Task
from regjax.progress import Progress

SPARE_BYTES = 2**29


def reweighted(task: Task, weights: Float[Any, "n"]) -> Task:
    """The task under other weights. A subset is a weight of zero on the other rows, so shapes never change."""
    return dataclasses.replace(task, sample=dataclasses.replace(task.sample, weights=weights))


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
