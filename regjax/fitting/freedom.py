"""Degrees of freedom that cost a factorisation at each strength, and so wait until they are asked for."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from regjax.arguments import is_traced
from regjax.fitting.leverage import Response, along_path, each_target, splits_by_target
from regjax.fitting.model import Model, Task
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.fitting.sizes import is_whole
from regjax.objective.certificate import MAX_FACTORISED
from regjax.objective.implicit import as_minimisers
from regjax.objective.problem import Problem
from regjax.objective.risk import GramRisk, Point, RowRisk, Scalar
from regjax.objective.spectrum import Spectrum
from regjax.precision import accelerated, epsilon
from regjax.solvers.newton import Newton
from regjax.solvers.walk import Trail

MAX_RANKED = 512
"""The largest support of a first-order lasso whose rank is worked out. A larger one is counted, copies and all."""


def known_degrees(problem: Problem, model: Model, spectrum: Spectrum | None, x: Point, lam: Scalar) -> Scalar:
    """The effective number of parameters besides the intercepts, where it comes at no cost, and otherwise NaN."""
    if spectrum is not None and _from_spectrum(model, spectrum):
        return x[0].size * (jnp.sum(spectrum.shrinkage(lam)) - (model.intercept and not model.loss.shift_invariant))
    if not model.lasso:
        return jnp.full((), jnp.nan, x.dtype)
    counts = ((x != 0) & problem.regulariser.interior(x))[1:].reshape(len(x) - 1, -1).sum(axis=1, dtype=jnp.int32)
    # Where only contrasts count, a column that every output keeps has one coefficient too many.
    return jnp.sum(jnp.minimum(counts, x[0].size - model.loss.contrasts)).astype(x.dtype)


def _from_spectrum(model: Model, spectrum: Spectrum | None) -> bool:
    """Whether the spectrum holds them: for the squared loss, and with no penalty at all."""
    return spectrum is not None and (model.loss.quadratic or not model.penalty.smooth)


def outgrew_spectrum(model: Model, trail: Trail) -> bool:
    """Whether the closed form needed mending, as it does when columns' units differ by many digits."""
    closed = model.penalty.smooth and model.loss.quadratic
    return closed and not is_traced(trail) and bool(np.asarray(trail.steps).max() > 1)


def _counted(task: Task, trail: Trail) -> bool:
    """Whether the support's size stands for its rank. Pivoting never keeps a column and its copy, but others may."""
    if task.solver is not None:
        return isinstance(task.solver, Newton)
    n, p = task.sample.X.shape
    pivoted = not (accelerated() or task.sample.X.sparse) and (
        trail.x.ndim == 1 or is_whole(n, p + 1, trail.x.shape[1])
    )
    return pivoted or is_traced(trail) or int(np.count_nonzero(np.asarray(trail.x))) > MAX_RANKED


@dataclasses.dataclass(frozen=True)
class Freedom:
    """What the degrees of freedom of some of a path's fits are computed from. A Gram matrix needs no sample."""

    sample: Sample | None
    model: Model
    setup: Setup
    lams: Float[Array, "L"]
    points: Float[Array, "L 1+p ..."]
    places: Int[np.ndarray, "..."]

    @classmethod
    def of(cls, task: Task, solved: Any, single: bool = False) -> "Freedom | None":
        """None if the estimates of this `Solved` hold their degrees of freedom already."""
        setup, lams, trail, spectrum, order = solved
        if _from_spectrum(task.model, spectrum):
            if not outgrew_spectrum(task.model, trail):
                return None
        elif task.model.lasso and _counted(task, trail):
            return None
        from_gram = isinstance(setup.shell.risk, GramRisk) and not splits_by_target(task.model, setup)
        sample = None if from_gram else task.sample
        places = np.zeros((), int) if single else np.arange(len(lams)) if order is None else order
        return cls(sample, task.model, setup, lams, trail.points, places)

    def take(self, index: Any) -> "Freedom":
        xp = jnp if is_traced(index, self.places) else np
        return dataclasses.replace(self, places=xp.take(xp.asarray(self.places), index))

    def compute(self) -> Float[Array, "..."]:
        """The trace of each fit's hat matrix, less the intercepts'."""
        places = self.places.reshape(-1)
        xp = jnp if is_traced(self.lams, self.points, places) else np
        lams, points = xp.asarray(self.lams)[places], xp.asarray(self.points)[places]
        if self.sample is None or not splits_by_target(self.model, self.setup):
            return self._traces(self.setup.problem(self.sample), lams, points)
        targets = enumerate(each_target(self.sample, self.model))
        traces = (self._traces(setup.problem(sample), lams, points[..., k]) for k, (sample, setup) in targets)
        alike = self.model.ridge and not self.model.bounded
        return points.shape[-1] * next(traces) if alike else jnp.stack(list(traces)).sum(axis=0)

    def _traces(self, problem: Problem, lams: Any, points: Any) -> Float[Array, "..."]:
        if is_traced(problem, lams):
            capacity = min(len(problem.start), MAX_FACTORISED)
            points = as_minimisers(problem, lams, points, capacity=capacity)
        rows = problem.risk if isinstance(problem.risk, RowRisk) else None
        return along_path(_degrees, problem, rows, self.model, lams, points).reshape(self.places.shape)


def _degrees(problem: Problem, rows: RowRisk | None, response: Response) -> Scalar:
    # A loss that ignores a shift of the predictor spends nothing on an intercept.
    felt = response.hessian[0, 0] > epsilon() * problem.gauge.curvature
    intercepts = jnp.sum(problem.regulariser.interior(response.x)[0]) - (rows is not None and rows.loss.contrasts)
    return jnp.maximum(response.trace - felt * jnp.maximum(intercepts, 0), 0)
