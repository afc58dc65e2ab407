"""Numbers as JSON can hold them, and typed access to what a file says."""

from typing import Any

import numpy as np

_NOT_FINITE = {"NaN": np.nan, "Infinity": np.inf, "-Infinity": -np.inf}
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a whole number"}


def field(record: Any, key: str, kind: type = object, optional: bool = False) -> Any:
    """A value of that type. An optional one may be null or absent."""
    if not isinstance(record, dict) or (record.get(key) is None and not optional):
        raise ValueError(f"{key!r} is missing")
    value = record.get(key)
    if value is not None and kind is not object and type(value) is not kind:
        raise ValueError(f"{key!r} must be {_KINDS[kind]}")
    return value


def write_numbers(values: Any) -> Any:
    """A number or nested lists of them. Python prints a float with the digits that read back to the same bits."""
    values = np.asarray(values, float)
    if np.isfinite(values).all():
        return values.tolist()
    if values.ndim:
        return [write_numbers(part) for part in values]
    return "NaN" if np.isnan(values) else "Infinity" if values > 0 else "-Infinity"


def read_numbers(record: Any, key: str, shape: tuple[int, ...] = (), optional: bool = False) -> np.ndarray:
    """An array of that shape, or NaN for an optional one that is not there."""
    if (value := field(record, key, optional=optional)) is None:
        return np.full(shape, np.nan)
    entries = np.array(value, object)
    numbers = [_NOT_FINITE.get(entry) if type(entry) is str else entry for entry in entries.flat]
    fits = entries.shape == shape or (value == [] and shape[:1] == (0,))
    if not fits or not {type(number) for number in numbers} <= {int, float}:
        raise ValueError(f"{key!r} must be {f'numbers in the shape {shape}' if shape else 'a number'}")
    return np.array(numbers, float).reshape(shape)
