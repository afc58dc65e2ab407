"""From a sample and a model to a problem: standardising, the null model and the gauge."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, ScalarLike

from regjax.design import Standardised
from regjax.fitting.model import Model
from regjax.fitting.sample import Sample
from regjax.node import Node
from regjax.objective.gauge import Gauge
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, Folded, General, Regulariser, Smooth
from regjax.objective.risk import GramRisk, Point, Risk, RowRisk, Scalar
from regjax.objective.units import Units
from regjax.penalties import ElasticNet
from regjax.penalties.factors import Factored, by_column
from regjax.penalties.folded import FoldedConcave
from regjax.precision import compiled, epsilon, matmul


class Setup(Node):
    """A problem with X left out, because an array that a compiled function returns is a copy."""

    shell: Problem
    null_value: Scalar
    null_gradient: Point
    total_weight: Scalar

    def problem(self, sample: Sample | None, lam: ScalarLike = 0.0) -> Problem:
        problem = self.shell.at(lam)
        if isinstance(problem.risk, GramRisk):
            return problem
        assert sample is not None
        return eqx.tree_at(lambda p: p.risk.design.base, problem, sample.X, is_leaf=lambda node: node is None)

    def under(self, regulariser: Regulariser) -> "Setup":
        """The set-up with other rates or bounds, and no new pass over the rows."""
        return dataclasses.replace(self, shell=dataclasses.replace(self.shell, regulariser=regulariser))


@functools.partial(compiled, static_argnames="gram")
def set_up(sample: Sample, model: Model, gram: bool, products: Float[Array, "2+p 2+p"] | None = None) -> Setup:
    """The problem in working units. With `gram` it is built from the sample's cross products, which may be given."""
    if gram and products is None and sample.y.ndim == 1:
        products = sample.X.cross_products(sample.y, sample.row_weights) if sample.products is None else sample.products
    if products is None:
        total = jnp.sum(sample.row_weights)
        weights = sample.row_weights / total
        mean, variance = sample.X.moments(weights)
    else:
        total = products[0, 0]
        products = products / total
        mean = products[0, 1:-1]
        variance = jnp.diag(products)[1:-1] - mean**2
    scale, constant = column_scales(model, mean, variance)
    variance = jnp.where(constant, 0, variance)
    centre = mean if model.intercept else -sample.origin
    square = jnp.concatenate(
        [
            jnp.full(1, model.intercept and not model.loss.shift_invariant, mean.dtype),
            (variance + (mean - centre) ** 2) / scale**2,
        ]
    )
    live = square > 0
    multiplier = jnp.where(live, jnp.pad(1 / scale, (1, 0), constant_values=1), 0)

    shape = (len(live), *model.loss.outputs(sample.y))
    regulariser = _regulariser(model, shape, scale, live, ~(constant & model.standardize))
    zero = regulariser.clip(jnp.zeros(shape, mean.dtype))
    multiplier = jnp.where(
        ((regulariser.lower == 0) & (regulariser.upper == 0)).reshape(len(live), -1)[:, 0], 0, multiplier
    )
    size = jnp.broadcast_to(by_column(jnp.sqrt(jnp.where(live, lax.stop_gradient(square), 1)), zero), shape)

    risk: Risk
    if products is None:
        loss, design = model.loss.prepared(sample.y, weights), Standardised(sample.X, centre, multiplier)
        risk = RowRisk(design, loss, sample.y, weights, sample.offset)
        start, null_value, gradient, gauge = _null_from_rows(*lax.stop_gradient((risk, zero, size)), model)
        risk = RowRisk(Standardised(None, centre, multiplier), loss, sample.y, weights, sample.offset)  # type: ignore[arg-type]
        if gram:  # several targets, which share one Gram matrix
            weighted = weights[:, None] * sample.y
            risk = GramRisk(design.gram(weights), design.transposed_times(weighted), jnp.sum(weighted * sample.y) / 2)
    else:
        risk = _gram_risk(products, centre, multiplier)
        start, null_value, gradient, gauge = _null_from_gram(*lax.stop_gradient((risk, zero, size)), len(sample.y))
    # Under a trace nothing has been checked, so bad input makes the start NaN, which no solver calls converged.
    valid = jnp.all(sample.row_weights >= 0) & jnp.all(model.loss.accepts(sample.y)) & regulariser.valid
    start = jnp.where(valid & jnp.isfinite(gauge.slope), start, jnp.nan)
    units = Units(sample.origin, centre, scale, jnp.asarray(sample.level, mean.dtype))
    shell = Problem(risk, regulariser, jnp.zeros((), mean.dtype), start, gauge, units, model.abilities)
    return Setup(shell, null_value, gradient, total)


