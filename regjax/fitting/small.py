"""A small job in one compiled call, since handing arrays from one call to the next costs more than solving it."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from regjax.fitting.factorising import MANY_COLUMNS, diagonalises, spectrum_of
from regjax.fitting.freedom import Freedom
from regjax.fitting.grid import grid_below
from regjax.fitting.model import Model, Task
from regjax.fitting.report import conclude
from regjax.fitting.results import Estimates
from regjax.fitting.route import EXACT, NEWTON, Stage, has_zero, is_exact, is_usual, uses_gram
from regjax.fitting.run import Solved, report_doubts
from regjax.fitting.sample import Sample
from regjax.fitting.setup import set_up
from regjax.fitting.shifting import SMALL_ENTRIES
from regjax.fitting.stages import extended
from regjax.precision import compiled, untransformed
from regjax.solvers.verdicts import announce
from regjax.solvers.walk import Limits

FEW_COLUMNS = 600
"""A Gram matrix this small is solved before progress would show."""


def at_once(task: Task, lams: Any, single: bool = False) -> tuple[Estimates, Freedom | None] | None:
    """The results of a squared lasso or of a `single` elastic net, if it is small and its first stage finishes it."""
    sample, model, (n, p) = task.sample, task.model, task.sample.X.shape
    small = n * p <= SMALL_ENTRIES if sample.products is None else p <= FEW_COLUMNS
    if not (small and is_usual(task) and model.free == 1 and task.y.ndim == 1 and untransformed()):
        return None
    gram = uses_gram(task, lams)
    if gram and is_exact(task) and (lams is None or not (lams[1:] > lams[:-1]).any()):
        estimates = _lasso(sample, model, lams, task.tol, single)
        if not np.asarray(estimates.converged).all():
            return None
        announce(estimates.converged)
        return estimates, None
    if not (single and model.elastic and p < MANY_COLUMNS):
        return None
    factorised = diagonalises(task, lams, single)
    estimates, separated, solved = _one(sample, model, lams, task.tol, gram, factorised, has_zero(lams))
    if not np.asarray(solved.trail.optimal).all():
        return None
    solved = solved._replace(lams=lams)
    report_doubts(task, solved, estimates, separated)
    return estimates, Freedom.of(task, solved, single=True)


@functools.partial(compiled, static_argnames="single")
def _lasso(sample: Sample, model: Model, lams: Float[Array, "L"] | None, tol: Array, single: bool) -> Estimates:
    setup = set_up(sample, model, True)
    lams = grid_below(sample, setup, None, 0) if lams is None else lams
    trail = extended(sample, setup, Stage(EXACT), lams, None, None, Limits(tol, EXACT.max_steps, len(lams)))[0]
    return conclude(sample, model, setup, lams, trail, None, None, zeros=False, traced=False, single=single)[0]


@functools.partial(compiled, static_argnames=("gram", "factorised", "zero"))
def _one(
    sample: Sample, model: Model, lams: Float[Array, "1"], tol: Array, gram: bool, factorised: bool, zero: bool
) -> tuple[Estimates, Array, Solved]:
    setup = set_up(sample, model, gram)
    spectrum = spectrum_of(sample, model, setup, zero) if factorised else None
    stage, limits = Stage(NEWTON, spectrum=spectrum), Limits(tol, NEWTON.max_steps, 1)
    solved = Solved(setup, lams, extended(sample, setup, stage, lams, None, None, limits)[0], spectrum, None)
    estimates, separated = conclude(sample, model, *solved, zeros=zero, traced=False, single=True)
    return estimates, separated, solved
