"""When one factorisation of X serves a whole grid, and which."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from regjax.arguments import frozen
from regjax.design.base import SPARE_ENTRIES, Design
from regjax.fitting.model import Model, Task
from regjax.fitting.route import MAX_CAPACITY, has_zero
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.fitting.sizes import MAX_WHOLE, is_whole
from regjax.objective.regulariser import Elastic, Smooth
from regjax.objective.risk import GramRisk, RowRisk
from regjax.objective.spectrum import Spectrum, clearly, factorise, factorise_smooth
from regjax.penalties import Tikhonov
from regjax.precision import compiled, untransformed
from regjax.solvers.newton import Newton
from regjax.solvers.orthant import Orthant

MANY_COLUMNS = 128
MANY_ROWS = 1024
MANY_ENTRIES = 2**20


def diagonalises(task: Task, lams: Any, single: bool = False) -> bool:
    """Whether one factorisation serves the whole grid: under a quadratic penalty, or with no penalty at all.

    For a `single` ridge GLM on few columns, the change of basis would take longer than it saves.
    """
    model, unpenalised = task.model, isinstance(lams, np.ndarray) and not lams.any()
    (n, p), outputs = task.sample.X.shape, math.prod(model.loss.outputs(task.sample.y))
    slim = model.ridge and outputs == 1 and p < min(n, MANY_COLUMNS) and untransformed()
    if single and slim and not (model.loss.quadratic or unpenalised):
        return False
    quadratic = model.ridge or (isinstance(model.penalty, Tikhonov) and p <= MAX_CAPACITY)
    fits = outputs == 1 or model.loss.quadratic or (not unpenalised and min(n, p) * outputs <= MAX_WHOLE)
    usual = task.solver is None or isinstance(task.solver, Newton)
    formed = _by_columns(task.sample.X) or (model.loss.quadratic and has_spectrum(task.sample.X))
    return (quadratic or unpenalised) and fits and formed and usual and not model.bounded


def first_order(task: Task, lams: Any) -> Task | None:
    """One large GLM fit with a solver that needs no spectrum, and gives up once it has cost about as much as one."""
    n, p = task.sample.X.shape
    large, usual = p >= MANY_COLUMNS if n > p else n >= MANY_ROWS, task.solver is None and task.max_steps is None
    if not (large and usual and task.model.ridge and untransformed() and lams[0] > 0) or task.model.loss.quadratic:
        return None
    patience, tol = min(n, p) // 4 + 20, 0.1 * task.tol
    return dataclasses.replace(task, solver=Orthant(tol, patience, patience), tol=tol)


def spectrum_for(task: Task, setup: Setup, lams: Any, single: bool) -> Spectrum:
    """The spectrum for a task that `diagonalises`. A `single` large fit of the squared loss tries a Cholesky factor."""
    parts, (n, p) = frozen((task.sample, task.model, setup)), task.sample.X.shape
    large = n > p and (p >= MANY_COLUMNS or n * p > MANY_ENTRIES) if has_zero(lams) else min(n, p) >= MANY_COLUMNS
    if single and large and task.model.loss.quadratic and task.model.elastic and untransformed():
        spectrum = spectrum_of(*parts, False, lams[0])
        if np.isfinite(np.asarray(spectrum.values)).all():
            return spectrum
    return precise_spectrum(*parts) if has_zero(lams) else spectrum_of(*parts, False)


def has_spectrum(X: Design) -> bool:
    """Whether X can be factorised: as a dense array, or through a Gram matrix."""
    return X.factorised or is_whole(X.shape[0], X.shape[1] + 1, 1)


def _by_columns(X: Design) -> bool:
    """Whether to factorise X as a dense array. That takes several copies, which a large, tall X is spared."""
    return X.factorised and (X.entries <= SPARE_ENTRIES or not is_whole(X.shape[0], X.shape[1] + 1, 1))


@functools.partial(compiled, static_argnames="precise")
def spectrum_of(sample: Sample, model: Model, setup: Setup, precise: bool, only: Any = None) -> Spectrum:
    """A smooth penalty's spectrum or, for any other, that of a ridge which does not depend on the columns' units."""
    problem = jax.lax.stop_gradient(setup.problem(sample))
    penalty, risk = problem.regulariser, problem.risk
    if isinstance(risk, RowRisk) and has_spectrum(sample.X) and not _by_columns(sample.X):
        gram = risk.design.gram(risk.weights * problem.gauge.curvature)
        problem = dataclasses.replace(problem, risk=GramRisk(gram, 0 * problem.start, 0 * problem.lam))
    if isinstance(penalty, Smooth) and len(problem.start) <= MAX_CAPACITY + 1:
        return factorise_smooth(problem)
    metric = penalty.l2 if model.ridge and isinstance(penalty, Elastic) else penalty.penalised * problem.gauge.size**2
    return factorise(problem, metric.reshape(len(metric), -1)[:, 0], model.free, precise, only)


def precise_spectrum(sample: Sample, model: Model, setup: Setup) -> Spectrum:
    """The spectrum for a strength of 0. A large wide X is spared its copies where its rows are clearly independent."""
    n, p = sample.X.shape
    if n < p and n * p > MANY_ENTRIES and untransformed():
        spectrum = spectrum_of(sample, model, setup, False)
        values, charged, weights = jax.device_get((spectrum.values, spectrum.charged, sample.row_weights))
        if np.sum(values > charged * clearly() * np.max(values * charged)) == np.count_nonzero(weights):
            return spectrum
    return spectrum_of(sample, model, setup, True)