def column_scales(model: Model, mean: Float[Array, "p"], variance: Float[Array, "p"]) -> tuple[Array, Array]:
    """What each column is divided by, and whether it is constant, from the moments of X − origin."""
    # The origin is typical of X, so a mean this far from it, for so little spread, is a constant plus rounding.
    constant = variance <= epsilon() ** 0.75 * mean**2
    return jnp.where(model.standardize & ~constant, jnp.sqrt(jnp.where(constant, 1, variance)), 1), constant


def _regulariser(model: Model, shape: tuple[int, ...], scale: Array, live: Array, charged: Array) -> Regulariser:
    coef = jnp.zeros((shape[0] - 1, *shape[1:]), scale.dtype)

    def with_intercept(values: Array, first: float) -> Point:
        return jnp.concatenate([jnp.full((1, *shape[1:]), first, values.dtype), jnp.broadcast_to(values, coef.shape)])

    def working(bound: Array | None, default: float) -> Point:
        bound = jnp.full_like(scale, default) if bound is None else bound
        finite = jnp.isfinite(bound)  # ∞·scale would put NaN into the derivative
        return with_intercept(by_column(jnp.where(finite, jnp.where(finite, bound, 0) * scale, bound), coef), default)

    lower, upper, charged = working(model.lower, -jnp.inf), working(model.upper, jnp.inf), by_column(charged, coef)
    moves = by_column(live, lower)
    penalty, factors = model.penalty, jnp.ones_like(coef)
    if isinstance(penalty, Factored):
        factors, excluded = penalty.finite_factors(coef)
        moves &= ~with_intercept(excluded, False)
    rest = jnp.where(lower > 0, lower, jnp.where(upper < 0, upper, 0))
    lower, upper = jnp.where(moves, lower, rest), jnp.where(moves, upper, rest)
    rates, none = with_intercept(factors * charged, 0), jnp.zeros_like(lower)
    if isinstance(penalty, ElasticNet):
        plain = not (penalty.has_l2 or model.bounded)
        return Elastic(lower, upper, penalty.l1_ratio * rates, (1 - penalty.l1_ratio) * rates, plain)
    if isinstance(penalty, FoldedConcave):
        return Folded(lower, upper, rates, none, penalty)
    return (Smooth.of if penalty.smooth else General)(lower, upper, penalty, rates > 0)


def _gram_risk(products: Float[Array, "2+p 2+p"], centre: Float[Array, "p"], multiplier: Array) -> GramRisk:
    shift = jnp.pad(centre, 1)
    cross = products[0] - shift / 2
    centred = products - (jnp.outer(shift, cross) + jnp.outer(cross, shift))
    gram = centred[:-1, :-1] * jnp.outer(multiplier, multiplier)
    return GramRisk(gram, centred[-1, :-1] * multiplier, centred[-1, -1] / 2)


def _null_from_gram(risk: GramRisk, zero: Point, size: Point, n: int) -> tuple[Point, Scalar, Point, Gauge]:
    start = zero.at[0].set(risk.linear[0] - risk.gram[0] @ zero)
    value, gradient = risk.value_and_grad(start)
    return start, value, gradient, _gauge(size, gradient, jnp.ones((), zero.dtype), jnp.sqrt(2 * risk.constant), 0, n)


