"""From a file to the rows that a saved model can predict, with each column read as the model knows it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from regjax.cli.files import read_cells, tidy
from regjax.cli.labels import not_numbers
from regjax.cli.notes import Notes, counted
from regjax.cli.numerals import MISSING
from regjax.cli.sheet import Names, Sheet, check_numbers
from regjax.fitting.columns import Columns, listed

_WHOLE = re.compile(r"(-?)0*(\d+?)([.,]00?)?")


class Request(NamedTuple):
    """The options that say how to read a file for a model."""

    keep: tuple[str, ...] = ()
    offset: str | None = None
    allow_missing: bool = False
    decimal: str | None = None
    encoding: str = "utf-8"


class Cases(NamedTuple):
    """A table's rows, indexed by row number. `X` and `offset` hold only those that can be predicted."""

    X: pd.DataFrame
    offset: pd.Series | None
    kept: pd.DataFrame


def read_cases(path: Path, columns: Columns, memory: dict[str, Any], request: Request, notes: Notes) -> Cases:
    """`memory` is how the model's own table was written: its separator, and each column's decimal mark."""
    variables = columns.variables or tuple(f"x{j}" for j in range(columns.count))
    levels = dict(zip(variables, columns.levels or (None,) * len(variables), strict=True))
    raw, separator = read_cells(path, variables, request.encoding, notes)
    names = Names(raw.columns)
    found = {variable: names.find("the model", variable) for variable in variables}
    if len(set(found.values())) < len(found):
        name = Counter(found.values()).most_common(1)[0][0]
        alike = [variable for variable in variables if found[variable] == name]
        raise ValueError(f"the model has the columns {listed(alike)}, but the table has only {name!r}")
    offset = None if request.offset is None else names.find("the offset", request.offset)
    keep = names.find_all("--keep", request.keep)
    if twice := {*found.values(), offset, *keep} & {*raw.columns[raw.columns.duplicated()]}:
        raise ValueError(f"more than one column is named {twice.pop()!r}. Rename one")
    places = {name: j for j, name in enumerate(raw.columns)}
    sheet = Sheet(path.name, raw, separator, {found[name] for name in variables if levels[name]}, request.decimal)
    sheet.note_footnote(notes)
    filled = sheet.filled.any(axis=1)
    if blank := raw.index[~filled & (raw.index < raw.index[filled][-1])].tolist():
        notes.tell(f"Skipped {counted(len(blank), 'blank row')}: {listed(blank, 5)}.")

    numeric = [found[name] for name in variables if not levels[name]] + ([] if offset is None else [offset])
    # Another separator is the sign of another program or country, of which the model knows nothing.
    marks = memory.get("decimal", {}) if memory.get("separator") == separator else {}
    marks = {found.get(name, name): mark for name, mark in marks.items()}
    numbers = sheet.numbers({name: places[name] for name in numeric}, marks, notes)[0]
    for name in numeric:
        if name not in numbers:
            raise ValueError(not_numbers(name, sheet.texts(places[name]), sheet.numeric(places[name])))
    frame = pd.DataFrame(numbers, raw.index)[filled]
    check_numbers(frame)
    gaps = frame.isna()
    for name in gaps.columns[gaps.any()]:
        _report(f"column {name!r} has no value", gaps.index[gaps[name]], request, notes)

    X = {}
    for variable, name in found.items():
        own = levels[variable]
        X[variable] = _coded(name, sheet.texts(places[name])[filled], own, request, notes) if own else frame[name]
    table = pd.DataFrame(X, frame.index)
    usable = table.notna().all(axis=1) & ~gaps.any(axis=1)
    kept = pd.DataFrame({name: sheet.texts(places[name])[filled] for name in keep}, frame.index)
    return Cases(table[usable], None if offset is None else frame[offset][usable], kept)


def _coded(name: str, texts: pd.Series, levels: Sequence[Any], request: Request, notes: Notes) -> pd.Categorical:
    """The cells as the model's levels. A spreadsheet turns 01 into 1 and true into TRUE, which still name one level."""
    exact, alike = defaultdict(list), defaultdict(list)
    for code, level in enumerate(levels):
        exact[tidy(str(level))].append(code)
        alike[_plainest(str(level))].append(code)
    codes, respelt, unseen = {}, [], []
    for text in texts.unique():
        matches = exact.get(tidy(text)) or alike.get(_plainest(text), [])
        codes[text] = matches[0] if len(matches) == 1 else -1
        if len(matches) == 1 and tidy(text) not in exact:
            respelt.append(f"{text!r} as {levels[matches[0]]!r}")
        elif len(matches) != 1 and text.lower() not in MISSING:
            unseen.append(text)
    if respelt:
        notes.tell(f"In column {name!r}, read {', '.join(respelt[:5])}{', and so on' * (len(respelt) > 5)}.")
    coded, strange = texts.map(codes).to_numpy(int), texts.isin(unseen).to_numpy()
    about = f"column {name!r} has {listed(unseen, 5)}, where the model knows only {listed(levels, 8)},"
    _report(about, texts.index[strange], request, notes)
    _report(f"column {name!r} has no value", texts.index[(coded < 0) & ~strange], request, notes)
    return pd.Categorical.from_codes(coded, pd.Index(levels, tupleize_cols=False))


def _plainest(text: str) -> str:
    text = " ".join(tidy(text).casefold().split())
    return (
        "".join(whole.groups()[:2])
        if (whole := _WHOLE.fullmatch(text))
        else {"true": "1", "false": "0"}.get(text, text)
    )


def _report(fault: str, rows: pd.Index, request: Request, notes: Notes) -> None:
    if not len(rows):
        return
    fault += f" in row{'s' * (len(rows) > 1)} {listed(rows.tolist(), 5)}"
    if not request.allow_missing:
        raise ValueError(f"{fault}. Correct that, or pass --allow-missing to leave such rows' predictions empty")
    notes.tell(f"No prediction where {fault}.")
