"""A centred and scaled view of X, with the intercept's column in front."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from regjax.design.base import Design
from regjax.precision import matmul


class Standardised(Design):
    """The matrix [1, X − centre]·diag(multiplier). It is never formed, so all folds share one X."""

    base: Design
    centre: Float[Array, "p"]
    multiplier: Float[Array, "1+p"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape[0], self.base.shape[1] + 1

    def times(self, coef: Float[Array, "1+p ..."]) -> Float[Array, "n ..."]:
        coef = (coef.T * self.multiplier).T
        return self.base.times(coef[1:]) + (coef[0] - matmul(coef[1:].T, self.centre))[None]

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "1+p ..."]:
        total = jnp.sum(values, axis=0)
        centred = self.base.transposed_times(values) - jnp.tensordot(self.centre, total, 0)
        return (jnp.concatenate([total[None], centred]).T * self.multiplier).T

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        if index is None:
            centred = self.base.columns() - self.centre[:, None]
            return jnp.pad(centred, ((1, 0), (0, 0)), constant_values=1) * self.multiplier[:, None]
        centred = self.base.columns(index - 1) - self.centre[index - 1, None]
        return jnp.where(index[:, None] == 0, 1, centred) * self.multiplier[index, None]

    def rows(self, index: Int[Array, "m"]) -> "Standardised":
        return Standardised(self.base.rows(index), self.centre, self.multiplier)

    @property
    def entries(self) -> int:
        return self.base.entries

    @property
    def sparse(self) -> bool:
        return self.base.sparse

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        if index is not None:
            return self.take(index).gram(weights)
        # The intercept's column is an empty one, less a centre of −1.
        gram, sums = jnp.pad(self.base.gram(weights), (1, 0)), jnp.pad(self.base.transposed_times(weights), (1, 0))
        centre = jnp.pad(self.centre, (1, 0), constant_values=-1)
        cross = sums - jnp.sum(weights) * centre / 2
        return (gram - (jnp.outer(centre, cross) + jnp.outer(cross, centre))) * jnp.outer(
            self.multiplier, self.multiplier
        )
