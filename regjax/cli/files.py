"""From a file to its cells, under their column names. pandas does the parsing."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regjax.cli.notes import Notes, counted

TEXT = pd.StringDtype("pyarrow")  # a fraction of the memory of Python's strings
SEPARATORS = "\t;,|"
HEADER_ROWS = 100
"""How far down a file its header may be."""
_WORD = re.compile(r"[^\W\d]")


def tidy(text: str) -> str:
    """Text without what nobody can see: padding, and the two ways of storing an accent."""
    return unicodedata.normalize("NFC", text.replace("\0", "").strip())


def read_cells(path: Path, wanted: Collection[str], encoding: str, notes: Notes) -> tuple[pd.DataFrame, str | None]:
    """The table, indexed by row number, and the separator if the file had one.

    A text file's cells are all text, "" where empty, and its rows are numbered as a spreadsheet numbers them.
    """
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device. Save its contents to a file, and pass that")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise ValueError(f"{path.name} is a workbook. Save the sheet as CSV, and pass that")
    if path.suffix.lower() in (".parquet", ".parq", ".pq"):
        return _read_parquet(path), None
    above, separator, width = _find_header(path, wanted, encoding)
    # One spare column takes the separator that some programs end each row with.
    rows = _read_text(path, encoding, sep=separator, skiprows=above, names=range(width + 1), skipinitialspace=True)
    rows.index += above + 1
    if above:
        notes.tell(f"The header is row {above + 1}. Skipped {counted(above, 'row')} above it.")
    return rows.iloc[1:].set_axis([tidy(name) for name in rows.iloc[0]], axis=1), separator


def _find_header(path: Path, wanted: Collection[str], encoding: str) -> tuple[int, str, int]:
    """The number of rows above the header, its separator and its width.

    The header is the row that names most of the wanted columns. A title may name one too, so among equals the row with
    the most words wins. If none names any, that is the row whose names the error lists.
    """
    lines = _read_text(path, encoding, sep="\x1f", quoting=csv.QUOTE_NONE, names=[0], usecols=[0], nrows=HEADER_ROWS)[0]
    if not "".join(lines).strip():
        raise ValueError(f"{path.name} is empty")
    csv.field_size_limit(2**31 - 1)  # under the wrong separator, a wide row is one field
    wanted, candidates = {tidy(name).casefold() for name in wanted}, []
    for separator in SEPARATORS:
        for above, fields in enumerate(csv.reader(lines + "\n", delimiter=separator, skipinitialspace=True)):
            named = len(wanted.intersection(map(str.strip, tidy("\x1f".join(fields)).casefold().split("\x1f"))))
            candidates.append((named, (above, separator, fields)))
    most = max(named for named, _ in candidates)
    places = [place for named, place in candidates if named == most]
    above, separator, fields = max(places, key=lambda place: (sum(map(bool, map(_WORD.search, place[2]))), -place[0]))
    return above, separator, len(fields)


def _read_text(path: Path, encoding: str, **layout: Any) -> pd.DataFrame:
    as_text = {"header": None, "index_col": False, "dtype": TEXT, "na_filter": False, "skip_blank_lines": False}
    chunked = len(layout["names"]) < 500  # twice as fast for a tall table, but each chunk has a cost for each column
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            return pd.read_csv(path.absolute(), encoding=encoding, low_memory=chunked, **as_text, **layout)
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding: "
            "--encoding cp1252 for Excel's plain CSV in Western Europe and America, --encoding utf-16 for Unicode text"
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # each kind of compression has exceptions of its own
        raise ValueError(f"{path.name} cannot be read: {_explained(str(error).strip())}") from None


def _explained(error: str) -> str:
    if found := re.search(r"Expected \d+ fields in line (\d+)", error):
        return overfull(int(found[1]))
    if found := re.search(r"EOF inside string starting at row (\d+)", error):
        return unclosed(int(found[1]) + 1)
    return error


def overfull(row: int) -> str:
    return (
        f"row {row} has more cells than the header has names. "
        "Name every column, and put quotes around any value that holds the separator"
    )


def unclosed(row: int) -> str:
    return f'a quotation mark in row {row} is not closed there. Remove it, or write it as "" within quotes'


def _read_parquet(path: Path) -> pd.DataFrame:
    """Numbers stay numbers, a categorical column stays one, and every other type becomes text."""
    try:
        frame = pd.read_parquet(path.absolute(), dtype_backend="numpy_nullable")
    except (ValueError, OSError, NotImplementedError) as error:
        raise ValueError(f"{path.name} cannot be read as Parquet: {error}") from None
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame] or [])
    columns = []
    for _, column in frame.items():
        if column.dtype.kind in "iu":  # a float would change a long code
            columns.append(column.reset_index(drop=True))
        elif column.dtype.kind in "bf" or pd.api.types.infer_dtype(column) in ("decimal", "boolean"):
            columns.append(pd.Series(column.to_numpy(float, na_value=np.nan)))
        else:
            text = column.astype(object).map(str).where(column.notna(), "").to_numpy(object)
            columns.append(pd.Series(text, dtype="category" if column.dtype == "category" else object))
    cells = pd.DataFrame(dict(enumerate(columns))).set_axis([tidy(str(name)) for name in frame.columns], axis=1)
    return cells.set_axis(range(1, len(cells) + 1))
