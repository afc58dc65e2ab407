"""Choosing the algorithms from a problem's shape and penalty."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from regjax.fitting.model import Model, Task
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.node import Node
from regjax.objective.regulariser import Elastic
from regjax.penalties import ElasticNet
from regjax.precision import compiled
from regjax.solvers.base import Solver
from regjax.solvers.newton import Newton
from regjax.solvers.spectral import Spectrum, factorise

MAX_WHOLE = 2048
"""The most variables that Newton's method takes at once before a working set has shown that it needs more."""
FIRST_CAPACITY = 1024
MAX_CAPACITY = 4096
_NEWTON = Newton(reuse=True)


class Stage(Node):
    """A solver, on all the columns, on working sets of `capacity` columns, or in the basis of a `spectrum`."""

    solver: Solver
    capacity: int | None = dataclasses.field(default=None, metadata={"static": True})
    spectrum: Spectrum | None = None


def route(
    model: Model, solver: Solver | None, n: int, shape: tuple[int, ...], spectrum: Spectrum | None, traced: bool
) -> Iterator[Stage]:
    """The stages for n rows and points of this shape. Each takes over where the one before stops short."""
    if solver is not None and not isinstance(solver, Newton):
        yield Stage(solver)
        return
    newton, columns, outputs = solver or _NEWTON, shape[0], math.prod(shape[1:])
    if spectrum is not None:
        yield Stage(newton, spectrum=spectrum)
    if isinstance(model.penalty, ElasticNet):
        whole, capacity = _whole(n, columns, outputs), min(_roomy(n), FIRST_CAPACITY // outputs)
        if not whole and model.penalty.has_l1:
            yield Stage(newton, capacity)
            # The lasso keeps at most n columns, unless some of them rest on bounds.
            if traced and capacity == _roomy(n) and not (model.penalty.has_l2 or model.bounded or outputs > 1):
                return
            while not traced and (capacity := 2 * capacity) < min(columns, MAX_CAPACITY // outputs + 1):
                yield Stage(newton, capacity)
        # A support that has outgrown every smaller working set is nearly all the columns anyway.
        if whole or columns * outputs <= (MAX_CAPACITY if model.penalty.has_l1 and not traced else FIRST_CAPACITY):
            yield Stage(newton)
            return
    from regjax.solvers.fista import FISTA

    yield Stage(FISTA(restart=True, precondition=True))


def has_zero(lams: Any) -> bool:
    """Whether a grid is known to hold the strength 0."""
    return isinstance(lams, np.ndarray) and not lams.all()


def uses_gram(task: Task, lams: Any) -> bool:
    """Whether to replace the rows by their cross products. At lam = 0 that would lose half the digits."""
    n, p = task.sample.X.shape
    needs_rows = task.solver is not None and "rows" in task.solver.needs
    squared = task.model.loss.quadratic and task.sample.y.ndim == 1
    return squared and _whole(n, p + 1, 1) and not needs_rows and not has_zero(lams)


def diagonalises(task: Task, lams: Any) -> bool:
    """Whether one factorisation serves the whole grid: under a ridge, or with no penalty at all."""
    model, unpenalised = task.model, isinstance(lams, np.ndarray) and not lams.any()
    plain = model.elastic and not model.bounded and model.loss.by_row and not model.loss.outputs(task.sample.y)
    return plain and (model.ridge or unpenalised) and (task.solver is None or isinstance(task.solver, Newton))


@functools.partial(compiled, static_argnames="precise")
def spectrum_of(sample: Sample, model: Model, setup: Setup, precise: bool) -> Spectrum:
    """The ridge's spectrum or, for another penalty, that of a ridge which does not depend on the columns' units."""
    problem = jax.lax.stop_gradient(setup.problem(sample))
    penalty = problem.regulariser
    metric = penalty.l2 if model.ridge and isinstance(penalty, Elastic) else penalty.penalised * problem.gauge.size**2
    return factorise(problem, metric.reshape(len(metric), -1)[:, 0], model.free, precise)


def _whole(n: int, columns: int, outputs: int) -> bool:
    return columns * outputs <= MAX_WHOLE and columns <= max(_roomy(n), 192)


def _roomy(support: int) -> int:
    """A capacity that holds this support, and enough candidates beside it."""
    return 32 * -(-(support + max(support // 4, 64)) // 32)
