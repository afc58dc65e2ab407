"""A small lasso in one compiled call, since handing arrays from one call to the next costs more than solving it."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.fitting.freedom import from_support
from regjax.fitting.grid import grid_below
from regjax.fitting.model import Model, Task
from regjax.fitting.report import conclude
from regjax.fitting.results import Estimates
from regjax.fitting.route import EXACT, uses_gram
from regjax.fitting.sample import SMALL_ENTRIES, Sample
from regjax.fitting.setup import set_up
from regjax.precision import compiled
from regjax.solvers.verdicts import announce
from regjax.solvers.walk import Limits, Trail, walk

FEW_COLUMNS = 600
"""A Gram matrix this small is solved before progress would show."""


def at_once(task: Task, lams: Any, single: bool = False) -> Estimates | None:
    """What `run` and `estimates_of` give, if the task is small and nothing on the way needs a decision."""
    sample, model = task.sample, task.model
    usual = task.solver is None and task.init is None and task.max_steps is None and model.free == 1
    descends = lams is None or (isinstance(lams, np.ndarray) and not (lams[1:] > lams[:-1]).any())
    if not (usual and descends and task.y.ndim == 1 and from_support(model) and uses_gram(task, lams)):
        return None
    n, p = sample.X.shape
    if (n * p > SMALL_ENTRIES if sample.products is None else p > FEW_COLUMNS) or is_traced(sample, model, task.tol):
        return None
    estimates = _solved_and_certified(sample, model, lams, task.tol, single)
    # Under an outer `jit` even constants are traced, and then there is no telling whether `Exact` gave up.
    if is_traced(estimates.converged) or not np.asarray(estimates.converged).all():
        return None
    announce(estimates.converged)
    return estimates


@functools.partial(compiled, static_argnames="single")
def _solved_and_certified(
    sample: Sample, model: Model, lams: Float[Array, "L"] | None, tol: Array, single: bool
) -> Estimates:
    setup = set_up(sample, model, True)
    problem = setup.problem(None)
    lams = grid_below(sample, setup, None, 0) if lams is None else lams
    limits = Limits(tol, EXACT.max_steps, len(lams))
    trail = walk(problem, EXACT, lams, Trail.begin(problem.start, len(lams)), limits)[0]
    return conclude(sample, model, setup, lams, trail, None, None, zeros=False, traced=False, single=single)[0]
