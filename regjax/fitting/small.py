"""A small lasso in one compiled call, since handing arrays from one call to the next costs more than solving it."""

import functools
import math
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.fitting.freedom import from_support
from regjax.fitting.model import Model, Task
from regjax.fitting.report import conclude
from regjax.fitting.results import Estimates
from regjax.fitting.route import EXACT, uses_gram
from regjax.fitting.sample import SMALL_ENTRIES, Sample
from regjax.fitting.setup import set_up
from regjax.precision import compiled
from regjax.solvers.verdicts import announce
from regjax.solvers.walk import Limits, Trail, walk


def at_once(task: Task, lams: Any, single: bool = False) -> Estimates | None:
    """What `run` and `estimates_of` give, if the task is small and nothing on the way needs a decision."""
    usual = task.solver is None and task.init is None and task.max_steps is None and task.model.free == 1
    if not (usual and isinstance(lams, np.ndarray) and from_support(task.model) and uses_gram(task, lams)):
        return None
    if math.prod(task.sample.X.shape) > SMALL_ENTRIES or task.y.ndim > 1 or (lams[1:] > lams[:-1]).any():
        return None
    if is_traced(task.sample, task.model, task.tol):
        return None
    estimates = _solved_and_certified(task.sample, task.model, lams, task.tol, single)
    # Under an outer `jit` even constants are traced, and then there is no telling whether `Exact` gave up.
    if is_traced(estimates.converged) or not np.asarray(estimates.converged).all():
        return None
    announce(estimates.converged)
    return estimates


@functools.partial(compiled, static_argnames="single")
def _solved_and_certified(sample: Sample, model: Model, lams: Float[Array, "L"], tol: Array, single: bool) -> Estimates:
    setup = set_up(sample, model, True)
    problem = setup.problem(None)
    trail = walk(problem, EXACT, lams, Trail.begin(problem.start, len(lams)), Limits(tol, EXACT.max_steps, len(lams)))[
        0
    ]
    return conclude(sample, model, setup, lams, trail, None, None, zeros=False, traced=False, single=single)[0]
