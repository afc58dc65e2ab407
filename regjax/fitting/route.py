"""Choosing the algorithms from a problem's shape and penalty, and running them in turn.

Each stage is one compiled function that extends a trail. Outside a trace, a stage runs only if the last one stopped
short. Under a trace every stage that might be needed is there, and one with nothing to do is a loop of no rounds.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.fitting.model import Model, Task
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point
from regjax.penalties import ElasticNet
from regjax.precision import compiled
from regjax.solvers.base import Solver
from regjax.solvers.newton import Newton
from regjax.solvers.spectral import Spectrum, factorise, spectral_walk
from regjax.solvers.walk import Limits, Trail, walk
from regjax.solvers.working_set import screened_walk

MAX_WHOLE = 2048
"""The most variables that Newton's method takes at once before a working set has shown that it needs more."""
FIRST_CAPACITY = 1024
MAX_CAPACITY = 4096
_NEWTON = Newton(reuse=True)


class Stage(NamedTuple):
    solver: Solver
    capacity: int | None = None
    spectrum: Spectrum | None = None


def has_zero(lams: Any) -> bool:
    """Whether a grid is known to hold the strength 0."""
    return isinstance(lams, np.ndarray) and not lams.all()


def uses_gram(task: Task, lams: Any) -> bool:
    """Whether to replace the rows by their cross products. At lam = 0 that would lose half the digits."""
    n, p = task.sample.X.shape
    needs_rows = task.solver is not None and "rows" in task.solver.needs
    return (
        task.model.loss.quadratic
        and task.sample.y.ndim == 1
        and _whole(n, p + 1, 1)
        and not needs_rows
        and not has_zero(lams)
    )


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


def solve(task: Task, setup: Setup, lams: Float[Array, "L"], spectrum: Spectrum | None, start: Point | None) -> Trail:
    """The minimisers at descending strengths, with no derivatives attached."""
    sample, setup, lams, start, tol = frozen((task.sample, setup, lams, start, task.tol))
    traced = is_traced(sample, setup, lams, start, tol, task.solver)
    trail = None
    for stage in _stages(task, setup, spectrum, traced):
        max_steps = stage.solver.max_steps if task.max_steps is None else task.max_steps
        solver, spectrum = frozen((stage.solver, stage.spectrum))
        trail = _extend(
            sample, setup, solver, lams, start, trail, Limits(tol, max_steps, len(lams)), spectrum, stage.capacity
        )
        if not is_traced(trail) and int(trail.reached) == len(lams):
            break
    assert trail is not None
    return trail


def frozen(tree: Any) -> Any:
    """The tree with no derivatives. Under a plain `jax.grad` its leaves are then ordinary arrays."""
    if not is_traced(tree):
        return tree
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if is_traced(leaf) else leaf, tree)


@functools.partial(compiled, static_argnames="capacity")
def _extend(
    sample: Sample,
    setup: Setup,
    solver: Solver,
    lams: Float[Array, "L"],
    start: Point | None,
    trail: Trail | None,
    limits: Limits,
    spectrum: Spectrum | None,
    capacity: int | None,
) -> Trail:
    problem = setup.problem(sample)
    if trail is None:
        trail = Trail.begin(problem.start if start is None else start + 0 * problem.start, len(lams))
    if spectrum is not None:
        return spectral_walk(problem, solver, lams, trail, limits, spectrum)
    if capacity is not None:
        return screened_walk(problem, solver, lams, trail, limits, capacity)
    if isinstance(solver, Newton):
        problem = dataclasses.replace(problem, risk=problem.risk.take())
    return walk(problem, solver, lams, trail, limits)


def _whole(n: int, columns: int, outputs: int) -> bool:
    return columns * outputs <= MAX_WHOLE and columns <= max(_roomy(n), 192)


def _roomy(support: int) -> int:
    """A capacity that holds this support, and enough candidates beside it."""
    return 32 * -(-(support + max(support // 4, 64)) // 32)


def _stages(task: Task, setup: Setup, spectrum: Spectrum | None, traced: bool) -> Iterator[Stage]:
    model, solver = task.model, task.solver or _NEWTON
    if task.solver is not None and not isinstance(solver, Newton):
        yield Stage(solver)
        return
    if spectrum is not None:
        yield Stage(solver, spectrum=spectrum)
    n, columns = len(task.sample.y), len(setup.shell.start)
    outputs = setup.shell.start.size // columns
    if isinstance(model.penalty, ElasticNet):
        capacity = min(_roomy(n), FIRST_CAPACITY // outputs)
        if not _whole(n, columns, outputs) and model.penalty.has_l1:
            yield Stage(solver, capacity)
            # The lasso keeps at most n columns, unless some of them rest on bounds.
            if capacity == _roomy(n) and not (model.penalty.has_l2 or model.bounded or outputs > 1):
                return
            while not traced and (capacity := 2 * capacity) < min(columns, MAX_CAPACITY // outputs + 1):
                yield Stage(solver, capacity)
        if _whole(n, columns, outputs) or (
            columns * outputs <= MAX_CAPACITY and columns <= 4 * _roomy(n) and not traced
        ):
            yield Stage(solver)
            return
    from regjax.solvers.fista import FISTA

    yield Stage(FISTA(restart=True, precondition=True))
