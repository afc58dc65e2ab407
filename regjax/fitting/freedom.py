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
from regjax.objective.certificate import MAX_FACTORISED
from regjax.objective.implicit import as_minimisers
from regjax.objective.problem import Problem
from regjax.objective.risk import GramRisk, RowRisk, Scalar
from regjax.penalties import ElasticNet
from regjax.precision import epsilon
from regjax.solvers.newton import Newton
from regjax.solvers.spectral import Spectrum
from regjax.solvers.walk import Trail


def from_spectrum(model: Model, spectrum: Spectrum | None) -> bool:
    """Whether the spectrum holds the degrees of freedom: for the squared ridge, and with no penalty at all."""
    return spectrum is not None and (model.loss.quadratic or not model.ridge)


def outgrew_spectrum(model: Model, trail: Trail) -> bool:
    """Whether the squared ridge's closed form needed mending, as it does when columns' units differ by many digits."""
    return model.ridge and model.loss.quadratic and not is_traced(trail) and bool(np.asarray(trail.steps).max() > 1)


def from_support(model: Model) -> bool:
    """Whether the degrees of freedom are the rank of the support, as they are for the lasso."""
    return isinstance(model.penalty, ElasticNet) and not model.penalty.has_l2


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
        # Pivoting keeps the support independent, so its size is its rank. Other solvers may keep a column and its copy.
        pivoted = task.solver is None or isinstance(task.solver, Newton)
        # Where only contrasts count, a column that every output keeps has one coefficient too many.
        if from_support(task.model) and pivoted and not task.model.loss.contrasts:
            return None
        if from_spectrum(task.model, spectrum) and not outgrew_spectrum(task.model, trail):
            return None
        from_gram = isinstance(setup.shell.risk, GramRisk) and not splits_by_target(task.model, setup)
        sample = None if from_gram else task.sample
        places = np.zeros((), int) if single else np.arange(len(lams)) if order is None else order
        return cls(sample, task.model, setup, lams, trail.points, places)

    def take(self, index: Any) -> "Freedom":
        return dataclasses.replace(self, places=(jnp if is_traced(index) else np).take(self.places, index))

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