def _null_from_rows(risk: RowRisk, zero: Point, size: Point, model: Model) -> tuple[Point, Scalar, Point, Gauge]:
    eta = jnp.zeros((len(risk.y), *zero.shape[1:]), zero.dtype) if risk.offset is None else risk.offset
    if model.bounded:
        eta = risk.predictor(zero)
    reach = jnp.sqrt(jnp.sum(risk.weights * (eta**2).T))
    if not model.intercept or risk.loss.shift_invariant:
        intercept = jnp.zeros_like(zero[0])
    elif risk.loss.divergence and risk.offset is None and not model.bounded:  # its slope is linear in the target
        mean = RowRisk(risk.design, risk.loss, matmul(risk.weights, risk.y)[None], jnp.ones(1, eta.dtype), None)
        intercept = fit_intercept(mean, eta[:1])
    else:
        intercept = fit_intercept(risk, eta)
    eta = eta + intercept[None]
    slope, curve = risk.slopes(eta)
    # Alternating signs probe the Hessian's diagonal where a loss that couples rows or outputs is flat along ones.
    probe = 1 - 2 * (jnp.indices(eta.shape).sum(axis=0) % 2).astype(eta.dtype)
    curvature = jnp.sum(curve(probe) * probe) / eta[0].size
    residual = jnp.sqrt(jnp.sum(slope.T**2 / jnp.where(risk.weights > 0, risk.weights, 1)))
    # With straight tails, no row may happen to be where the loss bends. Its slopes and its value still show the bend.
    value = risk.total(eta)
    secant = jnp.minimum(jnp.where(value > 0, residual**2 / (2 * value * eta[0].size), 0), 1)
    curvature = jnp.where(curvature > 1e-6 * secant, curvature, jnp.where(secant > 0, secant, 1))
    reach += 0 if risk.loss.quadratic else 1
    gradient = risk.design.transposed_times(slope)
    return zero.at[0].set(intercept), value, gradient, _gauge(size, gradient, curvature, residual, reach, len(eta))


def _gauge(size: Point, gradient: Point, curvature: Scalar, residual: Scalar, reach: ScalarLike, n: int) -> Gauge:
    summing = 4 + (n**0.5 / 4 if epsilon() < 1e-10 else 0)  # float32 has no digits to spare for a bad case
    return Gauge(size, jnp.max(jnp.abs(gradient) / size), curvature, summing * residual + 4 * curvature * reach)


def fit_intercept(risk: RowRisk, eta: Float[Array, "n ..."]) -> Float[Array, "..."]:
    """The best constant to add to eta: Newton's method, within a radius that doubles while the loss keeps falling."""

    def total(intercept: Array) -> Scalar:
        return risk.total(eta + intercept.reshape(eta.shape[1:])[None])

    def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        intercept, radius, _, count = state
        (value, slope), curvature = jax.value_and_grad(total)(intercept), jax.hessian(total)(intercept)
        if len(intercept) == 1:
            step = -slope / jnp.maximum(curvature[0], jnp.finfo(eta.dtype).tiny ** 0.5)
        else:
            step = -jnp.linalg.pinv(curvature, rtol=epsilon() ** 0.5, hermitian=True) @ slope
        length = jnp.max(jnp.abs(step))
        step *= jnp.minimum(1, radius / length) if not risk.loss.quadratic else 1
        step = jnp.where(length > 0, step, 0)
        better = total(intercept + step) <= value + epsilon() ** 0.75 * (jnp.abs(value) + jnp.trace(curvature))
        done = ~(length > epsilon() ** 0.6) | risk.loss.quadratic | (radius < epsilon())
        radius = jnp.where(better, 2 * radius, jnp.minimum(radius, length) / 4)
        return jnp.where(better, intercept + step, intercept), radius, done, count + 1

    first = -jnp.tensordot(risk.weights, eta, 1).ravel()
    start: tuple[Array, ...] = (first, jnp.ones((), eta.dtype), jnp.zeros((), bool), jnp.zeros((), jnp.int32))
    return lax.while_loop(lambda s: ~s[2] & (s[3] < 200), improve, start)[0].reshape(eta.shape[1:])
