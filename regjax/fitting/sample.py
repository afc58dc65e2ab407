"""The data of a fit: checked once, moved near zero, and put on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced, require_finite
from regjax.design import Dense
from regjax.fitting.columns import Columns
from regjax.fitting.target import read_offset, read_weights
from regjax.losses import Loss
from regjax.node import Node
from regjax.precision import working_dtype


class Sample(Node):
    """X − origin and y − level.

    Subtracting a typical row first, in float64, makes a constant column exactly zero and keeps a large mean from
    swamping the signal. The squared loss's offset is taken from y. Nothing shares memory with the caller's arrays.
    """

    X: Dense
    origin: Float[Array, "p"]
    y: Float[Array, "n ..."]
    level: Any
    weights: Float[Array, "n"] | None
    offset: Float[Array, "n ..."] | None

    @property
    def row_weights(self) -> Float[Array, "n"]:
        return jnp.ones(len(self.y), self.y.dtype) if self.weights is None else self.weights


def read_sample(X: Any, columns: Columns, y: Any, weights: Any, offset: Any, loss: Loss, intercept: bool) -> Sample:
    """The sample for a matrix from `Columns.learn` and a target from `read_target`."""
    n = len(X)
    weights, offset = read_weights(weights, n), read_offset(offset, (n, *loss.outputs(y)))
    if weights is None:
        rows = np.array([n // 6, n // 2, 5 * n // 6])
    else:
        total = jax.lax.stop_gradient(weights).cumsum() if is_traced(weights) else weights.cumsum()
        rows = total.searchsorted(total[-1] * np.array([1 / 6, 1 / 2, 5 / 6]))
    if is_traced(rows):
        X, y = jnp.asarray(X, float), jnp.asarray(y)
    level = 0.0
    if loss.quadratic and y.ndim == 1:
        y, offset = y if offset is None else y - offset, None
        level = _median_of_three(y[rows]) if intercept else 0.0
    shifted, origin = _shift(X, rows, columns)
    return Sample(Dense(shifted), origin, y - level, level, weights, offset)


def _median_of_three(three: Any) -> Any:
    xp = jnp if isinstance(three, jax.Array) else np
    a, b, c = jax.lax.stop_gradient(three) if xp is jnp else three
    return xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))


def _shift(X: Any, rows: Any, columns: Columns) -> tuple[Array, Any]:
    """X less a typical row, on the device, and that row."""
    if isinstance(X, jax.Array):
        shifted, origin, square = _shift_on_device(X, rows)
    else:
        # JAX adopts a buffer that is aligned to 64 bytes. Any other it copies again, which is several times slower.
        dtype = working_dtype()
        memory = np.empty(X.size * dtype.itemsize + 64, np.uint8)
        skip = -memory.ctypes.data % 64
        shifted = memory[skip : skip + X.size * dtype.itemsize].view(dtype).reshape(X.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            origin = _median_of_three(X[rows])
            np.subtract(X, origin, out=shifted, casting="same_kind")
            square = np.einsum("ij,ij->", shifted, shifted)
    if not is_traced(square) and not np.isfinite(square):
        require_finite("X", np.asarray(X), columns.names)
        raise ValueError(f"X has values so large that their squares overflow {working_dtype()}. Rescale its columns")
    return jax.device_put(shifted), origin


@jax.jit
def _shift_on_device(X: Float[Array, "n p"], rows: Array) -> tuple[Array, Array, Array]:
    origin = _median_of_three(X[rows].astype(float))
    shifted = X.astype(float) - origin
    return shifted, origin, jnp.sum(jax.lax.stop_gradient(shifted) ** 2)
