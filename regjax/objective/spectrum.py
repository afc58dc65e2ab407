"""The basis that diagonalises a quadratic penalty together with the null model's Hessian."""

from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from regjax.design import Design
from regjax.design.products import gram_in_chunks
from regjax.node import Node
from regjax.objective.lapack import eigh, inverse_factor
from regjax.objective.problem import Problem
from regjax.objective.risk import GramRisk, Point, Risk, RowRisk, Scalar
from regjax.precision import epsilon


class Spectrum(Node):
    """Directions in which the null model's Hessian is diag(values) and the ridge is ½Σθ² over those `charged`.

    A direction that the data do not span has a zero column and a zero value, so solutions have the least norm.
    """

    basis: Float[Array, "1+p r"]
    values: Float[Array, "r"]
    charged: Bool[Array, "r"]

    def shrinkage(self, lam: Scalar) -> Float[Array, "r"]:
        """The share of each direction's least-squares estimate that ridge keeps."""
        return self.values / jnp.where(self.values > 0, self.values + lam * self.charged, 1)

    def point(self, risk: Risk, theta: Float[Array, "r ..."]) -> Point:
        """The point with these coordinates."""
        return self.basis @ theta

    def slopes(self, risk: Risk, gradient: Point) -> Float[Array, "r ..."]:
        """The gradient in the coordinates."""
        return (gradient.T @ self.basis).T

    def solve(self, risk: Risk, gradient: Point, lam: Scalar) -> Point:
        """The gradient over the null model's Hessian plus the ridge, within the directions that the data span."""
        curvature = jnp.where(self.values > 0, self.values + lam * self.charged, 1)
        return self.point(risk, (self.slopes(risk, gradient).T / curvature).T)

    def columns(self, design: Design) -> Float[Array, "r n"]:
        """What each direction adds to the predictor."""
        return jax.vmap(design.times, 1)(self.basis)


class RowSpectrum(Spectrum):
    """The same for wide data, whose basis would be as large as X. So `basis` holds weights on the n rows of X.

    A direction is that sum of rows over the ridge's rates, less its `regression` on the unpenalised columns at `index`.
    Those columns' `own` directions come first.
    """

    inverse_rates: Float[Array, "1+p"]
    index: Int[Array, "f"]
    own: Float[Array, "f f"]
    regression: Float[Array, "f 1+p"]
    images: Float[Array, "r n"]

    def point(self, risk: Risk, theta: Float[Array, "r ..."]) -> Point:
        own, rest = jnp.split(theta, [len(self.index)])
        x = (cast(RowRisk, risk).design.transposed_times(self.basis @ rest).T * self.inverse_rates).T
        return x.at[self.index].add(self.own @ own - self.regression @ x)

    def slopes(self, risk: Risk, gradient: Point) -> Float[Array, "r ..."]:
        rest = cast(RowRisk, risk).design.times(self._over_rates(gradient))
        return jnp.concatenate([self.own.T @ gradient[self.index], (rest.T @ self.basis).T])

    def columns(self, design: Design) -> Float[Array, "r n"]:
        return self.images

    def _over_rates(self, gradient: Point) -> Point:
        return ((gradient.T - gradient[self.index].T @ self.regression) * self.inverse_rates).T


class RowFactor(RowSpectrum):
    """What stands in for that at one strength: `basis` diagonalises just the rows' kernel plus the strength."""

    def solve(self, risk: Risk, gradient: Point, lam: Scalar) -> Point:
        """By Woodbury's identity."""
        curvature = jnp.where(self.charged, -lam * (self.values + lam), jnp.where(self.values > 0, self.values, 1))
        ridged = self._over_rates(gradient) / lam
        x = ridged + self.point(risk, (self.slopes(risk, gradient).T / curvature).T)
        return x.at[self.index].add(-self.regression @ ridged)


