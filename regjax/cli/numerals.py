"""Which cells are numbers, and which number each one is."""

import dataclasses
import re

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from regjax.cli.files import TEXT
from regjax.cli.notes import Notes
from regjax.fitting.columns import listed

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "?"]
MARKS = {"point": (".", ","), "comma": (",", ".")}
"""Each convention's decimal mark and thousands mark."""
_GAPS = " \u00a0\u202f\u2009'’"


@dataclasses.dataclass(frozen=True)
class Cells:
    """A table of text. Each distinct text is examined once, which keeps both tall and wide tables quick."""

    codes: Int[np.ndarray, "n p"]
    texts: pd.Series
    marked_missing: Bool[np.ndarray, "k"]
    readings: dict[str, Float[np.ndarray, "k"]]
    """Each text's value under each decimal mark, or NaN if it has none."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Cells":
        columns = [pd.Series(dtype=TEXT), *(column.astype(TEXT) for _, column in table.items())]
        codes, distinct = pd.concat(columns, ignore_index=True).factorize()
        texts = pd.Series(distinct).str.strip()
        return cls(
            codes.reshape(table.shape, order="F"),
            texts,
            texts.str.lower().isin(MISSING).to_numpy(bool),
            {name: _values(texts, *marks) for name, marks in MARKS.items()},
        )


def _values(texts: pd.Series, decimal: str, thousands: str) -> Float[np.ndarray, "k"]:
    mark, gap = re.escape(decimal), f"[{thousands}{_GAPS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}({gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}"
    number = rf"([-+−]?((({whole})({mark}[0-9]*)?|{mark}[0-9]+)([eE][-+]?[0-9]+)?|[iI]nf(inity)?))"
    valid = texts.str.fullmatch(number).to_numpy(bool)
    values = np.full(len(texts), np.nan)
    plain = texts[valid].str.replace(gap, "", regex=True).str.replace(decimal, ".").str.replace("−", "-")
    values[valid] = plain.astype("float64[pyarrow]").to_numpy(float)
    return values


def read_numbers(
    cells: Cells, columns: dict[str, int], rows: np.ndarray, decimal: str | None, separator: str | None, notes: Notes
) -> dict[str, Float[np.ndarray, "n"]]:
    """The columns whose every cell is a number or missing, as numbers.

    A column such as 1.234, 5.678 is one under either decimal mark. It takes the mark that the other columns prove.
    """
    fitting = {}
    for name, j in columns.items():
        codes = cells.codes[:, j]
        missing = cells.marked_missing[codes]
        fitting[name] = [mark for mark in MARKS if (missing | ~np.isnan(cells.readings[mark][codes])).all()]
    proven = {marks[0] for marks in fitting.values() if len(marks) == 1}
    numbers, grouped = {}, []
    for name, marks in fitting.items():
        codes = cells.codes[:, columns[name]]
        if not marks:
            continue
        values = {mark: cells.readings[mark][codes] for mark in MARKS}
        differs = (values["point"] != values["comma"]) & ~cells.marked_missing[codes]
        first = np.argmax(differs if len(marks) == 2 else np.isnan(values[decimal or marks[0]]) & differs)
        text = cells.texts[codes[first]]
        place = f"column {name!r} has {text!r} in row {rows[first]}"
        if decimal is not None and decimal not in marks:
            raise ValueError(
                f"{place}, which is not a number with a decimal {decimal}. Correct it, or change --decimal"
            )
        mark = decimal or marks[0]
        if decimal is None and len(marks) == 2 and differs.any():
            # Between commas, a point needs no proof: that is plain CSV.
            likely = proven | ({"point"} if separator == "," and "." in text else set())
            if len(likely) != 1:
                raise ValueError(
                    f"{place}, which is {values['point'][first]:g} with a decimal point and {values['comma'][first]:g} "
                    "with a decimal comma. Pass --decimal point or --decimal comma"
                )
            mark = likely.pop()
            if MARKS[mark][1] in text:
                grouped.append(name)
                example = f"{text!r} is {values[mark][first]:g}, since other columns have a decimal {mark}"
        numbers[name] = values[mark]
    if len(proven) > 1:
        commas = [name for name, marks in fitting.items() if marks == ["comma"]]
        notes.tell(f"Read {listed(commas)} with a decimal comma, though other columns have a decimal point.")
    if grouped:
        notes.tell(f"Read thousands marks in {listed(grouped)}: {example}.")
    return numbers
