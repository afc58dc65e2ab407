"""What comes with each row of X: its target, its weight and its offset."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from regjax.arguments import as_floats, is_traced, require, require_finite
from regjax.losses import Cox, Loss, Multinomial
from regjax.losses.labels import as_labels, distinct_labels
from regjax.precision import working_dtype

Labels = tuple[Any, ...]


def read_target(y: Any, n: int, loss: Loss, classes: Labels | None = None) -> tuple[Any, Labels | None]:
    """The target as numbers in the loss's range, and its labels: the classes, or the names of a frame's targets.

    New rows for a fitted model are read with the `classes` that its training rows gave.
    """
    if isinstance(loss, Cox):
        y = _outcomes(y, n)
    elif isinstance(loss, Multinomial):
        y, classes = _proportions(y, n, classes or loss.classes)
    elif _is_table(y) and not loss.classifies:
        y, classes = _by_name(y, classes)
    elif loss.classifies:
        y, classes = _binary(as_floats("y", y) if is_traced(y) else as_labels(y), classes)
    y = _by_row("y", y, n)
    if y.ndim == 2 and y.shape[1] == 1 and not loss.outputs(y):
        y = y[:, 0]
    if y.ndim > 1 and loss.by_row and not loss.outputs(y):
        several = ", or a row of targets" if loss.outputs(y.reshape(n, -1)) else ""
        raise ValueError(f"y must be one value per row{several}, but has shape {y.shape}")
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


def _is_table(y: Any) -> bool:
    """Whether y has several columns."""
    if hasattr(y, "shape"):
        return len(y.shape) > 1 and y.shape[1:] != (1,)
    return isinstance(y, list | tuple) and len(y) > 0 and np.size(y[0]) > 1


def _by_name(y: Any, names: Labels | None) -> tuple[Any, Labels | None]:
    """A table's columns, in the order of `names` if both have names."""
    if not hasattr(y, "columns"):
        return y, names
    given = tuple(y.columns)
    if len(set(given)) < len(given):
        raise ValueError(f"y has columns of the same name: {_listed(given)}")
    if names is not None and set(given) != set(names):
        raise ValueError(f"y has the columns {_listed(given)}, but the model was fitted to {_listed(names)}")
    return y[list(names or given)], names or given


def _outcomes(y: Any, n: int) -> Any:
    """Times and events as two columns: from a table, a pair of columns, or an array with two fields."""
    names = getattr(getattr(y, "dtype", None), "names", None) or list(getattr(y, "columns", ()))
    if len(names) == 2:
        # The order is (time, event), unless the names or a column of booleans say otherwise.
        first, second = (str(name).lower() for name in names)
        flags = [np.asarray(y[name]).dtype == bool for name in names]
        swapped = first in ("event", "status") or second in ("time", "duration") or flags == [True, False]
        y = tuple(y[name] for name in (names[::-1] if swapped else names))
    if isinstance(y, tuple | list) and len(y) == 2 and (n != 2 or isinstance(y, tuple)):
        columns = [_with_shape("y", _by_row("y", column, n), (n,)) for column in y]
        y = (jnp if is_traced(columns) else np).stack(columns, axis=1)
    y = _by_row("y", y, n)
    if y.shape != (n, 2):
        raise ValueError(f"y must have the two columns time and event for the Cox loss, but has shape {y.shape}")
    if not is_traced(y) and working_dtype() != y.dtype:
        y[:, 0] = np.unique(y[:, 0], return_inverse=True)[1]  # only their order counts, and rounding would tie them
    return y


def _binary(y: Any, classes: Labels | None) -> tuple[Any, Labels | None]:
    """Two labels of any kind become 0 and 1, in sorted order. Numbers in [0, 1] stay as they are."""
    if classes is None:
        numeric = y.dtype.kind in "biuf"
        if y.dtype == bool:
            return y, (False, True)
        if is_traced(y) or (numeric and (not np.isfinite(y).all() or ((y >= 0) & (y <= 1)).all())):
            return y, None
        classes = distinct_labels("y", y)
        if len(classes) != 2:
            if numeric:
                return y, None
            advice = ". rj.losses.Multinomial() takes more" if len(classes) > 2 else ""
            raise ValueError(f"y must have two classes, but has {len(classes)}: {_listed(classes)}{advice}")
    matches = _matches(y, classes)
    return jnp.where(matches.any(axis=-1), matches[..., 1], jnp.nan) if is_traced(y) else matches[..., 1], classes


def _proportions(y: Any, n: int, classes: Labels | int | None) -> tuple[Any, Labels]:
    """A column for each class, from labels or from a table that has them already."""
    if not _is_table(y):
        return _indicators(as_floats("y", y) if is_traced(y) else as_labels(y), classes)
    labels, count = (classes, len(classes)) if isinstance(classes, tuple) else (None, classes)
    y, names = _by_name(y, None if labels == tuple(range(count or 0)) else labels)
    y = _by_row("y", y, n)
    if y.shape != (n, count or y.shape[1]):
        raise ValueError(f"y must have a column for each of the {count or 'K'} classes, but has shape {y.shape}")
    total = y.sum(axis=1, keepdims=True)
    # Proportions that were rounded would tilt the direction in which the loss is flat. Others are left to be refused.
    xp = jnp if is_traced(y) else np
    return y / xp.where(abs(total - 1) <= 1e-5, total, 1), labels or names or tuple(range(y.shape[1]))


def _indicators(y: Any, classes: Labels | int | None) -> tuple[Any, Labels]:
    """One label per row becomes a column for each class."""
    if classes is None and is_traced(y):
        raise ValueError("y is traced, so the loss must be told its classes: rj.losses.Multinomial(classes=...)")
    if isinstance(classes, int) and (is_traced(y) or (y.dtype.kind in "iuf" and np.isin(y, range(classes)).all())):
        classes = tuple(range(classes))
    if not isinstance(classes, tuple):
        count, classes = classes, distinct_labels("y", y)
        if len(classes) < 2 or len(classes) != (count or len(classes)):
            raise ValueError(
                f"y must have {count or 'at least two'} classes, but has {len(classes)}: {_listed(classes)}"
            )
        if count is None and len(classes) > max(y.size / 2, 20):
            raise ValueError(
                f"y has {len(classes)} different values in {y.size} rows, so it looks like a measurement and not a "
                "class. If they are classes, say so with rj.losses.Multinomial(classes=...)"
            )
    return _matches(y[:, 0] if y.ndim == 2 else y, classes), classes


def _matches(y: Any, classes: Labels) -> Any:
    """Whether each label is each class, along a new last axis."""
    if is_traced(y):
        if np.asarray(classes).dtype.kind not in "biuf":
            raise ValueError(f"y is traced and so holds numbers, but the classes are {_listed(classes)}")
        return y[..., None] == np.asarray(classes)
    if unknown := [label for label in distinct_labels("y", y) if label not in classes]:
        raise ValueError(f"y has the label {unknown[0]!r}, but the classes are {_listed(classes)}")
    y = y.astype(object) if y.dtype.kind in "mM" else y
    return np.stack([y == label for label in classes], axis=-1)


def _listed(labels: Labels) -> str:
    shown = [repr(label) for label in labels[:8]]
    return " and ".join(shown) if len(shown) == 2 else ", ".join(shown) + ", ..." * (len(labels) > 8)
