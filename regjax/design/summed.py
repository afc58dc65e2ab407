"""The cross products of a matrix on the host, made without a copy of it."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from regjax.design.memory import ALIGNMENT
from regjax.design.products import TILE
from regjax.design.tiles import Tiles, is_mapped
from regjax.precision import compiled, untransformed, working_dtype

CHUNK = 1024
PANELS = 5
MANY_COLUMNS = 192
MANY_TERMS = 5e8
"""With this many columns and terms, XLA's product outweighs its slicing and its compiling, and beats NumPy's."""


def summed(
    tiles: Tiles, y: Float[np.ndarray, "n"], weights: Float[np.ndarray, "n"] | None
) -> Float[np.ndarray, "2+p 2+p"]:
    """`Tiles.cross_products` over all the rows."""
    X, (n, p) = tiles.matrix, tiles.shape
    large = p >= MANY_COLUMNS and n * p**2 >= MANY_TERMS
    readable = X.dtype in (np.float32, np.float64) and X.flags.c_contiguous and X.flags.aligned and not is_mapped(X)
    if not (large and readable and working_dtype() == np.float64 and untransformed()):
        return tiles.cross_products(y, weights)[0]
    # JAX reads an array in place only from an aligned start, which lies within the first row.
    skip, ends = -X.ctypes.data % ALIGNMENT // X.itemsize, [0, -1]
    weights = np.ones(n) if weights is None else weights
    flat = jax.device_put(X.reshape(-1)[skip : skip + (n - 1) * p])
    sums = _blocks(flat, p - skip, tiles.origin, y[1:-1], weights[1:-1])
    with np.errstate(all="ignore"):
        lower, low = np.zeros((p + 2, p)), 0
        for panel in map(np.hstack, jax.device_get(sums)):
            lower[low : low + len(panel), : panel.shape[1]], low = panel, low + len(panel)
        border = np.stack([np.ones(n), y])[:, 1:-1]
        corners = (border * weights[1:-1]) @ border.T
        products = Tiles(X[ends], tiles.origin).cross_products(y[ends], weights[ends])[0]
        products[1:-1, 1:-1] += np.where(np.tri(p, dtype=bool), lower[:p], lower[:p].T)
        products[ends, 1:-1] += lower[p:]
        products[1:-1, ends] += lower[p:].T
        products[np.ix_(ends, ends)] += corners
    return products


@compiled
def _blocks(
    flat: Float[Array, "m"], first: Array, origin: Float[Array, "p"], y: Float[Array, "n"], weights: Float[Array, "n"]
) -> list[list[Array]]:
    """The Gram matrix's blocks up to its diagonal, for the rows from `first`. Below come the products with 1 and y.

    The panels are cut straight from the rows, which takes half the passes of `gram_in_chunks`.
    """
    n, p = len(y), len(origin)
    count, width = -(-n // CHUNK), TILE * max(3, round(p / PANELS / TILE))
    size, edges = -(-n // count), list(pairwise([*range(0, p - width // 2, width), p]))

    def blocks(i: Array) -> list[list[Array]]:
        start = jnp.minimum(i * size, n - size)  # the last chunk overlaps the one before
        rows = lax.dynamic_slice_in_dim(flat, first + start * p, size * p).reshape(size, p)
        target, share = (lax.dynamic_slice_in_dim(values, start, size) for values in (y, weights))
        share = jnp.where(start + jnp.arange(size) >= i * size, share, 0)
        right = lax.optimization_barrier([rows[:, low:high] - origin[low:high] for low, high in edges])
        left = [panel.T * share for panel in right]
        left = lax.optimization_barrier([*left[:-1], jnp.vstack([left[-1], share, share * target])])
        return [[panel @ other for other in right[: a + 1]] for a, panel in enumerate(left)]

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(blocks, 0))
    return lax.fori_loop(0, count, lambda i, sums: jax.tree.map(jnp.add, sums, blocks(i)), zeros)
