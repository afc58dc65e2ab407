"""A dense matrix, stored by row as users hold it."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from regjax.design.base import Design
from regjax.design.products import gram_in_chunks, thin_product
from regjax.precision import matmul


class Dense(Design):
    """X with its rows first."""

    values: Float[Array, "n p"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return matmul(self.values, coef)

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return thin_product(values, self.values)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return (self.values if index is None else self.values[:, index]).T

    def rows(self, index: Int[Array, "m"]) -> "Dense":
        return Dense(self.values[index])

    def part(self, rows: Int[Array, "m"], columns: Int[Array, "k"]) -> "Dense":
        """The matrix of some rows and columns."""
        return Dense(self.values[rows[:, None], columns])

    def moments(self, weights: Float[Array, "n"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        mean = matmul(weights, self.values)
        return mean, jnp.sum(weights[:, None] * (self.values - mean) ** 2, axis=0)

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        if index is not None:
            return super().gram(weights, index)
        return gram_in_chunks(lambda start, size: self.rows(start + jnp.arange(size)).columns(), self.shape[1], weights)
