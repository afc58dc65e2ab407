"""Which cells are numbers, and which number each one is."""

import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int

from regjax.cli.files import TEXT
from regjax.cli.notes import Notes
from regjax.fitting.columns import listed

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "?"]
MARKS = {"point": (".", ","), "comma": (",", ".")}
"""Each convention's decimal mark and thousands mark."""
_GAPS = " \u00a0\u202f\u2009'’"
_PROOF = re.compile(r"(?![-+]?[1-9]\d{0,2}[.,]\d{3}$)[-+]?\d*([.,])\d")
"""The start of a number whose mark cannot be a thousands mark."""
_MISSING = pa.array([*MISSING, *map(str.upper, MISSING)])


def read_plain(column: pd.Series, decimal: str | None) -> tuple[Float[np.ndarray, "n"], str | None] | None:
    """A column of plain numbers and its decimal mark, if its first rows show one or it has none.

    Nearly every column of a large table is one, and Arrow converts it ten times faster than `Cells` examines it.
    """
    texts = pa.array(column.array)
    proof = next(filter(None, map(_PROOF.match, texts[:20].to_pylist())), None)
    texts = pc.if_else(pc.is_in(texts, _MISSING), None, texts)
    mark = None if proof is None else "point" if proof[1] == "." else "comma"
    if mark and decimal and mark != decimal:
        return None
    if mark != "point" and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if mark == "comma":
        texts = pc.replace_substring(texts, ",", ".")
    try:
        return np.asarray(pc.cast(texts, pa.float64())), mark
    except pa.ArrowInvalid:
        return None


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


class Evidence(NamedTuple):
    """What is known of a file's decimal marks, apart from the cells in question."""

    given: str | None
    separator: str | None
    proven: Mapping[str, str]
    """The marks of the plain columns."""
    remembered: Mapping[str, str]
    """The marks that the columns had when a model was fitted."""


def read_numbers(
    cells: Cells, columns: dict[str, int], rows: pd.Index, evidence: Evidence, notes: Notes
) -> tuple[dict[str, Float[np.ndarray, "n"]], dict[str, str]]:
    """The columns whose every cell is a number or missing, as numbers, and the decimal marks that were settled.

    A column such as 1.234, 5.678 is one under either decimal mark. It takes the mark that the other columns prove.
    """
    fitting, decimal = {}, evidence.given
    for name, j in columns.items():
        codes = cells.codes[:, j]
        missing = cells.marked_missing[codes]
        fitting[name] = [mark for mark in MARKS if (missing | ~np.isnan(cells.readings[mark][codes])).all()]
    settled = {**evidence.proven, **{name: marks[0] for name, marks in fitting.items() if len(marks) == 1}}
    proven, commas = set(settled.values()), [name for name, mark in settled.items() if mark == "comma"]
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
            usual = "point" if evidence.separator == "," and "." in text else None
            likely = proven | set(filter(None, [evidence.remembered.get(name, usual)]))
            if len(likely) != 1:
                raise ValueError(
                    f"{place}, which is {values['point'][first]:g} with a decimal point and {values['comma'][first]:g} "
                    "with a decimal comma. Pass --decimal point or --decimal comma"
                )
            mark = likely.pop()
            if MARKS[mark][1] in text:
                grouped.append(name)
                source = "other columns have" if proven else "the model's own table had"
                example = f"{text!r} is {values[mark][first]:g}, since {source} a decimal {mark}"
        numbers[name] = values[mark]
        if differs.any():
            settled[name] = mark
    if len(proven) > 1:
        notes.tell(f"Read {listed(commas)} with a decimal comma, though other columns have a decimal point.")
    if grouped:
        notes.tell(f"Read thousands marks in {listed(grouped)}: {example}.")
    return numbers, settled
