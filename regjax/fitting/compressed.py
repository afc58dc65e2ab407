"""SciPy's sparse matrices on the host: one canonical form, its checks, and the shift of its filled columns."""

import sys
from typing import Any, NoReturn

import numpy as np
from jaxtyping import Bool, Float

from regjax.arguments import as_floats, frozen, is_traced, spelt

MOST_ENTRIES = 2**30
"""Places among the entries are 32-bit integers, and the padding needs room too."""


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def canonical(X: Any) -> Any:
    """X as a CSR array of floats, with sorted indices and no duplicates. It shares X's memory only if X is one."""
    from scipy.sparse import csr_array

    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has shape {X.shape}. For one column, reshape it to (n, 1)")
    if max(X.nnz, *X.shape) > MOST_ENTRIES:
        raise ValueError(
            f"a sparse X may have at most {MOST_ENTRIES:,} rows, columns and stored entries, "
            f"but has shape {X.shape} and {X.nnz:,} entries"
        )
    matrix = csr_array(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()  # SciPy sorts and sums in place
        matrix.sum_duplicates()
    values = as_floats("X", matrix.data[: matrix.nnz], copy=False)
    return csr_array((values, matrix.indices[: matrix.nnz], matrix.indptr), matrix.shape)


def require_finite_entries(X: Any, names: tuple[str, ...] | None) -> None:
    if len(bad := np.flatnonzero(~np.isfinite(X.data))):
        refuse_entry(len(bad), X.data[bad[0]], X.indptr.searchsorted(bad[0], "right") - 1, X.indices[bad[0]], names)


def refuse_entry(count: int, value: float, row: int, column: int, names: tuple[str, ...] | None) -> NoReturn:
    """Raises the error for an X that has `count` entries which are not finite, of which this is the first."""
    place = f"row {row}, column {column if names is None else repr(names[column])}"
    others = f" (and {count - 1} more)" if count > 1 else ""
    raise ValueError(f"X must be finite, but has {spelt(value)} at {place}{others}")


def filled_columns(X: Any, weights: Any) -> Bool[np.ndarray, "p"]:
    """The columns that are stored in most rows, or under nearly all the weight.

    Only these can have a mean that swamps their spread, and filling in the rest of them costs little.
    """
    n, p = X.shape
    filled = 2 * np.bincount(X.indices, minlength=p) > n
    if weights is None or is_traced(weights := frozen(weights)):
        return filled
    covered = np.bincount(X.indices, np.repeat(np.asarray(weights), np.diff(X.indptr)), minlength=p)
    return filled | (covered > 0.999 * np.sum(weights))


def subtract_row(X: Any, row: Float[np.ndarray, "p"]) -> Any:
    """X less a row that is mostly zeros."""
    from scipy.sparse import csr_array

    return canonical(X - csr_array(row[None])[np.zeros(X.shape[0], int)]) if row.any() else X
