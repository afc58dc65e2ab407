"""What comes with each row of X: its target, its weight and its offset."""

from typing import Any

import numpy as np

from regjax.arguments import as_floats, is_traced, require, require_finite
from regjax.losses import Loss


def read_target(
    y: Any, n: int, loss: Loss, classes: tuple[Any, ...] | None = None
) -> tuple[Any, tuple[Any, ...] | None]:
    """The target as numbers in the loss's range, and the two labels that 0 and 1 stand for, if it had any."""
    if loss.classifies and not is_traced(y):
        y, classes = _encode(np.asarray(y), classes)
    y = _by_row("y", y, n)
    if y.ndim == 2 and y.shape[1] == 1 and not loss.outputs(y):
        y = y[:, 0]
    if y.ndim > 1 and loss.by_row and not loss.outputs(y):
        raise ValueError(f"y must be one value per row, but has shape {y.shape}")
    require("y", y, loss.accepts(y), loss.rule)
    return y, classes


def read_weights(weights: Any, n: int) -> Any:
    if weights is None:
        return None
    weights = _with_shape("weights", _by_row("weights", weights, n), (n,))
    require("weights", weights, weights >= 0, "not be negative")
    if not is_traced(weights) and not weights.any():
        raise ValueError("weights are all zero")
    return weights


def read_offset(offset: Any, shape: tuple[int, ...]) -> Any:
    if offset is None:
        return None
    if np.ndim(offset) == 0:
        offset = as_floats("offset", offset) + np.zeros(shape)
    return _with_shape("offset", _by_row("offset", offset, shape[0]), shape)


def _by_row(name: str, values: Any, n: int) -> Any:
    values = as_floats(name, values)
    if values.ndim == 0 or len(values) != n:
        raise ValueError(f"{name} has length {len(values) if values.ndim else 'none'}, but X has {n} rows")
    require_finite(name, values)
    return values


def _with_shape(name: str, values: Any, shape: tuple[int, ...]) -> Any:
    if values.shape not in (shape, (*shape, 1)):
        raise ValueError(f"{name} must have shape {shape}, but has shape {values.shape}")
    return values.reshape(shape)


def _encode(y: np.ndarray, classes: tuple[Any, ...] | None) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """Two labels of any kind become 0 and 1, in sorted order. Numbers in [0, 1] stay as they are."""
    numeric = y.dtype.kind in "biuf"
    if classes is None:
        if numeric and (not np.isfinite(y).all() or ((y >= 0) & (y <= 1)).all()):
            return y, None
        try:
            labels = np.unique(y).tolist()
        except TypeError:
            raise ValueError("y mixes kinds of labels, or has missing ones") from None
        if len(labels) != 2:
            if numeric:
                return y, None
            raise ValueError(f"y must have two classes, but has {len(labels)}: {', '.join(map(repr, labels[:5]))}")
        classes = tuple(labels)
    if (unknown := (y != classes[0]) & (y != classes[1])).any():
        raise ValueError(
            f"y has the label {y[unknown].tolist()[0]!r}, but the classes are {classes[0]!r} and {classes[1]!r}"
        )
    return y == classes[1], classes
