"""The columns of X: their names, and how a frame or an array becomes a matrix of numbers."""

import dataclasses
import sys
from collections import Counter
from typing import Any

import jax

from regjax.arguments import as_floats


@dataclasses.dataclass(frozen=True)
class Columns:
    """What a model remembers about X, so that new rows can be read the same way."""

    count: int
    names: tuple[str, ...] | None

    @classmethod
    def learn(cls, X: Any) -> tuple["Columns", Any]:
        """The columns of training data, and its matrix."""
        matrix = _matrix(X)
        return cls(matrix.shape[1], _names(X)), matrix

    def read(self, X: Any) -> Any:
        """The matrix of new rows. A frame's columns are matched by name."""
        names = _names(X)
        if names is not None and self.names is not None and names != self.names:
            labels = dict(zip(names, X.columns, strict=True))
            if missing := [name for name in self.names if name not in labels]:
                raise ValueError(f"X lacks columns that the model was fitted on: {', '.join(map(repr, missing[:10]))}")
            X = X[[labels[name] for name in self.names]]
        matrix = _matrix(X)
        if matrix.shape[1] != self.count:
            raise ValueError(f"X has {matrix.shape[1]} columns, but the model was fitted on {self.count}")
        return matrix


def _names(X: Any) -> tuple[str, ...] | None:
    if not hasattr(X, "columns"):
        return None
    names = tuple(map(str, X.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}")
    return names


def _matrix(X: Any) -> Any:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        raise ValueError("X is a sparse matrix, and regjax takes dense data only: pass X.toarray()")
    try:
        matrix = X if isinstance(X, jax.Array) else as_floats("X", X, copy=False)
    except ValueError:
        for label in getattr(X, "columns", ()):
            as_floats(f"column {label!r} of X", X[label])
        raise
    if matrix.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has shape {matrix.shape}. For one column, pass X[:, None]")
    return matrix
