"""The data of a fit: checked once, moved near zero, and put on the device."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.design import Design
from regjax.design.streamed import Streamed
from regjax.design.summed import summed
from regjax.design.tiles import Tiles
from regjax.fitting.columns import Columns
from regjax.fitting.shifting import median_of_three, shift, spread_rows, stays_on_host, typical_row
from regjax.fitting.target import read_offset, read_weights
from regjax.losses import Loss
from regjax.node import Node
from regjax.precision import working_dtype

Kept = Literal["products", "rows", "device"]
"""What is needed of X: its cross products, its rows as an argument of compiled functions, or a design on the device."""


class Sample(Node):
    """X − origin and y − level.

    Subtracting a typical row first, in float64, makes a constant column exactly zero and keeps a large mean from
    swamping the signal. A sparse X is shifted only in columns that are mostly filled.
    The squared loss's offset is taken from y. Without `products`, nothing shares memory with the caller's arrays.
    """

    X: Design
    origin: Float[Any, "p"]
    y: Float[Array, "n ..."]
    level: Any
    weights: Float[Array, "n"] | None
    offset: Float[Array, "n ..."] | None
    products: Float[Any, "2+p 2+p"] | None = None
    """The cross products, if they are all that the fit will read. X is then a view of the caller's array."""

    @property
    def row_weights(self) -> Float[Array, "n"]:
        return jnp.ones(len(self.y)) if self.weights is None else self.weights


def read_sample(
    X: Any, columns: Columns, y: Any, weights: Any, offset: Any, loss: Loss, intercept: bool, kept: Kept
) -> Sample:
    """The sample for a matrix from `Columns.learn` and a target from `read_target`."""
    n = X.shape[0]
    weights, offset = read_weights(weights, n), read_offset(offset, (n, *loss.outputs(y)))
    if weights is None:
        rows = spread_rows(n)
    else:
        total = jax.lax.stop_gradient(weights).cumsum() if is_traced(weights) else weights.cumsum()
        rows = total.searchsorted(total[-1] * np.array([1 / 6, 1 / 2, 5 / 6]))
    if is_traced(rows):
        X, y = jnp.asarray(X, float) if isinstance(X, np.ndarray) else X, jnp.asarray(y)
    level = 0.0
    if loss.quadratic:
        y, offset = y if offset is None else y - offset, None
        level = median_of_three(y[rows]) if intercept else 0.0
    if kept == "products" and stays_on_host(X) and not is_traced(y, weights):
        tiles = Tiles(np.asarray(X), typical_row(X, rows))
        products = summed(tiles, y - level, weights)
        if np.diag(products).max() <= np.finfo(working_dtype()).max:  # otherwise the checks of the shift say why
            return Sample(Streamed.of(tiles), tiles.origin, y - level, level, weights, offset, products)
    reused = not loss.quadratic or n < X.shape[1]
    design, origin = shift(X, rows, weights, columns, reused, passed=kept != "device")
    return Sample(design, origin, y - level, level, weights, offset)