def factorise(
    problem: Problem, metric: Float[Array, "1+p"], free: int, precise: bool, only: Scalar | None = None
) -> Spectrum:
    """The spectrum for the ridge ½Σ metric·x², which leaves at most `free` columns unpenalised.

    `precise` takes the singular values of ill-conditioned rows. That is slower than the eigenvalues of their smaller
    Gram matrix, but keeps twice the digits, which matters at lam = 0. A spectrum that is `only` for one strength may be
    no more than a basis in which the squared loss's closed form and degrees of freedom hold there. Its values
    are NaN where that would lose digits.
    """
    risk = problem.risk
    moves = (problem.regulariser.lower < problem.regulariser.upper).reshape(len(metric), -1).any(axis=1)
    root = jnp.where(moves & (metric > 0), lax.rsqrt(jnp.where(metric > 0, metric, 1)), 0)
    index = jnp.argsort(~(moves & (metric == 0)), stable=True)[:free]
    chosen = jnp.where(moves & (metric == 0), 1 / problem.gauge.size.reshape(len(metric), -1)[:, 0], 0)[index]

    if isinstance(risk, GramRisk):
        cross = risk.gram[index] * chosen[:, None]
    else:
        assert isinstance(risk, RowRisk)
        weights, unpenalised = risk.weights * problem.gauge.curvature, risk.design.columns(index) * chosen[:, None]
        cross = risk.design.transposed_times((unpenalised * weights).T).T

    # The unpenalised columns get directions of their own, and are regressed out of the rest.
    own_values, own = _positive_eigh(cross[:, index] * chosen)
    inverse = (own / jnp.where(own_values > 0, own_values, 1)) @ own.T
    regression = inverse @ cross

    def spectrum_parts(values: Float[Array, "m"]) -> tuple[Array, Array]:
        return jnp.concatenate([own_values, values]), jnp.arange(len(index) + len(values)) >= len(index)

    if isinstance(risk, GramRisk) or (len(root) <= len(weights) and not precise):
        gram = risk.gram if isinstance(risk, GramRisk) else risk.design.gram(weights)
        matrix = (gram - cross.T @ regression) * root * root[:, None]
        values, vectors = _positive_eigh(matrix) if only is None else _axes_at(matrix, only, jnp.diag(gram) * root**2)
    elif precise:
        residuals = risk.design.columns() - regression.T @ unpenalised
        rank = jnp.minimum(jnp.sum(root > 0), jnp.sum(weights > 0) - jnp.sum(own_values > 0))
        values, vectors = _precise_axes(residuals * jnp.sqrt(weights) * root[:, None], rank)
    else:

        def residuals_from(start: Array, size: int) -> Float[Array, "n size"]:
            some = start + jnp.arange(size)
            return risk.design.columns(some).T - unpenalised.T @ regression[:, some]

        kernel, scale = gram_in_chunks(residuals_from, len(weights), root**2), jnp.sqrt(weights)
        matrix = kernel * scale * scale[:, None]
        if only is None:
            values, vectors = _positive_eigh(matrix)
            vectors *= lax.rsqrt(jnp.where(values > 0, values, 1))
        else:  # Woodbury's identity divides by the strength, so that must stand well clear of rounding
            values, vectors = _axes_at(matrix, only, jnp.diag(matrix))
            values = jnp.where(only > epsilon() ** 0.5 * jnp.trace(matrix), values, jnp.nan)
        vectors *= scale[:, None]
        vectors -= (unpenalised * weights).T @ (inverse @ (unpenalised @ vectors))
        parts = vectors, *spectrum_parts(values), root**2, index, own * chosen[:, None], regression * chosen[:, None]
        if only is not None:
            return RowFactor(*parts, images=kernel[:0])
        return RowSpectrum(*parts, images=jnp.concatenate([own.T @ unpenalised, vectors.T @ kernel]))
    vectors *= root[:, None]
    vectors = jnp.pad(vectors, ((0, 0), (len(index), 0)))
    basis = vectors.at[index].add((jnp.pad(own, ((0, 0), (0, len(values)))) - regression @ vectors) * chosen[:, None])
    return Spectrum(basis, *spectrum_parts(values))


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
        values, vectors = _principal_axes(solve_triangular(factor, columns, lower=True))
    basis = solve_triangular(factor, vectors, lower=True, trans="T") * moves[:, None]

    def above_rounding(values: Float[Array, "r"], matrix: Float[Array, "k k"]) -> Bool[Array, "r"]:
        return values > 32 * epsilon() * (jnp.diag(matrix) @ basis**2)

    rates, spans = jnp.sum(basis * (ridge @ basis), axis=0), above_rounding(values, gram)
    charged = spans & above_rounding(rates, ridge) & (balance * rates > epsilon() ** 0.85)
    rates = jnp.where(charged, rates, 1)
    return Spectrum(basis * spans * lax.rsqrt(rates), values * spans / rates, charged)


