"""Most of a sparse matrix as two rectangles, whose products gather. That takes a third of the time of scattering."""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.node import Node

UNROLLED = 12
"""The most gathers in one pass over the lines."""


class Slab(Node):
    """The first few entries of each line, which is a row or a column. Lines that are shorter end in zeros."""

    index: Int[Array, "unrolled passes lines"]
    value: Float[Array, "unrolled passes lines"]

    @classmethod
    def empty(cls, lines: int, mean: float, dtype: jnp.dtype) -> "Slab":
        """With room for all of about four lines in five, if their lengths have this mean and vary by chance alone."""
        depth = max(round(mean + 0.85 * math.sqrt(mean)), 1)
        passes = -(-depth // UNROLLED) if depth > 1.4 * UNROLLED else 1
        shape = round(depth / passes), passes, lines
        return cls(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, dtype))

    @property
    def depth(self) -> int:
        return self.index.shape[0] * self.index.shape[1]

    def holding(
        self, wanted: Bool[Array, "m"], line: Int[Array, "m"], rank: Int[Array, "m"], index: Array, value: Array
    ) -> "Slab":
        """With the `wanted` entries put at place `rank` of their lines."""
        place = jnp.where(wanted, rank * self.index.shape[2] + line, self.index.size)
        index, value = (
            old.ravel().at[place].set(new, mode="drop", wrap_negative_indices=False).reshape(old.shape)
            for old, new in ((self.index, index), (self.value, value))
        )
        return Slab(index, value)

    def times(self, vectors: Float[Array, "m ..."]) -> Float[Array, "lines ..."]:
        # Without the barriers XLA computes an entry again for each gather, and stores each gather to add them up.
        vectors, total = lax.optimization_barrier(vectors), jnp.zeros(())
        for index, value in zip(self.index, self.value, strict=True):
            read = vectors.at[index].get(mode="clip", wrap_negative_indices=False)
            total += value.reshape(*value.shape, *[1] * (vectors.ndim - 1)) * read
        return lax.optimization_barrier(total).sum(axis=0)
