"""What counts as a small gradient, so that no stopping rule depends on the data's units."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Int, ScalarLike

from regjax.node import Node
from regjax.objective.regulariser import Regulariser
from regjax.objective.risk import Point, Scalar
from regjax.precision import epsilon


class Gauge(Node):
    """The sizes of things at the model with only an intercept."""

    size: Point
    """The root mean square of each working column."""
    slope: Scalar
    """The largest entry of the gradient, per unit of its column's size."""
    curvature: Scalar
    """The loss's mean second derivative."""
    noise: Scalar
    """The size of the terms that cancel in a gradient, apart from the coefficients' own."""
    grain: float = dataclasses.field(default=0.0, metadata={"static": True})
    """The share of lam under which a violation may be the rounding of a narrower dtype."""

    @property
    def diagonal(self) -> Point:
        """About the diagonal of the risk's Hessian."""
        return self.curvature * self.size**2

    def floor(self, x: Point, size: Point | None = None) -> Point:
        """The rounding error of the gradient at x, for each column or for others of this `size`."""
        size = self.size if size is None else size
        return epsilon() * size * (4 * self.curvature * jnp.sum(jnp.abs(x) * self.size) + self.noise)

    def threshold(
        self,
        regulariser: Regulariser,
        x: Point,
        gradient: Point,
        lam: Scalar,
        tol: ScalarLike,
        size: Point | None = None,
    ) -> Point:
        """The largest violation of each optimality condition that still counts as converged.

        It is `tol` times lam, or times the gradient if that is smaller, as it can be under a ridge. At lam = 0 it is
        `tol` times the null model's gradient. A column in small units gets a threshold in those units.
        """
        size = self.size if size is None else size
        level = jnp.minimum(lam, jnp.max(jnp.where(regulariser.penalised, jnp.abs(gradient), 0)))
        level = jnp.minimum(jnp.where(level > 0, level, jnp.inf), self.slope * size)
        floor = self.floor(x, size) + regulariser.rounding(x, lam)
        threshold = jnp.maximum(jnp.maximum(tol * level, floor), jnp.finfo(x.dtype).tiny)
        return jnp.where(threshold < jnp.inf, threshold, jnp.nan)  # a point that has overflowed passes nothing

    def excess(self, regulariser: Regulariser, x: Point, gradient: Point, lam: Scalar, tol: ScalarLike) -> Point:
        """Each violation as a multiple of its threshold."""
        return regulariser.violation(x, gradient, lam, self.diagonal) / self.threshold(
            regulariser, x, gradient, lam, tol
        )

    def take(self, index: Int[Array, "k"]) -> "Gauge":
        return dataclasses.replace(self, size=self.size[index])
