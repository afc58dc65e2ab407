"""A level or a class as JSON. Text, truth values and finite numbers are themselves, and any other names its type."""

import datetime
import decimal
import fractions
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regjax.saving.fields import field, read_numbers, write_numbers


class _Type(NamedTuple):
    holds: Callable[[Any], bool]
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _pandas() -> Any:
    import pandas as pd

    return pd


def _of(kind: type) -> Callable[[Any], bool]:
    return lambda label: isinstance(label, kind)


def _of_pandas(name: str) -> Callable[[Any], bool]:
    return lambda label: type(label).__name__ == name and isinstance(label, getattr(_pandas(), name))


def _write_moment(moment: datetime.datetime) -> list[str | None]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _in_zone(moment: datetime.datetime, zone: str | None) -> datetime.datetime:
    return moment if zone is None else moment.astimezone(zoneinfo.ZoneInfo(zone))


# A subclass comes before its base.
_TYPES = {
    "float": _Type(_of(float), write_numbers, lambda value: float(read_numbers({"value": value}, "value"))),
    "bytes": _Type(_of(bytes), bytes.hex, bytes.fromhex),
    "decimal": _Type(_of(decimal.Decimal), str, decimal.Decimal),
    "fraction": _Type(
        _of(fractions.Fraction),
        lambda label: list(label.as_integer_ratio()),
        lambda pair: fractions.Fraction(pair[0], pair[1]),
    ),
    "uuid": _Type(_of(uuid.UUID), str, uuid.UUID),
    "tuple": _Type(_of(tuple), lambda label: write_labels(label), lambda parts: tuple(map(_read_label, parts))),
    "timestamp": _Type(
        _of_pandas("Timestamp"), _write_moment, lambda pair: _in_zone(_pandas().Timestamp(pair[0]), pair[1])
    ),
    "datetime": _Type(
        _of(datetime.datetime), _write_moment, lambda pair: _in_zone(datetime.datetime.fromisoformat(pair[0]), pair[1])
    ),
    "date": _Type(_of(datetime.date), datetime.date.isoformat, datetime.date.fromisoformat),
    "time": _Type(_of(datetime.time), datetime.time.isoformat, datetime.time.fromisoformat),
    "nanoseconds": _Type(_of_pandas("Timedelta"), lambda label: label.value, lambda count: _pandas().Timedelta(count)),
    "microseconds": _Type(
        _of(datetime.timedelta),
        lambda label: label // datetime.timedelta(microseconds=1),
        lambda count: datetime.timedelta(microseconds=count),
    ),
    "period": _Type(
        _of_pandas("Period"),
        lambda label: [label.start_time.isoformat(), label.freqstr],
        lambda pair: _pandas().Period(*pair),
    ),
    "interval": _Type(
        _of_pandas("Interval"),
        lambda label: [*write_labels((label.left, label.right)), label.closed],
        lambda parts: _pandas().Interval(*map(_read_label, parts)),
    ),
}


def write_labels(labels: tuple[Any, ...]) -> list[Any]:
    return [_write_label(label.item() if isinstance(label, np.generic) else label) for label in labels]


def read_labels(record: Any, key: str) -> tuple[Any, ...] | None:
    if (written := field(record, key, list, optional=True)) is None:
        return None
    labels = tuple(map(_read_label, written))
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"{key!r} must list distinct labels")
    return labels


def _write_label(label: Any) -> Any:
    if isinstance(label, str | int) or (isinstance(label, float) and np.isfinite(label)):
        return label
    for name, kind in _TYPES.items():
        if kind.holds(label):
            return {"type": name, "value": kind.write(label)}
    raise ValueError(
        f"the label {label!r} cannot be saved, because reading a {type(label).__name__} back would mean importing "
        "code that a file names. Fit on labels that are text, numbers, dates or intervals"
    )


def _read_label(written: Any) -> Any:
    if isinstance(written, str | int | float):
        return written
    try:
        return _TYPES[written["type"]].read(written["value"])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(f"{written!r} is not a label") from None