def _weighted_columns(problem: Problem) -> Float[Array, "1+p n"]:
    """The columns whose Gram matrix is about the null model's Hessian."""
    assert isinstance(problem.risk, RowRisk)
    return problem.risk.design.columns() * jnp.sqrt(problem.risk.weights * problem.gauge.curvature)


def _positive_eigh(matrix: Float[Array, "k k"]) -> tuple[Float[Array, "k"], Float[Array, "k k"]]:
    values, vectors = eigh(matrix)
    real = values > 4 * epsilon() * len(values) ** 0.5 * values[-1]
    return jnp.where(real, values, 0), jnp.where(real, vectors, 0)


def _axes_at(
    matrix: Float[Array, "k k"], lam: Scalar, squares: Float[Array, "k"]
) -> tuple[Float[Array, "k"], Float[Array, "k k"]]:
    """Curvatures and unit vectors that diagonalise just matrix + lam·I, which a Cholesky factor gives.

    `squares` is the diagonal before anything cancelled in it, and a row with none is left out. If the sum is nearly
    singular beside those, the curvatures are NaN.
    """
    live = squares > 0
    inverse = inverse_factor(matrix + jnp.diag(jnp.where(live, lam, 1)))
    lengths, inflation = jnp.sum(inverse**2, axis=1), jnp.sum(inverse**2 * squares)
    values = jnp.maximum(1 / lengths - lam, epsilon() * lam) * live
    return jnp.where(inflation < epsilon() ** -0.5, values, jnp.nan), inverse.T * (live * lax.rsqrt(lengths))


def clearly() -> float:
    """The share of a Gram matrix's largest eigenvalue down to which the others keep digits enough for lam = 0."""
    return epsilon() ** 0.35


def _precise_axes(columns: Float[Array, "k n"], rank: Int[Array, ""]) -> tuple[Float[Array, "r"], Float[Array, "k r"]]:
    """`_principal_axes` where that leaves no doubt of the largest possible `rank`, and otherwise singular vectors."""
    values, vectors = _principal_axes(columns)
    clear = values > clearly() * values[-1]

    def from_svd() -> tuple[Array, Array]:
        vectors, singular, _ = jnp.linalg.svd(columns, full_matrices=False)
        real = singular > 8 * epsilon() * max(columns.shape) ** 0.5 * singular[0]
        return jnp.where(real, singular**2, 0), jnp.where(real, vectors, 0)

    return lax.cond(jnp.sum(clear) == rank, lambda: (values * clear, vectors * clear), from_svd)


def _principal_axes(columns: Float[Array, "k n"]) -> tuple[Float[Array, "r"], Float[Array, "k r"]]:
    """The eigenvalues and eigenvectors of columns·columnsᵀ."""
    if len(columns) <= columns.shape[1]:
        return _positive_eigh(columns @ columns.T)
    values, vectors = _positive_eigh(columns.T @ columns)
    return values, columns @ (vectors * lax.rsqrt(jnp.where(values > 0, values, 1)))
