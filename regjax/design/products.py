"""Dense products in the forms that XLA runs fastest. Gram matrices are built a chunk of rows at a time."""

from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from regjax.precision import accelerated, matmul

LEAST_CHUNK = 512
CHUNK_BYTES = 2**21
ACCELERATED_CHUNK = 2**15
PANEL = 128
FEW_TERMS = 5e7
"""With fewer terms than this, cutting and joining panels costs more than the symmetry saves."""
TILE = 32
"""The columns of a product that XLA's kernels make at a time."""


def thin_product(vectors: Float[Array, "m ..."], matrix: Float[Array, "m k"]) -> Float[Array, "k ..."]:
    """matrixᵀ·vectors. Without the barriers XLA folds the transposes into a product that is three times slower."""
    if vectors.ndim == 1:
        return matmul(vectors, matrix)
    return lax.optimization_barrier(matmul(lax.optimization_barrier(vectors.T), matrix)).T


def weighted_gram(columns: Float[Array, "k n"], weights: Float[Array, "n"]) -> Float[Array, "k k"]:
    """columns·diag(weights)·columnsᵀ."""
    mesh = jax.typeof(columns).sharding.mesh
    if mesh.size > 1 and not mesh.manual_axes:  # a loop over chunks would gather the rows from their devices
        return matmul(columns * weights, columns.T)
    return gram_in_chunks(lambda start, size: lax.dynamic_slice_in_dim(columns, start, size, 1), len(columns), weights)


def gram_in_chunks(chunk: Callable[[Array, int], Array], width: int, weights: Float[Array, "n"]) -> Float[Array, "k k"]:
    """The weighted Gram matrix of the columns whose `size` rows from `start` are `chunk(start, size)`.

    Each chunk is scaled and multiplied while it is in cache, so X is read once and never copied whole.
    """
    n = len(weights)
    count = -(
        -n
        // (ACCELERATED_CHUNK if accelerated() else max(LEAST_CHUNK, CHUNK_BYTES // (width * weights.dtype.itemsize)))
    )
    size = -(-n // count)
    panels = 1 if accelerated() or n * width**2 < FEW_TERMS else min(max(round(width / PANEL), 1), 4)
    edges = list(pairwise([TILE * round(width * i / panels / TILE) for i in range(panels)] + [width]))

    @jax.checkpoint  # or differentiation keeps every chunk
    def add(i: Array, sums: list[Array]) -> list[Array]:
        start = jnp.minimum(i * size, n - size)  # the last chunk overlaps the one before
        block, new = chunk(start, size), start + jnp.arange(size) >= i * size
        weighted = block * jnp.where(new, lax.dynamic_slice_in_dim(weights, start, size), 0)
        # XLA does not use a Gram matrix's symmetry, so each panel stops at the diagonal.
        return [
            total + matmul(weighted[low:high], block[:high].T) for total, (low, high) in zip(sums, edges, strict=True)
        ]

    sums = lax.fori_loop(0, count, add, [jnp.zeros((high - low, high), weights.dtype) for low, high in edges])
    if panels == 1:
        return sums[0]
    lower = jnp.concatenate([jnp.pad(total, ((0, 0), (0, width - total.shape[1]))) for total in sums])
    return jnp.where(jnp.tri(width, dtype=bool), lower, lower.T)
