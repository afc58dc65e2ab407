"""What a fit would have predicted for a row had it never seen it, without fitting again.

With weights w that sum to one, a refit without row i averages over a total of 1 − wᵢ. So it minimises the full loss
less that row's, plus the penalty at the strength lam·(1 − wᵢ).
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from regjax.fitting.freedom import outgrew_spectrum
from regjax.fitting.leverage import Response, along_path, row_risk
from regjax.fitting.model import Model, Task
from regjax.fitting.route import spectrum_of
from regjax.fitting.run import Solved
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup, set_up
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import RowRisk, Scalar
from regjax.precision import compiled, epsilon
from regjax.solvers.spectral import Spectrum


def left_out_predictors(task: Task, solved: Solved) -> Float[Array, "L n"]:
    """Each row's linear predictor without that row, at the descending strengths. NaN where it is not defined."""
    sample, model = task.sample, task.model
    if not (model.ridge and model.loss.quadratic and not model.bounded):
        return _approximate(task, solved)
    setup, spectrum = solved.setup, solved.spectrum
    if spectrum is None or outgrew_spectrum(model, solved.trail):
        setup = set_up(sample, model, False)
        spectrum = spectrum_of(sample, model, setup, True)
    even = sample.weights is None or np.ptp(sample.weights[sample.weights > 0]) == 0
    eta, alone = _exact(sample, model, setup, spectrum, solved.lams, bool(even))
    return jnp.where(alone, _approximate(task, solved), eta) if np.asarray(alone).any() else eta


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
    directions = rows.design.times(spectrum.basis)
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


def _approximate(task: Task, solved: Solved) -> Float[Array, "L n"]:
    problem, rows = solved.setup.problem(task.sample), row_risk(task.sample, task.model, solved.setup)
    return along_path(_newton_step, problem, rows, task.model, solved.lams, solved.trail.points)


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

    penalty = problem.regulariser
    if isinstance(penalty, Elastic) and response.coordinates is not None:
        # A coefficient that rests mostly on one row, as a rare level's does, would be thrown far past zero or a bound.
        # It is held there instead, and the step is taken on the rest of the support.
        bearing = curvature * moves**2
        share = bearing / jnp.maximum(bearing.sum(axis=1, keepdims=True), jnp.finfo(eta.dtype).tiny)
        share *= response.coordinates[:, None] > 0
        j = jnp.argmax(share, axis=0)
        move, own = jnp.take_along_axis(moves, j[None], axis=0)[0], jnp.diag(response.inverse)[j]
        x, box = response.x[response.coordinates[j]], penalty.take(response.coordinates[j])
        spare = 1 - curvature * reach
        target = x + move * (slope + curvature * drift) / spare + rows.weights * easing[j]
        lost = spare < epsilon() ** 0.5
        rest = box.clip(jnp.where(lost | ((target * x < 0) & (response.lam * box.l1 > 0)), 0, target))
        held = (jnp.max(share, axis=0) > 0.6) & (lost | (rest != target))
        shift = jnp.where(held, (rest - x) * move / own, 0)
        eta, slope = eta + shift, slope + curvature * shift
        reach -= jnp.where(held, move**2 / own, 0)
        drift -= jnp.where(held, rows.weights * easing[j] * move / own, 0)

    spare = 1 - curvature * reach
    return jnp.where(spare > epsilon() ** 0.5, eta + (reach * slope + drift) / spare, jnp.nan)
