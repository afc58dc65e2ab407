"""A large matrix kept in its own narrow dtype, such as float32 or int8, and widened a chunk at a time."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.dense import Dense

CHUNK_ENTRIES = 2**19


class Compact(Dense):
    """values − origin, computed in the origin's dtype. Chunks are cut across the longer side."""

    origin: Float[Array, "p"]

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return self._product(Dense.times, coef, 0)

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return self._product(Dense.transposed_times, values, 1)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        some = slice(None) if index is None else index
        return (self.values[:, some].astype(self.origin.dtype) - self.origin[some]).T

    def rows(self, index: Int[Array, "m"]) -> "Compact":
        return Compact(self.values[index], self.origin)

    def part(self, rows: Int[Array, "m"], columns: Int[Array, "k"]) -> Dense:
        return Dense(super().part(rows, columns).values.astype(self.origin.dtype) - self.origin[columns])

    def moments(self, weights: Float[Array, "n"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        mean = self.transposed_times(weights)
        centred = Compact(self.values, self.origin + mean)
        return mean, centred._product(lambda chunk, share: share @ chunk.values**2, weights, 1)

    def _product(self, of: Callable[[Dense, Array], Array], vectors: Float[Array, "m ..."], kept: int) -> Array:
        """A product that is linear in the vectors, and whose result runs along the axis `kept`."""
        axis = int(self.shape[1] > self.shape[0])
        length, count = self.shape[axis], -(-self.entries // CHUNK_ENTRIES)
        size = -(-length // count)

        def add(i: Array, result: Array) -> Array:
            start = jnp.minimum(i * size, length - size)  # the last chunk overlaps the one before
            origin = lax.dynamic_slice_in_dim(self.origin, start, size) if axis else self.origin
            chunk = Dense(lax.dynamic_slice_in_dim(self.values, start, size, axis).astype(origin.dtype) - origin)
            if axis == kept:
                return lax.dynamic_update_slice_in_dim(result, of(chunk, vectors), start, 0)
            some, new = lax.dynamic_slice_in_dim(vectors, start, size), start + jnp.arange(size) >= i * size
            return result + of(chunk, jnp.where(new, some.T, 0).T)

        return lax.fori_loop(
            0, -(-length // size), add, jnp.zeros((self.shape[kept], *vectors.shape[1:]), vectors.dtype)
        )
