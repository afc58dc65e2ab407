"""A sparse matrix, whose every operation costs in proportion to its stored entries."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.base import Design, View
from regjax.design.entries import Entries, at, dealt, in_order, linear, product
from regjax.design.memory import require_memory
from regjax.design.products import gram_in_chunks

CROWDED = 0.05
"""The share of stored entries above which dense chunks of rows give a Gram matrix sooner than pairs of entries do."""
SLABBED = range(2**15, 2**22)
"""The numbers of entries at which slabs repay their compiling, and their memory is no concern."""
_laid_out = jax.jit(Entries.laid_out, static_argnames="share")


class Sparse(Design):
    """X as its entries that are not zero."""

    stored: Entries
    share: float = dataclasses.field(metadata={"static": True})
    """About what share of the matrix is stored."""

    @classmethod
    def of(cls, matrix: Any, reused: bool = False) -> "Sparse":
        """From a SciPy CSR matrix with sorted indices and no duplicates. If `reused`, many products will follow."""
        stored, cells = Entries.of(matrix, reused and matrix.nnz in SLABBED), max(math.prod(matrix.shape), 1)
        if stored.depth is None:
            return cls(stored, stored.value.size / cells)
        share = 2 ** (round(4 * math.log2(matrix.nnz)) / 4) / cells
        return cls(_laid_out(stored, share), share)

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    @property
    def entries(self) -> int:
        return self.stored.value.size

    @property
    def sparse(self) -> bool:
        return True

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return product(self.stored, coef, False)

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return product(self.stored, values, True)

    def _slots(self, index: Int[Array, "k"]) -> Int[Array, "1+p"]:
        """Each column's place in `index`, or k if it has none, as the padding's has not."""
        k, p = len(index), self.shape[1]
        return at(jnp.full(p + 1, k, jnp.int32), jnp.where(index < 0, p + 1, index)).set(jnp.arange(k, dtype=jnp.int32))

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        stored, (n, p) = self.stored, self.shape
        k = p if index is None else len(index)
        job = f"working on {k:,} columns of a sparse X as a dense array"
        require_memory(3 * k * n * stored.value.dtype.itemsize, job, "Keep fewer columns")
        if index is None:
            return at(jnp.zeros((p, n), stored.value.dtype), (stored.column, stored.row)).set(stored.value)
        slots = self._slots(index)
        columns = jnp.zeros((k, n), stored.value.dtype)
        columns = at(columns, (at(slots, stored.column).get(), stored.row)).set(stored.value)
        return columns.at[slots[index]].get(mode="fill", fill_value=0)  # a column may be listed twice

    def rows(self, index: Int[Array, "m"]) -> "SomeRows":
        return SomeRows(self, index)

    def take(self, index: Int[Array, "k"] | None = None) -> "Sparse":
        if index is None:
            return self
        slots, k = self._slots(index), len(index)
        some = self.stored.where(lambda _, row, column: at(slots, column).get() < k)
        some = dataclasses.replace(some, column=at(slots, some.column).get(), shape=(self.shape[0], k))
        return Sparse(some.laid_out(self.share), self.share)

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        stored = self.take(index).stored
        return _gram_from_rows(stored, weights) if self.share > CROWDED else _gram(stored, weights)

    def moments(self, weights: Float[Array, "n"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        stored, mean = self.stored, self.transposed_times(weights)
        weight, deviation = at(weights, stored.row).get(), stored.value - at(mean, stored.column).get()
        square, covered, count = (
            at(jnp.zeros(len(mean), terms.dtype), stored.column).add(terms)
            for terms in (weight * deviation**2, weight, (weight > 0).astype(jnp.int32))
        )
        # The weight of a column's zeros. If it has none, rounding must not pass for a spread as large as the mean.
        rest = jnp.sum(weights) - covered
        rest -= lax.stop_gradient(jnp.where((count == jnp.sum(weights > 0)) | (rest < 0), rest, 0))
        return mean, square + rest * mean**2

    def cross_products(
        self, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "m"] | None = None
    ) -> Float[Array, "2+p 2+p"]:
        part = self
        if rows is not None:
            counts = at(jnp.zeros_like(weights), rows).add(1)
            weights, part = (
                weights * counts,
                Sparse(self.stored.where(lambda _, row, column: at(counts, row).get() > 0), self.share),
            )
        ends = jnp.stack([jnp.ones_like(y), y], axis=1)
        weighted = ends * weights[:, None]
        corners, sides = ends.T @ weighted, self.transposed_times(weighted)
        top, bottom = jnp.concatenate([corners[:1], sides, corners[1:]]).T
        return jnp.vstack([top, jnp.hstack([sides[:, :1], part.gram(weights), sides[:, 1:]]), bottom])


class SomeRows(View):
    """Some rows of a sparse matrix, which may repeat. How many entries they hold is not known while compiling."""

    index: Int[Array, "m"]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.base.shape[1]

    def _spread(self, values: Float[Array, "m ..."]) -> Float[Array, "n ..."]:
        return jnp.zeros((self.base.shape[0], *values.shape[1:]), values.dtype).at[self.index].add(values)

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "m ..."]:
        return self.base.times(coef)[self.index]

    def transposed_times(self, values: Float[Array, "m ..."]) -> Float[Array, "p ..."]:
        return self.base.transposed_times(self._spread(values))

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k m"]:
        return self.base.columns(index)[:, self.index]

    def rows(self, index: Int[Array, "l"]) -> "SomeRows":
        return SomeRows(self.base, jnp.asarray(self.index)[index])

    def take(self, index: Int[Array, "k"] | None = None) -> "SomeRows":
        return SomeRows(self.base.take(index), self.index)

    def gram(self, weights: Float[Array, "m"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        return self.base.gram(self._spread(weights), index)

    def moments(self, weights: Float[Array, "m"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        return self.base.moments(self._spread(weights))

    def cross_products(
        self, y: Float[Array, "m"], weights: Float[Array, "m"], rows: Int[Array, "l"] | None = None
    ) -> Float[Array, "2+p 2+p"]:
        weights = weights if rows is None else weights * at(jnp.zeros_like(weights), rows).add(1)
        copies = self._spread(jnp.ones_like(y))
        return self.base.cross_products(self._spread(y) / jnp.maximum(copies, 1), self._spread(weights))


def _gram_from_rows(stored: Entries, weights: Float[Array, "n"]) -> Float[Array, "p p"]:
    def chunk(start: Array, size: int) -> Array:
        def add(block: Array, row: Array, column: Array, value: Array) -> Array:
            return at(block, (column, jnp.where(row < start, size, row - start))).set(value)

        span = jnp.sum(stored.row[:, -1] < start), jnp.sum(stored.row[:, 0] < start + size)
        return stored.fold(add, jnp.zeros((stored.shape[1], size), stored.value.dtype), span)

    return gram_in_chunks(chunk, stored.shape[1], weights)


def _gram_from_pairs(stored: Entries, weights: Float[Array, "n"]) -> Float[Array, "p p"]:
    """Each entry meets those up to half way round its row, which makes every pair once."""
    p, stored, size, (firsts, lengths) = stored.shape[1], stored.counted, stored.row.shape[1], stored.row_spans()
    columns, values = in_order(stored.column), in_order(stored.value)

    def add(carry: tuple[Array, Array], row: Array, column: Array, value: Array) -> tuple[Array, Array]:
        half, places = carry
        length, first = at(lengths, row).get(), at(firsts, row).get()
        weighted = value * at(weights, row).get()

        def meet(step: Array, half: Array) -> Array:
            other = places + step
            other = jnp.where(other < first + length, other, other - length)
            share = jnp.where((step == 0) | (2 * step == length), 0.5, 2 * step < length)
            return at(half, (column, at(columns, other).get())).add(share * weighted * at(values, other).get())

        return lax.fori_loop(jnp.zeros((), jnp.int32), jnp.max(length) // 2 + 1, meet, half), places + size

    places = dealt(jnp.arange(size, dtype=jnp.int32), size)[0]
    half = stored.fold(add, (jnp.zeros((p, p), weights.dtype), places))[0]
    return half + half.T


_gram = linear(_gram_from_pairs, _gram_from_rows)
