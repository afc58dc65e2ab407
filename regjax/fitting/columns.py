"""The columns of X: their names, and how a frame or an array becomes a matrix of numbers."""

import dataclasses
import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from regjax.arguments import as_floats
from regjax.design.memory import scratch
from regjax.fitting.compressed import canonical, is_sparse
from regjax.fitting.levels import Levels, indicators, learn_levels, numbers, plain_matrix
from regjax.penalties.factors import by_name


@dataclasses.dataclass(frozen=True)
class Columns:
    """What a model remembers about X, so that new rows can be read the same way.

    `count` and `names` are of the matrix, in which a frame's categorical column has become one column per level.
    """

    count: int
    names: tuple[str, ...] | None
    variables: tuple[str, ...] | None = None
    """The frame's own column names."""
    levels: tuple[Levels | None, ...] | None = None
    """Each variable's levels, or None for a numeric one. None as a whole if no variable has any."""

    @classmethod
    def learn(cls, X: Any) -> tuple["Columns", Any]:
        """The columns of training data, and its matrix."""
        if not is_frame(X):
            matrix = _matrix(X)
            return cls(matrix.shape[1], None), matrix
        labels = _labels(X)
        variables = tuple(labels)
        if (matrix := plain_matrix(X)) is not None:
            return cls(len(variables), variables, variables), matrix
        levels = tuple(learn_levels(name, X[label]) for name, label in labels.items())
        columns = cls.of(variables, levels)
        _require_distinct(columns.names or ())
        return columns, columns.read(X)

    @classmethod
    def of(cls, variables: tuple[str, ...], levels: tuple[Levels | None, ...]) -> "Columns":
        """The columns of a frame with these variables, each with its levels or None."""
        names: list[str] = []
        for name, own in zip(variables, levels, strict=True):
            names += [name] if own is None else [f"{name}={level}" for level in own]
        return cls(len(names), tuple(names), variables, None if set(levels) <= {None} else levels)

    def read(self, X: Any) -> Any:
        """The matrix of new rows. A frame's columns are matched by name, and any others that it has are ignored."""
        if is_frame(X):
            matrix = self._encode(X)
        elif self.levels is not None and np.shape(X)[1:] != (self.count,):
            raise ValueError("X must be a frame, because the model was fitted on one with categorical columns")
        else:
            matrix = _matrix(X)
        if matrix.shape[1] != self.count:
            raise ValueError(f"X has {matrix.shape[1]} columns, but the model was fitted on {self.count}")
        return matrix

    def _encode(self, frame: Any) -> np.ndarray:
        labels = _labels(frame)
        variables = self.variables or tuple(labels)
        if missing := [name for name in variables if name not in labels]:
            raise ValueError(f"X lacks columns that the model was fitted on: {listed(missing)}")
        if variables != tuple(labels):
            frame = frame[[labels[name] for name in variables]]
        if self.levels is None and (matrix := plain_matrix(frame)) is not None:
            return matrix
        matrix, ends = scratch((len(frame), self.count)), np.cumsum(np.bincount(self.owners, minlength=len(variables)))
        for name, own, end in zip(variables, self.levels or (None,) * len(variables), ends, strict=True):
            column = frame[labels[name]]
            values = numbers(name, column)[:, None] if own is None else indicators(name, column, own)
            matrix[:, end - values.shape[1] : end] = values
        return matrix

    @property
    def owners(self) -> np.ndarray:
        """For each column of the matrix, the position of the variable that it came from."""
        if self.levels is None:
            return np.arange(self.count)
        return np.repeat(np.arange(len(self.levels)), [1 if own is None else len(own) for own in self.levels])

    @property
    def numeric(self) -> Any:
        """Which columns of the matrix are not a level's indicator, or just True if all are."""
        return self.levels is None or np.array([own is None for own in self.levels])[self.owners]

    def spread(self, setting: str, values: Any, default: Any) -> Any:
        """A setting given by name or once per variable, as one value per column. Any other form is left as it is."""
        if (named := by_name(values)) is not None:
            return self._spread_named(setting, named, default)
        if self.levels is None or np.ndim(values := as_floats(setting, values)) == 0 or len(values) == self.count:
            return values
        if len(values) != len(self.levels):
            raise ValueError(
                f"{setting} has length {len(values)}, but X has {len(self.levels)} columns, "
                f"or {self.count} with one for each level"
            )
        return values[self.owners]

    def _spread_named(self, setting: str, named: dict[str, Any], default: Any) -> Any:
        if self.names is None or self.variables is None:
            raise ValueError(f"{setting} is given by name, but X is not a frame and its columns have no names")
        known = dict.fromkeys(self.variables + self.names)
        for name, value in named.items():
            if name not in known:
                raise ValueError(f"{setting} names {name!r}, which is not a column of X. {suggestion(name, known)}")
            if as_floats(f"{setting} for {name!r}", value).ndim or value is None:
                raise ValueError(f"{setting} for {name!r} must be one value, but is {value!r}")
        rest = np.broadcast_to(default, self.count)
        columns = zip(self.names, self.owners, rest, strict=True)
        return as_floats(setting, [named.get(name, named.get(self.variables[j], other)) for name, j, other in columns])


def listed(values: Sequence[Any], most: int = 10) -> str:
    """The first few values, for a message."""
    return ", ".join(map(repr, values[:most])) + (f" and {len(values) - most} more" if len(values) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The name that was probably meant, or else the names that there are."""
    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else f"The columns are {listed(list(folded.values()), 30)}"


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns") and hasattr(type(X), "to_numpy")


def _labels(frame: Any) -> dict[str, Any]:
    """Each column's label, by its name as text."""
    labels = frame.columns if isinstance(frame.columns, list) else frame.columns.tolist()
    names = list(map(str, labels))
    _require_distinct(names)
    return dict(zip(names, labels, strict=True))


def _require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}")


def _matrix(X: Any) -> Any:
    if is_sparse(X):
        return canonical(X)
    if hasattr(X, "shifted"):  # it is stored in some other way, and makes its own design
        return X
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError("X holds dates or times. Turn them into numbers, such as days since a start")
    # A large array of narrower numbers is widened as it is shifted, which saves a copy.
    large = type(X) is np.ndarray and X.size > 2**20 and X.dtype.isnative and np.can_cast(X.dtype, float)
    matrix = X if large or isinstance(X, jax.Array) else as_floats("X", X, copy=False)
    if matrix.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has shape {matrix.shape}. For one column, pass X[:, None]")
    return matrix
