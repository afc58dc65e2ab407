"""A centred and scaled view of X, with the intercept's column in front."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from regjax.design.base import Design, View
from regjax.precision import matmul


class Standardised(View):
    """The matrix [1, X − centre]·diag(multiplier). It is never formed, so all folds share one X."""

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
    def copied(self) -> bool:
        return self.base.copied

    @property
    def factorised(self) -> bool:
        return self.base.factorised

    def take(self, index: Int[Array, "k"] | None = None) -> Design:
        if index is None or not self.sparse or len(index) * self.shape[0] <= self.entries:
            return super().take(index)
        return Centred(self.base.take(index - 1), self._centres[index], self.multiplier[index])

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        if index is not None:
            return self.take(index).gram(weights)
        gram, sums = jnp.pad(self.base.gram(weights), (1, 0)), jnp.pad(self.base.transposed_times(weights), (1, 0))
        return _centred_gram(gram, sums, jnp.sum(weights), self._centres, self.multiplier)

    @property
    def _centres(self) -> Float[Array, "1+p"]:
        """The intercept's column is an empty one, less a centre of −1."""
        return jnp.pad(self.centre, (1, 0), constant_values=-1)


class Centred(View):
    """The matrix (X − centre)·diag(multiplier) for some columns of a sparse X, which forming it would fill in."""

    centre: Float[Array, "k"]
    multiplier: Float[Array, "k"]

    def times(self, coef: Float[Array, "k ..."]) -> Float[Array, "n ..."]:
        coef = (coef.T * self.multiplier).T
        return self.base.times(coef) - matmul(coef.T, self.centre).T[None]

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "k ..."]:
        centred = self.base.transposed_times(values) - jnp.tensordot(self.centre, jnp.sum(values, axis=0), 0)
        return (centred.T * self.multiplier).T

    def columns(self, index: Int[Array, "l"] | None = None) -> Float[Array, "l n"]:
        some = slice(None) if index is None else index
        return (self.base.columns(index) - self.centre[some, None]) * self.multiplier[some, None]

    def rows(self, index: Int[Array, "m"]) -> "Centred":
        return Centred(self.base.rows(index), self.centre, self.multiplier)

    def take(self, index: Int[Array, "l"] | None = None) -> "Centred":
        return self if index is None else Centred(self.base.take(index), self.centre[index], self.multiplier[index])

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "l"] | None = None) -> Float[Array, "l l"]:
        part = self.take(index)
        gram, sums = part.base.gram(weights), part.base.transposed_times(weights)
        return _centred_gram(gram, sums, jnp.sum(weights), part.centre, part.multiplier)


def _centred_gram(gram: Float[Array, "k k"], sums: Array, total: Array, centre: Array, multiplier: Array) -> Array:
    cross = sums - total * centre / 2
    return (gram - (jnp.outer(centre, cross) + jnp.outer(cross, centre))) * jnp.outer(multiplier, multiplier)
