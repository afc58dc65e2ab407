"""A quadratic penalty in the basis that diagonalises it, where one factorisation serves every strength."""

import dataclasses
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from regjax.design import Block
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import GramRisk, Point, RowRisk, Scalar
from regjax.penalties.factors import by_column
from regjax.precision import epsilon
from regjax.solvers.base import Solver
from regjax.solvers.walk import Limits, Trail, walk


class Spectrum(NamedTuple):
    """Directions in which the null model's Hessian is diag(values) and the ridge is ½Σθ² over those `charged`.

    A direction that the data do not span has a zero column and a zero value, so solutions have the least norm.
    """

    basis: Float[Array, "1+p r"]
    values: Float[Array, "r"]
    charged: Bool[Array, "r"]

    def shrinkage(self, lam: Scalar) -> Float[Array, "r"]:
        """The share of each direction's least-squares estimate that ridge keeps."""
        return self.values / jnp.where(self.values > 0, self.values + lam * self.charged, 1)


def factorise(problem: Problem, metric: Float[Array, "1+p"], free: int, precise: bool) -> Spectrum:
    """The spectrum for the ridge ½Σ metric·x², which leaves at most `free` columns unpenalised.

    `precise` takes the singular values of the rows. That is slower than the eigenvalues of their smaller Gram matrix,
    but keeps twice the digits, which matters at lam = 0.
    """
    risk = problem.risk
    moves = (problem.regulariser.lower < problem.regulariser.upper).reshape(len(metric), -1).any(axis=1)
    root = jnp.where(moves & (metric > 0), jax.lax.rsqrt(jnp.where(metric > 0, metric, 1)), 0)
    index = jnp.argsort(~(moves & (metric == 0)), stable=True)[:free]
    chosen = jnp.where(moves & (metric == 0), 1 / problem.gauge.size.reshape(len(metric), -1)[:, 0], 0)[index]

    if isinstance(risk, GramRisk):
        cross = risk.gram[index] * chosen[:, None]
    else:
        columns = _weighted_columns(problem)
        unpenalised = columns[index] * chosen[:, None]
        cross = unpenalised @ columns.T

    # The unpenalised columns get directions of their own, and are regressed out of the rest.
    own_values, own = _positive_eigh(cross[:, index] * chosen)
    regression = (own / jnp.where(own_values > 0, own_values, 1)) @ (own.T @ cross)
    if isinstance(risk, GramRisk):
        values, vectors = _positive_eigh((risk.gram - cross.T @ regression) * root * root[:, None])
    else:
        values, vectors = _principal_axes((columns - regression.T @ unpenalised) * root[:, None], precise)
    vectors *= root[:, None]
    vectors = jnp.pad(vectors, ((0, 0), (len(index), 0)))
    basis = vectors.at[index].add((jnp.pad(own, ((0, 0), (0, len(values)))) - regression @ vectors) * chosen[:, None])
    return Spectrum(basis, jnp.concatenate([own_values, values]), jnp.arange(basis.shape[1]) >= len(index))


def factorise_smooth(problem: Problem) -> Spectrum:
    """The spectrum for a smooth penalty's Hessian at the start, which for a quadratic one is the penalty itself.

    The two Hessians are diagonalised together, in the metric of their sum, since either may be singular.
    """
    risk, penalty, start = problem.risk, problem.regulariser, problem.start
    size = problem.gauge.size.reshape(len(start), -1)[:, 0]
    moves = (penalty.lower < penalty.upper).reshape(len(start), -1).any(axis=1)

    def pull(first: Float[Array, "1+p"]) -> Float[Array, "1+p"]:  # of the first output
        x = start.reshape(len(start), -1).at[:, 0].add(first * moves).reshape(start.shape)
        return penalty.pull(x, jnp.ones((), x.dtype)).reshape(len(x), -1)[:, 0] * moves

    ridge = jax.jacfwd(pull)(jnp.zeros_like(size))
    columns = None if isinstance(risk, GramRisk) else _weighted_columns(problem)
    gram = cast(GramRisk, risk).gram if columns is None else columns @ columns.T
    balance = jnp.trace(gram) / jnp.where(jnp.trace(ridge) > 0, jnp.trace(ridge), 1)
    both = gram + balance * ridge
    factor = jnp.linalg.cholesky(both + jnp.diag(jnp.where(moves, epsilon() ** 0.85 * jnp.diag(both), 1)))
    if columns is None:
        values, vectors = _positive_eigh(
            solve_triangular(factor, solve_triangular(factor, gram, lower=True).T, lower=True)
        )
    else:
        values, vectors = _principal_axes(solve_triangular(factor, columns, lower=True), False)
    basis = solve_triangular(factor, vectors, lower=True, trans="T") * moves[:, None]

    def above_rounding(values: Float[Array, "r"], matrix: Float[Array, "k k"]) -> Bool[Array, "r"]:
        return values > 32 * epsilon() * (jnp.diag(matrix) @ basis**2)

    rates, spans = jnp.sum(basis * (ridge @ basis), axis=0), above_rounding(values, gram)
    charged = spans & above_rounding(rates, ridge) & (balance * rates > epsilon() ** 0.85)
    rates = jnp.where(charged, rates, 1)
    return Spectrum(basis * spans * jax.lax.rsqrt(rates), values * spans / rates, charged)


