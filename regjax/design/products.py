"""Weighted cross products of [1, X, y], from which the squared loss needs no more passes over the rows."""

from itertools import pairwise

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.base import Design
from regjax.precision import matmul

CHUNK_ENTRIES = 2**19
PANEL = 128


def cross_products(
    design: Design, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "m"] | None = None
) -> Float[Array, "2+p 2+p"]:
    """Σ weightᵢ·aᵢaᵢᵀ for aᵢ = (1, xᵢ, yᵢ), over all rows or those listed. A row number of n is padding."""
    n, p = design.shape
    rows = jnp.arange(n) if rows is None else rows
    # A chunk is scaled and multiplied while it is in cache, so X is read once and never copied whole.
    chunks = -(-len(rows) // max(CHUNK_ENTRIES // (p + 2), 1024))
    size = -(-len(rows) // chunks)
    rows = jnp.pad(rows, (0, chunks * size - len(rows)), constant_values=n).reshape(chunks, size)
    panels = min(max(round(p / PANEL), 1), 6)
    edges = [(p + 2) * i // panels for i in range(panels + 1)]

    def add(sums: list[Array], index: Int[Array, "c"]) -> tuple[list[Array], None]:
        real = jnp.minimum(index, n - 1)
        block = jnp.concatenate([jnp.ones((1, size), y.dtype), design.rows(real).columns(), y[real][None]])
        weighted = block * jnp.where(index < n, weights[real], 0)
        # XLA does not use a Gram matrix's symmetry, so each panel stops at the diagonal.
        parts = zip(sums, edges, edges[1:], strict=False)
        return [total + matmul(weighted[low:high], block[:high].T) for total, low, high in parts], None

    zeros = [jnp.zeros((high - low, high), y.dtype) for low, high in pairwise(edges)]
    sums = lax.scan(add, zeros, rows)[0]
    lower = jnp.concatenate([jnp.pad(total, ((0, 0), (0, p + 2 - total.shape[1]))) for total in sums])
    return jnp.where(jnp.tri(p + 2, dtype=bool), lower, lower.T)
