"""What a fit would have predicted for a row had it never seen it, without fitting again.

With weights w that sum to one, a refit without row i averages over a total of 1 − wᵢ. So it minimises the full loss
less that row's, plus the penalty at the strength lam·(1 − wᵢ).
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.design.memory import require_memory
from regjax.fitting.factorising import has_spectrum, spectrum_of
from regjax.fitting.freedom import outgrew_spectrum
from regjax.fitting.leverage import Response, along_path, each_target, row_risk, splits_by_target
from regjax.fitting.model import Model, Task
from regjax.fitting.report import in_batches
from regjax.fitting.run import Solved
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup, set_up
from regjax.losses import Custom, Huber
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, Kinked
from regjax.objective.risk import RowRisk, Scalar
from regjax.objective.spectrum import Spectrum
from regjax.penalties.folded import FoldedConcave
from regjax.precision import compiled, epsilon
from regjax.selection.nesting import row_weights

OWN_SHARE = 0.25
"""A coefficient rests on a row that gives more than this share of its variance."""
MOST_LEVERAGE = 0.5
"""Leaving out a row of more leverage changes the support too much for a step on it to follow."""


def has_formula(model: Model) -> bool:
    """Whether a step from the full fit comes near a refit.

    It does not where rows are compared or the penalty is concave, nor where the curvature may sit in a few rows that
    change from one refit to the next, as under Huber's loss or a smoothed quantile.
    """
    sharp = isinstance(model.loss, Huber | Custom) and not model.loss.quadratic
    return model.loss.by_row and not sharp and not isinstance(model.penalty, FoldedConcave)


def left_out_predictors(task: Task, solved: Solved) -> tuple[Float[Array, "L n ..."], Bool[np.ndarray, "n"]]:
    """Each row's linear predictor without that row at the descending strengths, and the rows that need a refit.

    A predictor is NaN where it is not defined.
    """
    model, none = task.model, np.zeros(len(task.y), bool)
    if splits_by_target(model, solved.setup):
        etas = []
        for k, (sample, setup) in enumerate(each_target(task.sample, model)):
            trail = solved.trail._replace(points=jax.device_get(solved.trail.points)[..., k])
            etas.append(_elastic(dataclasses.replace(task, sample=sample), solved._replace(setup=setup, trail=trail)))
        return jnp.stack(etas, axis=-1), none
    if model.elastic and solved.setup.shell.start.ndim == 1:
        return _elastic(task, solved), none
    eta, doubtful = _stepped(_joint_step, task, solved)
    return eta, np.asarray(doubtful).any(axis=0)


def _elastic(task: Task, solved: Solved) -> Float[Array, "L n"]:
    sample, model = task.sample, task.model
    if not (model.ridge and model.loss.quadratic and not model.bounded and has_spectrum(sample.X)):
        return _stepped(_newton_step, task, solved)
    setup, spectrum = solved.setup, solved.spectrum
    if spectrum is None or outgrew_spectrum(model, solved.trail):
        setup = set_up(sample, model, False)
        spectrum = spectrum_of(sample, model, setup, True)
    require_memory(8 * 4 * len(sample.y) * len(spectrum.values), "leave_one_out under ridge", "Use rj.cross_validate")
    even = sample.weights is None or np.ptp(sample.weights[sample.weights > 0]) == 0
    eta, alone = _exact(sample, model, setup, spectrum, solved.lams, bool(even))
    return jnp.where(alone, _stepped(_newton_step, task, solved), eta) if np.asarray(alone).any() else eta


@functools.partial(compiled, static_argnames="even")
def _exact(
    sample: Sample, model: Model, setup: Setup, spectrum: Spectrum, lams: Float[Array, "L"], even: bool
) -> tuple[Float[Array, "L n"], Bool[Array, "n"]]:
    """Ridge's residual over 1 − leverage, and which rows alone determine an unpenalised coefficient.

    Both are written as their value for least squares plus lam times a sum. Where least squares interpolates a row
    the first terms are zero and lam cancels, so no digits are lost however small it is.
    """
    rows, spans = row_risk(sample, model, setup), spectrum.values > 0
    weights, values = rows.weights, jnp.where(spans, spectrum.values, 1)
    directions = spectrum.columns(rows.design).T
    parts = directions * ((weights * rows.y) @ directions / values)
    leverages = weights[:, None] * directions**2 / values
    residual, spare = rows.y - parts.sum(axis=1), 1 - leverages.sum(axis=1)
    interpolated = (spare < epsilon() ** 0.75) | (jnp.sum(spans) >= jnp.sum(weights > 0))

    def predict(lam: Array, part: Array, leverage: Array) -> Array:
        return rows.y - jnp.where(interpolated, part / leverage, (residual + lam * part) / (spare + lam * leverage))

    def by_row(lam: Scalar) -> Array:
        lam = lam * (1 - weights)
        shares = spectrum.charged / (values + lam[:, None])
        return predict(lam, jnp.sum(parts * shares, axis=1), jnp.sum(leverages * shares, axis=1))

    if even:
        lams = lams[:, None] * (1 - jnp.max(weights))
        shares = spectrum.charged / (values + lams)
        eta = predict(lams, shares @ parts.T, shares @ leverages.T)
    else:
        eta = lax.map(by_row, lams)
    return eta, leverages @ jnp.where(spectrum.charged, 0.0, 1.0) > 1 - epsilon() ** 0.5


def _stepped(step: Any, task: Task, solved: Solved) -> Any:
    points, weights = jax.device_get(solved.trail.points), row_weights(task)
    kept = (points != 0).reshape(*points.shape[:2], -1).any(axis=2).sum(axis=1).max()
    if not task.sample.X.factorised:
        require_memory(8 * 6 * kept * len(weights), f"leave_one_out with {kept} columns kept", "Use rj.cross_validate")
    problem, rows = solved.setup.problem(task.sample), row_risk(task.sample, task.model, solved.setup)
    share = 1 - float(np.sum((weights / weights.sum()) ** 2))  # what a typical refit has of the penalty
    return along_path(step, problem, rows, task.model, solved.lams, points, share)


def _joint_step(problem: Problem, rows: RowRisk | None, response: Response) -> tuple[Array, Bool[Array, "n"]]:
    """`_newton_step` for any convex penalty and any number of outputs, and which rows it cannot be trusted for."""
    eta, columns, inverse = response.eta, response.columns, response.inverse
    assert rows is not None and eta is not None and columns is not None
    (k, n), eye = columns.shape, jnp.eye(eta[0].size, dtype=eta.dtype)
    slope, curve = rows.slopes(eta)
    slope = slope.reshape(n, -1)
    units = jnp.tile(eye[:, None], (1, n, 1)).reshape(len(eye), *eta.shape)
    curvature = jax.vmap(curve, 0, -1)(units).reshape(n, *eye.shape)
    easing = -inverse @ (columns @ slope).ravel()
    variance = jnp.sum(inverse @ response.hessian * inverse, axis=1)
    by_output = inverse.reshape(-1, k, len(eye)).transpose(1, 0, 2)

    kinked, contrasts = "smooth" not in problem.abilities, rows.loss.contrasts

    def one(z: Array, slope: Array, curvature: Array, weight: Scalar) -> tuple[Array, Array]:
        move = jnp.tensordot(z, by_output, 1)
        reach = jnp.tensordot(z, move.reshape(k, *eye.shape), 1)
        spare = eye - reach @ curvature
        pushed = reach @ slope + weight * (z @ easing.reshape(k, -1))
        change = pushed / spare[0] if len(eye) == 1 else jnp.linalg.solve(spare, pushed)
        trusted = jnp.linalg.det(spare) > epsilon() ** 0.5
        if kinked:
            trusted &= jnp.sum(reach * curvature) < MOST_LEVERAGE * (len(eye) - contrasts)
        if response.coordinates is None:
            return change, ~trusted
        box = problem.regulariser
        x, lower, upper, penalised = (
            values[response.coordinates].ravel() for values in (response.x, box.lower, box.upper, box.penalised)
        )
        target = x + move @ (slope + curvature @ change) + weight * easing
        stops = (penalised & (target * x < 0) & kinked) | (target < lower) | (target > upper)
        return change, ~trusted | jnp.any(stops & (jnp.sum(move @ curvature * move, axis=1) > OWN_SHARE * variance))

    change, doubtful = in_batches(one, len(inverse) * len(eye), columns.T, slope, curvature, rows.weights)
    return eta + change.reshape(eta.shape), doubtful


def _newton_step(problem: Problem, rows: RowRisk | None, response: Response) -> Float[Array, "n"]:
    """One step on the support towards each refit (Rad and Maleki, 2020). Exact for a lasso that keeps its signs."""
    eta, columns = response.eta, response.columns
    assert rows is not None and eta is not None and columns is not None
    slope, curve = rows.slopes(eta)
    curvature = curve(jnp.ones_like(eta))
    moves = response.inverse @ columns
    reach = jnp.sum(moves * columns, axis=0)
    # At the minimiser the penalty's gradient is minus the loss's, and a refit is rid of the share wᵢ of it.
    easing = -(moves @ slope)
    drift = rows.weights * (easing @ columns)

    if isinstance(problem.regulariser, Elastic) and response.coordinates is not None:
        # A coefficient that rests on one row, as a rare level's does, would be thrown far past zero or a bound.
        # It is held there instead, and the step is taken on the rest of the support.
        spare = 1 - curvature * reach
        alone = (spare < epsilon() ** 0.5) & (response.trace < jnp.sum(rows.weights > 0) - 0.5)
        steps = moves * (slope + curvature * drift) / jnp.maximum(spare, epsilon() ** 0.5)
        steps += jnp.outer(easing, rows.weights)
        box = problem.regulariser.take(response.coordinates)
        j, change, held = _held(response, box, curvature * moves**2, steps, alone)
        held &= alone | (spare >= epsilon() ** 0.5)
        move, own = jnp.take_along_axis(moves, j[None], axis=0)[0], jnp.diag(response.inverse)[j]
        shift = jnp.where(held, change * move / own, 0)
        eta, slope = eta + shift, slope + curvature * shift
        reach -= jnp.where(held, move**2 / own, 0)
        drift -= jnp.where(held, rows.weights * easing[j] * move / own, 0)

    spare = 1 - curvature * reach
    return jnp.where(spare > epsilon() ** 0.5, eta + (reach * slope + drift) / spare, jnp.nan)


def _held(
    response: Response, box: Kinked, bearing: Float[Array, "k n"], steps: Float[Array, "k n"], alone: Bool[Array, "n"]
) -> tuple[Int[Array, "n"], Float[Array, "n"], Bool[Array, "n"]]:
    """For each row: the coefficient that its step takes to zero or a bound first, its change, and if there is one.

    `bearing` is each row's part in each coefficient's variance. Changes of the support that are spread over many rows
    are left alone, because the columns that would enter make up for those that would leave. A row `alone` has leverage
    1, so some coefficient has no data without it.
    """
    assert response.coordinates is not None
    x = response.x[response.coordinates]
    share = bearing / jnp.maximum(bearing.sum(axis=1, keepdims=True), jnp.finfo(x.dtype).tiny)
    share *= (response.coordinates > 0)[:, None]
    target = x + steps.T
    rest = box.clip(jnp.where((target * x < 0) & (response.lam * box.l1 > 0), 0, target))
    stops = (rest != target) & (jnp.where(alone, epsilon() ** 0.5, OWN_SHARE)[:, None] < share.T)
    first, stopped = jnp.argmin(jnp.where(stops, (rest - x) / steps.T, jnp.inf), axis=1), stops.any(axis=1)
    j = jnp.where(stopped, first, jnp.argmax(share, axis=0))
    rest = jnp.where(stopped, jnp.take_along_axis(rest, j[:, None], axis=1)[:, 0], box.clip(jnp.zeros_like(x))[j])
    return j, rest - x[j], stopped | alone
