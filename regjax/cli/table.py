"""From a file's cells to the target, the predictors and the weights, with nothing changed unless the user is told."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regjax.cli.files import read_cells
from regjax.cli.labels import as_labels, check_labels, note_labels
from regjax.cli.notes import Notes, counted, option_for
from regjax.cli.numerals import MISSING
from regjax.cli.sheet import Names, Sheet, check_numbers
from regjax.fitting.columns import listed

ROLES = ("target", "weights", "offset", "event")


class Reading(NamedTuple):
    """The options that say how to read a file."""

    target: str
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    offset: str | None = None
    event: str | None = None
    drop_missing: bool = False
    decimal: str | None = None
    encoding: str = "utf-8"


class Table(NamedTuple):
    """The data of a fit, indexed by row number."""

    source: str
    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None = None
    offset: pd.Series | None = None
    event: pd.Series | None = None
    separator: str | None = None
    marks: Mapping[str, str] = {}
    """Each numeric column's decimal mark, where the file showed one."""
    dropped: Sequence[str] = ()


def read_table(path: Path, reading: Reading, notes: Notes) -> Table:
    raw, separator = read_cells(path, [reading.target], reading.encoding, notes)
    roles, dropped, declared = _match_options(Names(raw.columns), reading)
    declared |= {name for name, dtype in raw.dtypes.items() if dtype == "category"} - {*roles.values()}
    sheet = Sheet(path.name, raw, separator, declared, reading.decimal)
    sheet.note_footnote(notes)
    used = _used_columns(list(raw.columns), sheet.filled, roles, dropped, notes)

    # Columns that are left out or hold codes are no evidence of the file's decimal mark.
    columns, marks = sheet.numbers({name: j for name, j in used.items() if name not in declared}, {}, notes)
    for name in (name for name in used if name not in columns):
        texts, role = sheet.texts(used[name]), next((role for role, other in roles.items() if other == name), None)
        # Among predictors' labels, "NA" or "None" is as often a label as a gap, and is harmless as one.
        gaps = texts.str.lower().isin(MISSING) & ~texts.isin(["None", "none"]) if role else texts == ""
        columns[name] = as_labels(texts.mask(gaps))
        if name not in declared:
            check_labels(name, pd.Series(columns[name], raw.index), sheet.numeric(used[name]), role)
    frame = pd.DataFrame({name: columns[name] for name in used}, raw.index)[sheet.filled.any(axis=1)]
    check_numbers(frame.select_dtypes("number"))
    frame = _complete(frame, roles, reading.drop_missing, notes)
    _check_weights(frame.get(roles.get("weights")), notes)
    X = frame.drop(columns=list(roles.values()))
    note_labels(X, declared, notes)
    _note_idle_columns(X, notes)
    if len(set(marks.values())) == 1:  # a column of whole numbers would have had the others' mark
        marks = dict.fromkeys(frame.select_dtypes("number"), *set(marks.values()))
    by_role = (frame.get(roles.get(role)) for role in ROLES)
    return Table(path.name, X, *by_role, separator=separator, marks=marks, dropped=sorted(dropped))  # type: ignore[misc]


def _match_options(names: Names, reading: Reading) -> tuple[dict[str, str], set[str], set[str]]:
    """The columns that have a role, by role, the columns to leave out, and those declared categorical."""
    roles = {role: names.find(f"--{role}", given) for role in ROLES if (given := getattr(reading, role)) is not None}
    dropped, declared = (set(names.find_all(f"--{key}", getattr(reading, key))) for key in ("drop", "categorical"))
    uses = [*roles.items(), *(("drop", name) for name in dropped)]
    uses += [("categorical", name) for name in declared - dropped - {roles["target"]}]
    for name, count in Counter(name for _, name in uses).items():
        if count > 1:
            options = " and ".join(f"--{option}" for option, other in uses if other == name)
            raise ValueError(f"{options} name the same column, {name!r}. Give it to one of them")
    return roles, dropped, declared


def _used_columns(
    names: list[str], filled: np.ndarray, roles: dict[str, str], dropped: set[str], notes: Notes
) -> dict[str, int]:
    used, empty = {}, []
    for j, (name, has_values) in enumerate(zip(names, filled.any(axis=0), strict=True)):
        if name in dropped or not (name or has_values):
            continue
        if not name and j == 0:
            notes.tell("Left out the first column, which has no name, as row labels.")
        elif not name:
            raise ValueError(f"column {j + 1} has values but no name. Name it in the header, or delete it")
        elif name in used:
            raise ValueError(f"more than one column is named {name!r}. Rename one")
        elif has_values:
            used[name] = j
        elif name in roles.values():
            raise ValueError(f"column {name!r} has no values")
        else:
            empty.append(name)
    if empty:
        notes.tell(f"Left out {listed(empty)}, with no values.")
    if len(used) == len(roles):
        raise ValueError(f"no column is left to predict {roles['target']!r} from")
    return used


def _complete(frame: pd.DataFrame, roles: dict[str, str], drop_missing: bool, notes: Notes) -> pd.DataFrame:
    """The rows that have every value."""
    missing = frame.isna()
    rows, columns = frame.index[missing.any(axis=1)], list(frame.columns[missing.any()])
    if not len(rows):
        return frame
    where = f"in {listed(columns, 5)} (row{'s' * (len(rows) > 1)} {listed(rows.tolist(), 5)})"
    if drop_missing and len(rows) < len(frame):
        notes.tell(f"Left out {len(rows):,} of {counted(len(frame), 'row')} for missing values {where}.")
        frame = frame[~missing.any(axis=1)]
        labels = frame.select_dtypes("category")
        return frame.assign(**{name: labels[name].cat.remove_unused_categories() for name in labels})
    ways = ["Fill them in"] + ["leave those rows out with --drop-missing"] * (len(rows) < len(frame))
    if predictors := [name for name in columns if name not in roles.values()]:
        ways.append(f"leave a column out, as with {option_for('drop', missing[predictors].sum().idxmax())}")
    raise ValueError(
        f"values are missing from {len(rows):,} of {counted(len(frame), 'row')}, {where}. {', or '.join(ways)}"
    )


def _check_weights(weights: pd.Series | None, notes: Notes) -> None:
    if weights is None:
        return
    if (negative := weights < 0).any():
        raise ValueError(f"the weights in column {weights.name!r} must not be negative, as in row {negative.idxmax()}")
    if zeros := weights.index[weights == 0].tolist():
        notes.tell(f"A weight of zero leaves out {counted(len(zeros), 'row')}: {listed(zeros, 5)}.")


def _note_idle_columns(X: pd.DataFrame, notes: Notes) -> None:
    numbers = X.select_dtypes("number")
    values = numbers.to_numpy(float)
    steps = np.diff(values, axis=0)
    for name in numbers.columns[(steps > 0).all(axis=0) & (len(X) > 10)]:
        if (numbers[name] % 1 == 0).all():
            notes.tell(f"Column {name!r} counts up like a row number. If it is one, pass {option_for('drop', name)}.")
    if constant := numbers.columns[~steps.any(axis=0)].tolist():
        notes.tell(f"Every row has the same value in {listed(constant)}, so the model can learn nothing there.")
