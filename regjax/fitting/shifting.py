"""From a caller's X to a design of regjax's own: checked, moved near zero, and stored to suit the job."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax import precision
from regjax.arguments import is_traced, require_finite
from regjax.design import Dense, Design, Sparse
from regjax.design.base import SPARE_ENTRIES
from regjax.design.compact import Compact
from regjax.design.memory import Scratch, require_memory, scratch
from regjax.design.sharded import dense_design
from regjax.design.threads import on_threads
from regjax.fitting.columns import Columns
from regjax.fitting.compressed import filled_columns, is_sparse, refuse_entry, require_finite_entries, subtract_row
from regjax.precision import working_dtype

BAND_ENTRIES = 2**19
SMALL_ENTRIES = 100_000


def stays_on_host(X: Any) -> bool:
    """Whether X should be multiplied where it lies, which saves a copy that can take longer than the product."""
    return isinstance(X, np.ndarray) and X.size > SMALL_ENTRIES and not precision.accelerated()


def _stays_narrow(X: Any) -> bool:
    """Whether X is too large to be widened whole."""
    return X.size > SPARE_ENTRIES and X.dtype.itemsize < working_dtype().itemsize and not precision.accelerated()


def typical_row(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return median_of_three(np.asarray(X[rows], float))


def spread_rows(n: int) -> np.ndarray:
    return np.array([n // 6, n // 2, 5 * n // 6])


def median_of_three(three: Any) -> Any:
    xp = jnp if isinstance(three, jax.Array) else np
    a, b, c = jax.lax.stop_gradient(three) if xp is jnp else three
    return xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))


def shift(X: Any, rows: Any, weights: Any, columns: Columns, reused: bool, passed: bool) -> tuple[Design, Any]:
    """X less a typical row, on the device, and that row.

    A small X that is only `passed` to compiled functions stays on the host, since they take it over far sooner.
    """
    if hasattr(X, "shifted"):
        return X.shifted(rows)
    if precision.accelerated() and isinstance(X, np.ndarray) and X.dtype == working_dtype():
        X = jax.device_put(X)  # where the shift is far quicker, and no digits are lost on the way
    if isinstance(X, jax.Array) and not is_traced(X, rows) and len(X.devices()) == 1 and _stays_narrow(X):
        X = np.asarray(X)
    design: Design
    if isinstance(X, jax.Array):
        shifted, origin, square = _shift_on_device(X, rows)
        design = dense_design(shifted)
    elif is_sparse(X):
        job = f"a sparse X of shape {X.shape} with {X.nnz:,} entries"
        require_memory(48 * X.nnz + 200 * sum(X.shape), job, "Drop its empty rows and columns, or its rarest ones")
        require_finite_entries(X, columns.names)
        three = X[spread_rows(X.shape[0]) if is_traced(rows) else np.asarray(rows)].toarray()
        with np.errstate(over="ignore"):
            origin = np.where(filled_columns(X, weights), median_of_three(three), 0)
            shifted = subtract_row(X, origin)
            square = np.einsum("i,i->", shifted.data, shifted.data).astype(working_dtype())
            design = Sparse.of(shifted, reused)
    elif _stays_narrow(X):
        origin, own = typical_row(X, rows), np.asarray(X if isinstance(X, Scratch) else scratch(X.shape, X.dtype))
        square = _in_bands(functools.partial(_copy, X, own), X)
        design = Compact(jax.device_put(own), jax.device_put(origin))
    else:
        origin = typical_row(X, rows)
        # What is not finite stays so under a finite shift, and can still be named.
        in_place = isinstance(X, Scratch) and X.dtype == working_dtype() and np.isfinite(origin).all()
        shifted = np.asarray(X if in_place else scratch(X.shape, working_dtype()))
        square = _in_bands(functools.partial(_subtract, X, origin, shifted), X)
        design = Dense(shifted if passed and X.size <= SMALL_ENTRIES else jax.device_put(shifted))  # type: ignore[arg-type]
    if not is_traced(square) and not np.isfinite(square):
        _require_finite(X, columns)
        raise ValueError(f"X has values so large that their squares overflow {working_dtype()}. Rescale its columns")
    return design, origin


def _subtract(X: np.ndarray, origin: np.ndarray, out: np.ndarray, rows: slice) -> Any:
    """Writes some rows of X − origin, and returns their sum of squares."""
    part = np.subtract(X[rows], origin, out=out[rows], casting="same_kind")
    return np.einsum("ij,ij->", part, part)


def _copy(X: np.ndarray, out: np.ndarray, rows: slice) -> float:
    """Copies some rows of a narrow dtype, whose squares cannot overflow. Returns NaN unless they are finite."""
    out[rows] = X[rows]
    return 0.0 if np.isfinite(out[rows]).all() else np.nan


def _in_bands(band: Callable[[slice], Any], X: np.ndarray) -> Any:
    """The sum over bands of X's rows. A large X goes by bands that stay in cache, on threads."""
    with np.errstate(invalid="ignore", over="ignore"):
        if X.size < 4 * BAND_ENTRIES:
            return band(slice(None))
        height = max(BAND_ENTRIES // X.shape[1], 8)
        return sum(on_threads(band, [slice(start, start + height) for start in range(0, len(X), height)]))


def read_rows(X: Any, columns: Columns) -> Design:
    """The matrix of new rows that `columns` has read, checked."""
    X = np.asarray(X) if isinstance(X, Scratch) else X
    if hasattr(X, "shifted"):
        return X.shifted(None)[0]
    _require_finite(X, columns)
    if is_sparse(X):
        return Sparse.of(X)
    return Compact(X, np.zeros(X.shape[1])) if isinstance(X, np.ndarray) and _stays_narrow(X) else Dense(X)  # type: ignore[arg-type]


def _require_finite(X: Any, columns: Columns) -> None:
    if is_sparse(X):
        require_finite_entries(X, columns.names)
    elif not isinstance(X, jax.Array):
        require_finite("X", X, columns.names)
    elif not is_traced(bad := _first_bad(X)) and bad[0]:
        count, value, row, column = jax.device_get(bad)
        refuse_entry(count, value, row, column, columns.names)


@jax.jit
def _first_bad(X: Float[Array, "n p"]) -> tuple[Array, ...]:
    """How many entries are not finite, and the first one's value, row and column. X[row] would gather a sharded X."""
    bad = ~jnp.isfinite(X)
    if X.size == 0:
        return (jnp.sum(bad),)
    row = jnp.argmax(bad.any(axis=1))
    line = jnp.sum(jnp.where((jnp.arange(len(X)) == row)[:, None], jax.lax.stop_gradient(X), 0), axis=0)
    column = jnp.argmax(~jnp.isfinite(line))
    return jnp.sum(bad), line[column], row, column


@jax.jit
def _shift_on_device(X: Float[Array, "n p"], rows: Array) -> tuple[Array, Array, Array]:
    origin = median_of_three(X[rows].astype(float))
    shifted = X.astype(float) - origin
    return shifted, origin, jnp.sum(jax.lax.stop_gradient(shifted) ** 2)
