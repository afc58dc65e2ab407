"""One column of a pandas or Polars frame: whether it holds numbers or levels, and its place in the matrix.

pandas does the encoding for both. It is imported only once a column turns out not to be plain numbers.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from regjax.arguments import as_floats
from regjax.design.base import SPARE_ENTRIES
from regjax.design.memory import scratch
from regjax.fitting.compressed import canonical

Levels = tuple[Any, ...]

MOST_TEXT_LEVELS = 1000
MOST_INDICATOR_BYTES = 2**31

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    r"(-?\d+ days [+\d:.]+|"
    rf"\d{{4}}-\d\d|\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|(\d\d?[ -])?{_MONTH}[ -](\d\d?,? )?\d{{2,4}}|\d\d?:\d\d(:\d\d)?)"
    r"([T ].*)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TEMPORAL = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


def plain_matrix(frame: Any) -> Shaped[np.ndarray, "n p"] | None:
    """The frame's matrix, if its types alone show that it is all numbers. It is sparse if all the columns are."""
    if isinstance(frame.columns, list):  # Polars
        if not all(dtype.is_integer() or dtype.is_float() for dtype in set(frame.dtypes)):
            return None
        alike = len(set(frame.dtypes)) == 1 and not any(frame.null_count().row(0))
        common = frame[:0, :1].to_numpy().dtype if alike else float
        return _matrix_of(frame, lambda some: frame[:, some].to_numpy(), common)
    dtypes = set(frame.dtypes.values)
    if dtypes and all(dtype.kind in "biuf" and _is_zero(getattr(dtype, "fill_value", None)) for dtype in dtypes):
        return canonical(frame.sparse.to_coo())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    common = np.result_type(bool, *dtypes)
    return _matrix_of(frame, lambda some: frame.iloc[:, some].to_numpy(common), common)


def _matrix_of(frame: Any, columns: Callable[[slice], np.ndarray], dtype: Any) -> Shaped[np.ndarray, "n p"]:
    """A large frame goes a few columns at a time into the array that the fit will use, which saves a copy."""
    if math.prod(frame.shape) <= SPARE_ENTRIES:
        return as_floats("X", columns(slice(None)), copy=False)
    matrix = scratch(frame.shape, dtype if np.dtype(dtype).itemsize < 8 else float)
    width = -(-frame.shape[1] // 16)
    for start in range(0, frame.shape[1], width):
        matrix[:, start : start + width] = columns(slice(start, start + width))
    return matrix


def _is_zero(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and value == 0


def learn_levels(name: str, column: Any) -> Levels | None:
    """A categorical column's levels in their declared order, a text column's in sorted order, or None for numbers."""
    values, kind = _read(name, column)
    if kind in _NUMERIC:
        return None
    _require_present(name, values)
    if kind == "categorical":
        levels = tuple(values.cat.categories.tolist())
    else:
        counts = values.value_counts().sort_index()
        levels = tuple(counts.index.tolist())
        if doubt := why_not_levels(levels, counts.to_numpy(int)):
            raise ValueError(
                f"column {name!r} of X {doubt}. Convert it or leave it out, "
                "or give it a categorical type if each value should have its own coefficient"
            )
    if (size := 8 * len(values) * len(levels)) > MOST_INDICATOR_BYTES:
        raise ValueError(
            f"column {name!r} of X has {len(levels)} levels, whose indicators would take {size / 2**30:.1f} GiB. "
            "Merge its rare levels, or leave it out"
        )
    return levels


def why_not_levels(texts: tuple[str, ...], counts: Int[np.ndarray, "k"]) -> str | None:
    """Why a text column with these distinct values is probably not meant as categories, if it is not."""
    for pattern, what in ((DATE, "dates or times"), (_NUMBER, "numbers written as text")):
        if (example := mostly(pattern, texts, counts)) is not None:
            return f"holds {what}, such as {example!r}"
    if len(texts) > min(max(counts.sum() / 2, 10), MOST_TEXT_LEVELS):
        return f"looks like an identifier or free text, with {len(texts)} different values in {counts.sum()} rows"
    return None


def mostly(pattern: re.Pattern[str], texts: tuple[str, ...], counts: Int[np.ndarray, "k"]) -> str | None:
    """The first text that matches, if those of most rows do."""
    matches = np.array([pattern.fullmatch(text.strip()) is not None for text in texts], bool)
    return texts[matches.argmax()] if 2 * counts[matches].sum() > counts.sum() else None


def numbers(name: str, column: Any) -> Float[np.ndarray, "n"]:
    """A numeric column, with NaN where a value is missing."""
    values, kind = _read(name, column)
    if kind not in _NUMERIC:
        raise ValueError(f"column {name!r} of X holds text or categories, but the model was fitted on numbers there")
    return values.to_numpy(float, na_value=np.nan)


def indicators(name: str, column: Any, levels: Levels) -> Bool[np.ndarray, "n k"]:
    """One column per level. None is dropped as a reference, since the penalty would make the fit depend on which."""
    import pandas as pd

    values = _read(name, column)[0]
    _require_present(name, values)
    codes = pd.Index(levels, tupleize_cols=False).get_indexer(values)
    if (codes < 0).any():
        row = int(np.argmax(codes < 0))
        known = ", ".join(map(repr, levels[:10])) + ", ..." * (len(levels) > 10)
        raise ValueError(
            f"column {name!r} of X has the level {values.tolist()[row]!r} at row {row}, which the model has not seen. "
            f"Its levels are {known}"
        )
    return pd.get_dummies(pd.Categorical.from_codes(codes, range(len(levels)))).to_numpy()


def _read(name: str, column: Any) -> tuple[Any, str]:
    """The column as a pandas series, and pandas' word for what it holds."""
    import pandas as pd

    if not isinstance(column, pd.Series):  # Polars, whose own to_pandas would need pyarrow
        dtype = column.dtype
        column = pd.Series(column.to_list(), dtype=object) if not dtype.is_numeric() else pd.Series(column.to_numpy())
        if type(dtype).__name__ == "Enum":
            column = column.astype(pd.CategoricalDtype(dtype.categories.to_list()))
        elif type(dtype).__name__ == "Categorical":  # its list of categories is shared with other columns
            column = column.astype("category")
    elif isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "biuf":
        declared = hasattr(column.dtype.pyarrow_dtype, "index_type")
        column = column.astype(object).astype("category" if declared else object)
    kind = "floating" if column.dtype.kind in "biuf" else pd.api.types.infer_dtype(column, skipna=True)
    if kind in _TEMPORAL:
        raise ValueError(
            f"column {name!r} of X holds dates or times. Turn them into numbers, such as days since a start, "
            "or into categories, such as the month, or leave the column out"
        )
    if kind not in _NUMERIC and kind not in ("categorical", "string"):
        types = " and ".join(sorted({type(value).__name__ for value in column.dropna()}))
        raise ValueError(f"column {name!r} of X must hold either real numbers or text, but holds {types} values")
    return column, kind


def _require_present(name: str, values: Any) -> None:
    rows = np.flatnonzero(values.isna())
    if len(rows):
        others = f" (and {len(rows) - 1} more)" if len(rows) > 1 else ""
        raise ValueError(
            f"column {name!r} of X has a missing value at row {rows[0]}{others}. "
            "Drop those rows, or fill them with a level of their own"
        )
