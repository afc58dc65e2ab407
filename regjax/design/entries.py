"""The entries of a sparse matrix as three arrays, and the loops over them.

A loop takes one block of entries at a time. So no temporary grows with the matrix, and a subset of the entries, which
a compiled function must keep in arrays of the full size, costs only the blocks that it fills.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.design.slabs import Slab
from regjax.node import Node
from regjax.precision import working_dtype

BLOCK = 4096
HANDS = 8
LANES = 8
"""The fewest vectors that share a pass over the entries: one cache line of them."""
LANE_ENTRIES = 2**19
"""More share it if together they are no longer than this."""


class Entries(Node):
    """Entries sorted by row and then `dealt`, with no place listed twice. The padding after them is out of bounds."""

    row: Int[Array, "blocks size"]
    column: Int[Array, "blocks size"]
    value: Float[Array, "blocks size"]
    filled: Int[Array, ""] | None
    """How many blocks hold anything. None reads them all, which reverse-mode differentiation needs."""
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    depth: Int[Array, "blocks size"] | None = None
    """How many entries are above each in its column. Only with this can they be `laid_out`."""
    slabs: "tuple[Slab, Slab, Entries] | None" = None
    """The same entries for products: most of them by row, those again by column, and the rest."""

    @classmethod
    def of(cls, matrix: Any, deep: bool = False) -> "Entries":
        """From a canonical CSR matrix. The length is one of two sizes in each octave, so new data seldom recompiles."""
        (n, p), count = matrix.shape, matrix.nnz
        step = max(2 ** (count.bit_length() - 2), BLOCK if count > BLOCK else 1024)
        length = step * max(-(-count // step), 1)

        def padded(values: np.ndarray, padding: int, dtype: Any) -> Array:
            ordered = np.full(length, padding, dtype)
            ordered[:count] = values
            return jax.device_put(dealt(ordered, min(length, BLOCK)))

        row = np.repeat(np.arange(n, dtype=np.int32), np.diff(matrix.indptr))
        value = padded(matrix.data, 0, working_dtype())
        depth = padded(_depths(matrix), 0, np.int32) if deep else None
        return cls(padded(row, n, np.int32), padded(matrix.indices, p, np.int32), value, None, (n, p), depth)

    def fold(
        self, add: Callable[[Any, Array, Array, Array], Any], start: Any, span: tuple[Any, Any] | None = None
    ) -> Any:
        """Applies `add(total, row, column, value)` to each block, or to those in `span`."""
        first, last = span or (0, len(self.row) if self.filled is None else self.filled)
        return lax.fori_loop(
            first, last, lambda i, total: add(total, self.row[i], self.column[i], self.value[i]), start
        )

    @property
    def counted(self) -> "Entries":
        """The same entries, for loops that stop at the padding."""
        filled = jnp.sum(self.row[:, 0] < self.shape[0], dtype=jnp.int32) if self.filled is None else self.filled
        return dataclasses.replace(self, filled=filled)

    def where(self, kept: Callable[[Array, Array, Array], Bool[Array, "size"]]) -> "Entries":
        """Only the entries for which `kept(block's number, row, column)` holds, moved to the front."""
        size, length, zero = self.row.shape[1], self.row.size, jnp.zeros((), jnp.int32)
        places = jnp.arange(size, dtype=jnp.int32)

        def note(carry: tuple[Array, Array, Array], row: Array, column: Array, _: Array) -> tuple[Array, Array, Array]:
            source, i, count = carry
            keep = in_order((kept(i, row, column) & (row < self.shape[0]))[None])
            through = count + _running_count(keep)
            origin = i * size + in_order(places[None])
            return at(source, jnp.where(keep, through - 1, length)).set(origin), i + 1, through[-1]

        source, _, count = self.counted.fold(note, (jnp.full(length, length, jnp.int32), zero, zero))
        fields: tuple[Any, ...] = (self.row, self.column, self.value, self.depth)
        paddings = (*self.shape, 0, 0)

        def move(i: Array, moved: Any) -> Any:
            some = dealt(lax.dynamic_slice_in_dim(source, i * size, size), size)[0]
            return tuple(
                None if new is None else new.at[i].set(jnp.where(some < length, at(old.ravel(), some).get(), padding))
                for new, old, padding in zip(moved, fields, paddings, strict=True)
            )

        empty = tuple(
            None if old is None else jnp.full_like(old, pad) for old, pad in zip(fields, paddings, strict=True)
        )
        row, column, value, depth = lax.fori_loop(zero, filled := -(-count // size), move, empty)
        return Entries(row, column, value, filled, self.shape, depth)

    def row_spans(self) -> tuple[Int[Array, "n+1"], Int[Array, "n+1"]]:
        """Where each row starts among the entries `in_order`, and its length. The padding's is 0."""
        n = self.shape[0]
        lengths = self.counted.fold(lambda total, row, *_: at(total, row).add(1), jnp.zeros(n + 1, jnp.int32))
        lengths = lengths.at[n].set(0)
        return jnp.cumsum(lengths, dtype=jnp.int32) - lengths, lengths

    def laid_out(self, share: float) -> "Entries":
        """With `slabs` for a matrix of which this share is stored, if they can be made."""
        if (depth := self.depth) is None:
            return self
        (n, p), size, firsts = self.shape, self.row.shape[1], self.row_spans()[0]
        by_row, by_column = Slab.empty(n, share * p, self.value.dtype), Slab.empty(p, share * n, self.value.dtype)
        places = dealt(jnp.arange(size, dtype=jnp.int32), size)[0]

        def ranked(i: Array, row: Array) -> tuple[Array, Array]:
            rank = i * size + places - at(firsts, row).get()
            return rank, (rank < by_row.depth) & (depth[i] < by_column.depth) & (row < n)

        def fill(carry: tuple[Slab, Slab, Array], row: Array, column: Array, value: Array) -> tuple[Slab, Slab, Array]:
            rows, columns, i = carry
            rank, fits = ranked(i, row)
            return (
                rows.holding(fits, row, rank, column, value),
                columns.holding(fits, column, depth[i], row, value),
                i + 1,
            )

        rows, columns, _ = self.counted.fold(fill, (by_row, by_column, jnp.zeros((), jnp.int32)))
        rest = dataclasses.replace(self, depth=None).where(lambda i, row, _: ~ranked(i, row)[1])
        return dataclasses.replace(self, slabs=(rows, columns, rest))