def _weighted_columns(problem: Problem) -> Float[Array, "1+p n"]:
    """The columns whose Gram matrix is about the null model's Hessian."""
    assert isinstance(problem.risk, RowRisk)
    return problem.risk.design.columns() * jnp.sqrt(problem.risk.weights * problem.gauge.curvature)


def _positive_eigh(matrix: Float[Array, "k k"]) -> tuple[Float[Array, "k"], Float[Array, "k k"]]:
    values, vectors = jnp.linalg.eigh(matrix)
    real = values > 4 * epsilon() * len(values) ** 0.5 * values[-1]
    return jnp.where(real, values, 0), jnp.where(real, vectors, 0)


def _principal_axes(columns: Float[Array, "k n"], precise: bool) -> tuple[Float[Array, "r"], Float[Array, "k r"]]:
    """The eigenvalues and eigenvectors of columns·columnsᵀ."""
    if precise:
        vectors, singular, _ = jnp.linalg.svd(columns, full_matrices=False)
        real = singular > 8 * epsilon() * max(columns.shape) ** 0.5 * singular[0]
        return jnp.where(real, singular**2, 0), jnp.where(real, vectors, 0)
    if len(columns) <= columns.shape[1]:
        return _positive_eigh(columns @ columns.T)
    values, vectors = _positive_eigh(columns.T @ columns)
    return values, columns @ (vectors * jax.lax.rsqrt(jnp.where(values > 0, values, 1)))


def spectral_walk(
    problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail, limits: Limits, spectrum: Spectrum
) -> Trail:
    """Ridge at every strength. The trail that it returns has reached the first strength that is not optimal."""
    risk = problem.risk
    if isinstance(risk, RowRisk) and not risk.loss.quadratic:
        reduced = _in_basis(problem, risk, spectrum)
        # A threshold for each direction is not one for each column, hence the margin.
        stricter = Limits(0.01 * limits.tol, limits.max_steps, len(lams))
        found = walk(reduced, solver, lams, Trail.begin(reduced.start, len(lams)), stricter)[0]
        points, steps = jnp.moveaxis(jnp.tensordot(found.points, spectrum.basis, (1, 1)), -1, 1), found.steps
    else:
        points, steps = jax.vmap(lambda lam: _closed_form(problem, spectrum, lam))(lams), trail.steps + 1
    optimal = jax.vmap(lambda x, lam: problem.at(lam).optimal(x, limits.tol))(points, lams)
    reached = jnp.min(jnp.where(optimal, len(lams), jnp.arange(len(lams)))).astype(jnp.int32)
    x = points.at[reached].get(mode="clip")
    return Trail(
        points, optimal, steps, reached, jnp.where(jnp.all(jnp.isfinite(x)), x, trail.x), trail.stalled, trail.pressure
    )


def _closed_form(problem: Problem, spectrum: Spectrum, lam: Scalar) -> Point:
    curvature = jnp.where(spectrum.values > 0, spectrum.values + lam * spectrum.charged, 1)
    x = jnp.zeros_like(problem.start)
    for _ in range(2):  # the second round removes the factorisation's rounding
        x -= spectrum.basis @ (problem.at(lam).smooth_value_and_grad(x)[1].T @ spectrum.basis / curvature).T
    return x


def _in_basis(problem: Problem, risk: RowRisk, spectrum: Spectrum) -> Problem:
    """The problem over the spectrum's directions, of which there are at most about as many as rows."""
    spans, columns = spectrum.values > 0, spectrum.basis.T @ risk.design.columns()
    values = jnp.where(spans, spectrum.values, problem.gauge.curvature)
    start = columns @ (risk.weights * problem.gauge.curvature * risk.design.times(problem.start).T).T

    def spread(values: Array) -> Point:
        return jnp.broadcast_to(by_column(values, start), start.shape).astype(start.dtype)

    reach = spread(jnp.where(spans, jnp.inf, 0))
    return dataclasses.replace(
        problem,
        risk=dataclasses.replace(risk, design=Block(columns)),
        regulariser=Elastic(-reach, reach, jnp.zeros_like(start), spread(spectrum.charged)),
        start=start * spread(~spectrum.charged / values),
        gauge=dataclasses.replace(problem.gauge, size=spread(jnp.sqrt(values / problem.gauge.curvature))),
    )
