"""The entries of a sparse matrix as three arrays, and the loops over them.

A loop takes one block of entries at a time. So no temporary grows with the matrix, and a subset of the entries, which
a compiled function must keep in arrays of the full size, costs only the blocks that it fills.
"""

import dataclasses
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.node import Node
from regjax.precision import working_dtype

BLOCK = 4096
HANDS = 8
LANES = 8
"""The vectors that share a pass over the entries: one cache line of them."""


class Entries(Node):
    """Entries sorted by row and then `dealt`, with no place listed twice. The padding after them is out of bounds."""

    row: Int[Array, "blocks size"]
    column: Int[Array, "blocks size"]
    value: Float[Array, "blocks size"]
    filled: Int[Array, ""] | None
    """How many blocks hold anything. None reads them all, which reverse-mode differentiation needs."""
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: Any) -> "Entries":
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
        return cls(padded(row, n, np.int32), padded(matrix.indices, p, np.int32), value, None, (n, p))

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

    def where(self, kept: Bool[Array, "blocks size"]) -> "Entries":
        """Only these entries, moved to the front."""
        kept, size = in_order(kept & (self.row < self.shape[0])), self.row.shape[1]
        through, places = jnp.cumsum(kept, dtype=jnp.int32), jnp.arange(kept.size, dtype=jnp.int32)
        source = at(jnp.full_like(places, kept.size), jnp.where(kept, through - 1, kept.size))
        source = dealt(source.set(in_order(places.reshape(-1, size))), size)
        row, column, value = (
            field.ravel().at[source].get(mode="fill", fill_value=padding)
            for field, padding in zip((self.row, self.column, self.value), (*self.shape, 0), strict=True)
        )
        return Entries(row, column, value, -(-through[-1] // size), self.shape)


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


def _scattered(entries: Entries, vectors: Array, transposed: bool) -> Array:
    def add(total: Array, row: Array, column: Array, value: Array) -> Array:
        source, target = (row, column) if transposed else (column, row)
        return at(total, target).add(value.reshape(-1, *[1] * (vectors.ndim - 1)) * at(vectors, source).get())

    return entries.fold(add, jnp.zeros((entries.shape[transposed], *vectors.shape[1:]), vectors.dtype))


def linear(fast: Callable[[Entries, Array], Array], plain: Callable[[Entries, Array], Array]) -> Any:
    """A linear map of an array, computed by `fast` and differentiated by `plain`, which JAX can transpose."""
    function = jax.custom_jvp(lambda entries, array: fast(entries, array))
    function.defjvp(lambda primals, tangents: (function(*primals), plain(primals[0], tangents[1])))
    return function


def _product(transposed: bool) -> Any:
    plain = functools.partial(_scattered, transposed=transposed)
    fast = jax.custom_batching.custom_vmap(lambda entries, vectors: plain(entries.counted, vectors))

    @fast.def_vmap
    def lanes_last(lanes: int, batched: list[Any], entries: Entries, vectors: Array) -> tuple[Array, bool]:
        """JAX would put the lanes first, where each entry touches one cache line for each."""
        if any(jax.tree.leaves(batched[0])):
            return jax.vmap(plain, jax.tree.map(lambda flag: 0 if flag else None, tuple(batched)))(
                entries, vectors
            ), True
        size = min(lanes, LANES)

        def fill(i: Array, results: Array) -> Array:
            start = jnp.minimum(i * size, lanes - size)  # the last group overlaps the one before
            some = fast(entries, jnp.moveaxis(lax.dynamic_slice_in_dim(vectors, start, size), 0, -1))
            return lax.dynamic_update_slice_in_dim(results, jnp.moveaxis(some, -1, 0), start, 0)

        results = jnp.zeros((lanes, entries.shape[transposed], *vectors.shape[2:]), vectors.dtype)
        return lax.fori_loop(0, -(-lanes // size), fill, results), True

    return linear(fast, plain)


_products = (_product(False), _product(True))
