"""Class labels of any kind, and the order that they are kept in."""

from typing import Any

import numpy as np


def as_labels(values: Any) -> np.ndarray:
    """The labels as an array. NumPy alone would turn the 1 or the NaN in a list of strings into text."""
    labels = np.asarray(values)
    mixed = labels.dtype.kind in "US" and isinstance(values, list | tuple) and len(set(map(type, values))) > 1
    return np.asarray(values, object) if mixed else labels


def distinct_labels(name: str, values: Any) -> tuple[Any, ...]:
    """The distinct labels, sorted. Those of one kind that has no order, such as an enum's, are sorted as text."""
    values = as_labels(values)
    try:
        found = set(values.ravel().tolist()) if values.dtype == object else np.unique(values).tolist()
        labels = [label.item() if isinstance(label, np.generic) else label for label in found]
        if not any(label is None or label != label for label in labels):
            unordered = len({type(label) for label in labels}) == 1 and labels[0].__lt__(labels[0]) is NotImplemented
            return tuple(sorted(labels, key=str) if unordered else sorted(labels))
    except TypeError:
        pass
    raise ValueError(f"{name} mixes kinds of labels, or has missing ones")
