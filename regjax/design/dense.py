"""Dense matrices, stored by row as users hold them or by column as solvers like them."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.base import Design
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
        return matmul(values.T, self.values).T

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return (self.values if index is None else self.values[:, index]).T

    def rows(self, index: Int[Array, "m"]) -> "Dense":
        return Dense(self.values[index])

    def moments(self, weights: Float[Array, "n"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        """Each column's mean and variance, under weights that sum to one."""
        mean = matmul(weights, self.values)
        return mean, jnp.sum(weights[:, None] * (self.values - mean) ** 2, axis=0)


class Block(Design):
    """X with its columns first, which makes both of its products read memory in order."""

    values: Float[Array, "p n"]

    @classmethod
    def of(cls, design: Design, index: Int[Array, "k"] | None = None) -> "Block":
        # The barrier stops XLA from folding the transpose back into each product.
        return cls(lax.optimization_barrier(design.columns(index)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return matmul(coef.T, self.values).T

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return matmul(self.values, values)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return self.values if index is None else self.values[index]

    def rows(self, index: Int[Array, "m"]) -> "Block":
        return Block(self.values[:, index])
