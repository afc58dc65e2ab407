"""From a file's cells to the target, the predictors and the weights, with nothing changed unless the user is told."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regjax.cli.files import overfull, read_cells, tidy, unclosed
from regjax.cli.labels import as_labels, check_labels, note_labels
from regjax.cli.notes import Notes, counted, option_for
from regjax.cli.numerals import Cells, read_numbers
from regjax.fitting.columns import listed, suggestion


class Reading(NamedTuple):
    """The options that say how to read a file."""

    target: str
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    offset: str | None = None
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


def read_table(path: Path, reading: Reading, notes: Notes) -> Table:
    raw, separator = read_cells(path, reading.target, reading.encoding, notes)
    names = list(raw.columns)
    roles, dropped, declared = _match_options(names, reading)
    is_text = np.array([dtype.kind == "O" for dtype in raw.dtypes], bool)
    declared |= {name for name, dtype in zip(names, raw.dtypes, strict=True) if dtype == "category"} - {*roles.values()}
    cells, places = Cells.of(raw.loc[:, is_text]), np.cumsum(is_text) - 1
    filled = np.ones(raw.shape, bool)
    filled[:, is_text], filled[:, ~is_text] = (
        (cells.texts != "").to_numpy(bool)[cells.codes],
        raw.loc[:, ~is_text].notna(),
    )
    if not filled.any():
        raise ValueError(f"{path.name} has a header, but no rows below it")
    if separator is not None:
        _check_rows(cells, raw.index, filled, separator)
    used = _used_columns(names, filled, roles, dropped, notes)

    # Columns that are left out or hold codes are no evidence of the file's decimal mark.
    candidates = {name: places[j] for name, j in used.items() if is_text[j] and name not in declared}
    numbers = read_numbers(cells, candidates, raw.index.to_numpy(), reading.decimal, separator, notes)
    columns: dict[str, Any] = {}
    for name, j in used.items():
        if name in numbers:
            columns[name] = numbers[name]
        elif not is_text[j]:
            column = raw.iloc[:, j]
            columns[name] = as_labels(column.map(_code, "ignore")) if name in declared else column
        else:
            codes = cells.codes[:, places[j]]
            # Among predictors' labels, "NA" or "None" is as often a label as a gap, and is harmless as one.
            texts = cells.texts.take(codes).astype(object)
            missing = cells.marked_missing[codes] & ~texts.isin(["None", "none"]).to_numpy()
            missing = missing if name in roles.values() else ~filled[:, j]
            columns[name] = as_labels(texts.reset_index(drop=True).mask(missing))
            truths = texts.str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(float)
            if name not in declared and (np.isfinite(truths) | cells.marked_missing[codes]).all():
                columns[name] = truths  # as a boolean column of a Parquet file or a frame is
            elif name not in declared:
                numeric = np.isfinite([values[codes] for values in cells.readings.values()])
                role = next((role for role, other in roles.items() if other == name), None)
                check_labels(name, pd.Series(columns[name], raw.index), numeric, role)
    frame = _complete(pd.DataFrame(columns, raw.index)[filled.any(axis=1)], roles, reading.drop_missing, notes)
    _check_numbers(frame.select_dtypes("number"), roles)
    X = frame.drop(columns=list(roles.values()))
    note_labels(X, declared, notes)
    _note_row_numbers(X, notes)
    return Table(path.name, X, *(frame.get(roles.get(role)) for role in ("target", "weights", "offset")))


def _match_options(names: list[str], reading: Reading) -> tuple[dict[str, str], set[str], set[str]]:
    """The target, weights and offset by role, the columns to leave out, and those declared categorical."""
    known = dict.fromkeys(name for name in names if name)

    def find(option: str, given: str) -> str:
        given = tidy(given)
        alike = [given] if given in known else [name for name in known if name.casefold() == given.casefold()]
        if len(alike) == 1:
            return alike[0]
        hint = suggestion(given, known)
        if len(known) < 2:
            hint = "The file needs a row of names, separated by commas, semicolons, tabs or |"
        raise ValueError(f"--{option} names {given!r}, which is not a column. {hint}")

    def find_all(option: str) -> set[str]:
        lists = ([given] if tidy(given) in known else given.split(",") for given in getattr(reading, option))
        return {find(option, given) for names in lists for given in names if given.strip()}

    given = {role: getattr(reading, role) for role in ("target", "weights", "offset")}
    roles = {role: find(role, name) for role, name in given.items() if name is not None}
    dropped, declared = find_all("drop"), find_all("categorical")
    uses = [*roles.items(), *(("drop", name) for name in dropped)]
    uses += [("categorical", name) for name in declared - dropped - {roles["target"]}]
    for name, count in Counter(name for _, name in uses).items():
        if count > 1:
            options = " and ".join(f"--{option}" for option, other in uses if other == name)
            raise ValueError(f"{options} name the same column, {name!r}. Give it to one of them")
    return roles, dropped, declared


def _check_rows(cells: Cells, rows: pd.Index, filled: np.ndarray, separator: str) -> None:
    if filled[:, -1].any():  # the spare column
        raise ValueError(overfull(rows[filled[:, -1].argmax()]))
    # Two stray quotation marks make one cell of all the rows between them.
    swallowing = cells.texts.str.contains("\n", regex=False).to_numpy(bool)
    for i, j in np.argwhere(swallowing[cells.codes]):
        text = cells.texts[cells.codes[i, j]]
        if text.count(separator) >= filled.shape[1] - 2 and re.search(rf"{re.escape(separator)} ?[-.]?\d", text):
            raise ValueError(unclosed(rows[i]))
    readable = ~np.isnan(cells.readings["point"]) | ~np.isnan(cells.readings["comma"])
    numbers, words = readable[cells.codes], (~readable & ~cells.marked_missing)[cells.codes]
    numeric = numbers.sum(axis=0) > words.sum(axis=0)
    prose = words & numeric & ~numbers.any(axis=1, keepdims=True)
    if numeric.sum() > 1 and prose.any():
        i, j = np.argwhere(prose)[0]
        raise ValueError(
            f"row {rows[i]} has {cells.texts[cells.codes[i, j]]!r} and no numbers, like a footnote, a row of units "
            "or a second header. Delete it"
        )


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


def _check_numbers(numbers: pd.DataFrame, roles: dict[str, str]) -> None:
    values = numbers.to_numpy(float)
    for i, j in np.argwhere(np.isinf(values))[:1]:
        raise ValueError(
            f"column {numbers.columns[j]!r} is infinite in row {numbers.index[i]}. Correct it, or empty it"
        )
    if "weights" in roles and (negative := numbers[roles["weights"]] < 0).any():
        raise ValueError(
            f"the weights in column {roles['weights']!r} must not be negative, as in row {negative.idxmax()}"
        )
    totals = np.isclose(values[-1], values[:-1].sum(axis=0), rtol=1e-3, atol=0) & ((values[:-1] != 0).sum(axis=0) > 2)
    if totals.sum() >= max(2, len(totals) / 2):
        raise ValueError(f"row {numbers.index[-1]} holds the totals of the rows above it. Delete it")


def _note_row_numbers(X: pd.DataFrame, notes: Notes) -> None:
    numbers = X.select_dtypes("number")
    values = numbers.to_numpy(float)
    counting = (np.diff(values, axis=0) > 0).all(axis=0) & (values % 1 == 0).all(axis=0) & (len(X) > 10)
    for name in numbers.columns[counting]:
        notes.tell(f"Column {name!r} counts up like a row number. If it is one, pass {option_for('drop', name)}.")


def _code(number: float) -> str:
    return str(number).removesuffix(".0")