def _depths(matrix: Any) -> Int[np.ndarray, "entries"]:
    places = np.arange(matrix.nnz, dtype=np.int32)
    by_column = type(matrix)((places, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    depths = np.empty_like(places)
    depths[by_column.data] = places - np.repeat(by_column.indptr[:-1], np.diff(by_column.indptr))
    return depths


def _running_count(flags: Bool[Array, "size"]) -> Int[Array, "size"]:
    """A cumulative sum by matrix products, which is several times quicker than XLA's."""
    table = flags.reshape(-1, 32).astype(jnp.float32) @ np.tri(32, dtype=np.float32).T
    before = np.tri(len(table), k=-1, dtype=np.float32) @ table[:, -1]
    return (table + before[:, None]).ravel().astype(jnp.int32)


def dealt(ordered: Any, size: int) -> Any:
    """Blocks in which neighbours come from different stretches, because an add must wait for the last to its row."""
    return ordered.reshape(-1, HANDS, size // HANDS).swapaxes(1, 2).reshape(-1, size)


def in_order(blocks: Array) -> Array:
    """The inverse of `dealt`."""
    return blocks.reshape(len(blocks), -1, HANDS).swapaxes(1, 2).ravel()


def at(array: Any, index: Any) -> SimpleNamespace:
    """`array.at[index]` for indices that are never negative. One too large reads the end, and writes nothing."""
    place = jnp.asarray(array).at[index]
    get, add, put = (
        functools.partial(method, mode=mode, wrap_negative_indices=False)
        for method, mode in ((place.get, "clip"), (place.add, "drop"), (place.set, "drop"))
    )
    return SimpleNamespace(get=get, add=add, set=put)


def product(entries: Entries, vectors: Float[Array, "m ..."], transposed: bool) -> Float[Array, "k ..."]:
    """The matrix, or its transpose, times `vectors`."""
    return _products[transposed](entries, jnp.asarray(vectors, entries.value.dtype))


def _scattered(entries: Entries, vectors: Array, transposed: bool, start: Array | None = None) -> Array:
    def add(total: Array, row: Array, column: Array, value: Array) -> Array:
        source, target = (row, column) if transposed else (column, row)
        return at(total, target).add(value.reshape(-1, *[1] * (vectors.ndim - 1)) * at(vectors, source).get())

    shape = (entries.shape[transposed], *vectors.shape[1:])
    return entries.fold(add, jnp.zeros(shape, vectors.dtype) if start is None else start)


def _gathered(entries: Entries, vectors: Array, transposed: bool) -> Array:
    if entries.slabs is None:
        return _scattered(entries.counted, vectors, transposed)
    by_row, by_column, rest = entries.slabs
    return _scattered(rest, vectors, transposed, (by_column if transposed else by_row).times(vectors))


def linear(fast: Callable[[Entries, Array], Array], plain: Callable[[Entries, Array], Array]) -> Any:
    """A linear map of an array, computed by `fast` and differentiated by `plain`, which JAX can transpose."""
    function = jax.custom_jvp(lambda entries, array: fast(entries, array))
    function.defjvp(lambda primals, tangents: (function(*primals), plain(primals[0], tangents[1])))
    return function


def _product(transposed: bool) -> Any:
    plain = functools.partial(_scattered, transposed=transposed)
    fast = jax.custom_batching.custom_vmap(lambda entries, vectors: _gathered(entries, vectors, transposed))

    @fast.def_vmap
    def lanes_last(lanes: int, batched: list[Any], entries: Entries, vectors: Array) -> tuple[Array, bool]:
        """JAX would put the lanes first, where each entry touches one cache line for each."""
        if any(jax.tree.leaves(batched[0])):
            return jax.vmap(plain, jax.tree.map(lambda flag: 0 if flag else None, tuple(batched)))(
                entries, vectors
            ), True
        size = max(LANES, LANE_ENTRIES // (max(entries.shape) * math.prod(vectors.shape[2:])))
        if lanes <= size:
            return jnp.moveaxis(fast(entries, jnp.moveaxis(vectors, 0, -1)), -1, 0), True

        def fill(i: Array, results: Array) -> Array:
            start = jnp.minimum(i * size, lanes - size)  # the last group overlaps the one before
            some = fast(entries, jnp.moveaxis(lax.dynamic_slice_in_dim(vectors, start, size), 0, -1))
            return lax.dynamic_update_slice_in_dim(results, jnp.moveaxis(some, -1, 0), start, 0)

        results = jnp.zeros((lanes, entries.shape[transposed], *vectors.shape[2:]), vectors.dtype)
        return lax.fori_loop(0, -(-lanes // size), fill, results), True

    return linear(fast, plain)


_products = (_product(False), _product(True))
