"""The inverse of the objective's Hessian, held without a p×p array when the penalty is a ridge."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from regjax.fitting.model import Model
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.lapack import inverse_factor
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import GramRisk, Point, Risk, RowRisk, Scalar
from regjax.objective.spectrum import Spectrum, factorise
from regjax.penalties import ElasticNet
from regjax.precision import compiled


class Covariance(eqx.Module):
    """The covariance of basis·(√variances·z) + T·(prior·z′), in working units, for standard normal z and z′.

    The first term spans what the data can see. The second is the prior in every other direction: z′ loses its part
    along `axes`, and T = I − own·pull lets the unpenalised columns, which are `own`, make up for the move.
    """

    basis: Float[Array, "1+p r"]
    variances: Float[Array, "r"]
    prior: Float[Array, "1+p"]
    axes: Float[Array, "1+p r"]
    own: Float[Array, "1+p f"]
    pull: Float[Array, "f 1+p"]

    def root(self, rows: Float[Array, "m 1+p"]) -> Float[Array, "m r+1+p"]:
        """A matrix whose product with its transpose is the covariance of rows·x."""
        unseen = (rows - rows @ self.own @ self.pull) * self.prior
        return jnp.hstack([rows @ self.basis * jnp.sqrt(self.variances), unseen - unseen @ self.axes @ self.axes.T])

    def diagonal(self) -> Float[Array, "1+p"]:
        pull = self.pull * self.prior
        pull -= pull @ self.axes @ self.axes.T
        penalised = self.prior**2 * jnp.maximum(1 - jnp.sum(self.axes**2, axis=1), 0)
        return self.basis**2 @ self.variances + penalised + jnp.sum(self.own @ (pull @ pull.T) * self.own, axis=1)

    def draw(self, key: Array, count: int) -> Float[Array, "count 1+p"]:
        noise = jax.random.normal(key, (count, sum(self.basis.shape)), self.basis.dtype)
        seen, unseen = jnp.split(noise, [len(self.variances)], axis=1)
        unseen = (unseen - unseen @ self.axes @ self.axes.T) * self.prior
        return seen * jnp.sqrt(self.variances) @ self.basis.T + unseen - unseen @ self.pull.T @ self.own.T


def is_spectral(model: Model) -> bool:
    return model.ridge and model.loss.by_row


@functools.partial(compiled, static_argnames="precise")
def spectrum_at(sample: Sample, model: Model, setup: Setup, x: Point, precise: bool) -> Spectrum:
    """The ridge's spectrum under the loss's curvature at x."""
    problem = setup.problem(sample)
    risk = problem.risk
    assert isinstance(risk, RowRisk) and isinstance(problem.regulariser, Elastic)
    curvature = risk.slopes(risk.predictor(x))[1](jnp.ones_like(risk.weights))
    local: Risk = dataclasses.replace(risk, weights=curvature / problem.gauge.curvature)
    if not risk.design.factorised:
        local = GramRisk(risk.design.gram(curvature), 0 * x, 0 * problem.lam)
    return factorise(dataclasses.replace(problem, risk=local), problem.regulariser.l2, model.free, precise)


@compiled
def ridge_covariance(
    sample: Sample, model: Model, setup: Setup, spectrum: Spectrum, x: Point, lam: Scalar
) -> tuple[Covariance, Bool[Array, ""]]:
    """The inverse Hessian under a ridge, from the spectrum at x, and whether it exists."""
    problem, values, charged = setup.problem(sample), spectrum.values, spectrum.charged
    basis = spectrum.point(problem.risk, jnp.eye(len(values), dtype=x.dtype))
    box, free, spans = problem.regulariser, min(model.free, len(x)), values > 0
    assert isinstance(box, Elastic) and isinstance(model.penalty, ElasticNet)
    # A constant column never moves in a fit, but its coefficient is as uncertain as its prior.
    shrunk = (box.l2 > 0) & ~jnp.pad(model.penalty.rates(x[1:])[2], (1, 0))
    unseen = jnp.sum(spans & charged) < jnp.sum(shrunk)
    prior = jnp.where(shrunk & unseen, lax.rsqrt(lam * box.l2), 0)
    own = basis[:, :free]
    pull = jax.vmap(problem.risk.hessian_product(x))(own.T) / jnp.where(spans, values, 1)[:free, None]
    variances = jnp.where(spans, 1 / (values + lam * charged), 0)
    exists = (jnp.sum(spans & ~charged) == jnp.sum(flat(setup))) & jnp.all(jnp.isfinite(prior))
    return Covariance(basis, variances, prior, basis * charged * jnp.sqrt(box.l2)[:, None], own, pull), exists


@compiled
def dense_covariance(sample: Sample, setup: Setup, x: Point, lam: Scalar) -> tuple[Covariance, Bool[Array, ""]]:
    """The inverse Hessian under any smooth penalty, and whether it exists."""
    problem = setup.problem(sample)
    moves, eye = problem.regulariser.lower < problem.regulariser.upper, jnp.eye(len(x), dtype=x.dtype)
    hessian = problem.risk.hessian(x) + jax.hessian(problem.regulariser.smooth)(x, lam)
    basis, none = (inverse_factor(jnp.where(moves & moves[:, None], hessian, eye)) * moves).T, eye[:, :0]
    return Covariance(basis, jnp.ones_like(x), jnp.zeros_like(x), none, none, none.T), jnp.all(jnp.isfinite(basis))


def flat(setup: Setup) -> Bool[Array, "1+p"]:
    """The parameters with a flat prior: the intercept, and the columns that the penalty leaves alone."""
    box = setup.shell.regulariser
    return (box.lower < box.upper) & ~box.penalised


@compiled
def unpriced_directions(setup: Setup, x: Point) -> Array:
    """How many directions have a flat prior under a smooth penalty, such as the null space of Tikhonov's matrix."""
    box = setup.shell.regulariser
    moves = box.lower < box.upper
    bend = jax.hessian(box.smooth)(x, jnp.ones((), x.dtype)) * jnp.outer(moves, moves)
    return jnp.sum(moves) - jnp.linalg.matrix_rank(bend, hermitian=True)
