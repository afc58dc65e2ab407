"""The public functions that state a model and fit it. They all take the same `Keywords`."""

from typing import Any, Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, ScalarLike

from regjax.arguments import as_floats
from regjax.fitting.freedom import Freedom
from regjax.fitting.grid import largest_strength
from regjax.fitting.model import Keywords, Model, Task, read_strengths, read_task
from regjax.fitting.placement import at_any_scale
from regjax.fitting.results import Fit, Path
from regjax.fitting.route import has_zero
from regjax.fitting.run import Solved, estimates_of, run
from regjax.fitting.sample import Sample
from regjax.fitting.setup import column_scales, set_up
from regjax.fitting.small import at_once
from regjax.objective.problem import Problem
from regjax.objective.risk import RowRisk
from regjax.penalties.factors import by_column
from regjax.precision import compiled


@at_any_scale
def fit(X: Any, y: Any, lam: ScalarLike, **model: Unpack[Keywords]) -> Fit:
    """Minimises the weighted mean of loss(y, X·coef + intercept + offset), plus penalty(coef, lam).

    Works under `jit`, `vmap` and `grad`. Outside them, bad input raises a ValueError and a fit that did not converge
    warns. Inside them, `converged` carries both.

    >>> import regjax as rj
    >>> print(rj.fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.7, 1.1, -1.3, -3.5], 1.0).coef)
    [1.4 0.2]
    """
    lams = read_strengths("lam", lam, 0)
    task = read_task(X, y, model, kept="rows" if has_zero(lams) else "products")
    if (found := at_once(task, lams, single=True)) is None:
        solved = run(task, lams, single=True)
        found = estimates_of(task, solved, single=True), Freedom.of(task, solved, single=True)
    return Fit._of(found[0], task.model.loss, task.schema, found[1])


@at_any_scale
def path(X: Any, y: Any, lams: ArrayLike | None = None, **model: Unpack[Keywords]) -> Path:
    """`fit` at every strength of a grid, each started from the last.

    The default grid has 100 log-spaced strengths from λmax down to 10⁻⁴ of it, or 10⁻² with more columns than rows.
    A smooth penalty's, such as ridge's, runs from nearly no effective parameters to nearly all. A given grid comes back
    whole and in its order.
    """
    lams = None if lams is None else read_strengths("lams", lams, 1)
    task = read_task(X, y, model, path=True, kept="rows" if has_zero(lams) else "products")
    if (found := at_once(task, lams)) is not None:
        return Path._of(found[0], task.model.loss, task.schema, found[1])
    return path_of(task, run(task, lams, packs=True))


def path_of(task: Task, solved: Solved) -> Path:
    return Path._of(estimates_of(task, solved), task.model.loss, task.schema, Freedom.of(task, solved))


@at_any_scale
def lam_max(X: Any, y: Any, **model: Unpack[Keywords]) -> Float[Array, ""]:
    """The least strength at which every penalised coefficient is zero. A smooth penalty gives infinity."""
    task = read_task(X, y, model)
    return largest_strength(task, set_up(task.sample, task.model, False))


def problem(X: Any, y: Any, lam: ScalarLike, **model: Unpack[Keywords]) -> Problem:
    """What `fit` minimises, with its smooth part, rows, proximal map and certificate, for any solver to work on."""
    task = read_task(X, y, model)
    return set_up(task.sample, task.model, False).problem(task.sample, read_strengths("lam", lam, 0)[0])


def cost(coef: ArrayLike, b: ArrayLike, X: Any, y: Any, lam: ScalarLike, **model: Unpack[Keywords]) -> Float[Array, ""]:
    """The objective of `fit` at these coefficients and the intercept `b`, as a pure function for `jax.grad`.

    It is infinite outside the bounds. With `intercept=False`, `b` is ignored.
    """
    task = read_task(X, y, model, fitting=False)
    coef, b = as_floats("coef", coef), as_floats("b", b)
    outputs = task.model.loss.outputs(task.sample.y)
    if coef.shape != (shape := (task.schema.columns.count, *outputs)):
        raise ValueError(f"coef must have shape {shape}, but has shape {coef.shape}")
    if b.shape not in ((), outputs):
        raise ValueError(f"b must have shape {outputs}, but has shape {b.shape}")
    return _cost(task.sample, task.model, coef, b, read_strengths("lam", lam, 0)[0])


@compiled
def _cost(sample: Sample, model: Model, coef: Array, b: Array, lam: Array) -> Float[Array, ""]:
    weights = sample.row_weights / sample.row_weights.sum()
    scale, constant = column_scales(model, *sample.X.moments(weights))
    risk = RowRisk(sample.X, model.loss.prepared(sample.y, weights), sample.y, weights, sample.offset)
    shift = b * model.intercept - sample.level + sample.origin @ coef
    value = risk.total(risk.predictor(coef) + shift[None])
    value += model.penalty.value(coef * by_column(jnp.where(constant & model.standardize, 0, scale), coef), lam)
    if not model.bounded:
        return value
    return jnp.where(
        jnp.any((coef < by_column(model.lower, coef)) | (coef > by_column(model.upper, coef))), jnp.inf, value
    )
