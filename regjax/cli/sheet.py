"""A file's cells as columns of numbers or of text, for a fit and for a prediction alike."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from regjax.cli.files import overfull, tidy, unclosed
from regjax.cli.notes import Notes
from regjax.cli.numerals import Cells, Evidence, read_numbers, read_plain
from regjax.fitting.columns import suggestion


class Names:
    """A header's names, which may be typed in another letter case if only one matches."""

    def __init__(self, names: Iterable[str]) -> None:
        self.known = dict.fromkeys(name for name in names if name)
        self.folded = defaultdict(list)
        for name in self.known:
            self.folded[name.casefold()].append(name)

    def find(self, asker: str, given: str) -> str:
        given = tidy(given)
        alike = [given] if given in self.known else self.folded[given.casefold()]
        if len(alike) == 1:
            return alike[0]
        hint = suggestion(given, self.known)
        if len(self.known) < 2:
            hint = "The file needs a row of names, separated by commas, semicolons, tabs or |"
        raise ValueError(f"{asker} names {given!r}, which is not a column. {hint}")

    def find_all(self, asker: str, lists: Iterable[str]) -> list[str]:
        """The columns in options that each hold one name, or several between commas."""
        parts = ([given] if tidy(given) in self.known else given.split(",") for given in lists)
        return list(dict.fromkeys(self.find(asker, given) for names in parts for given in names if given.strip()))


class Sheet:
    """The cells of `read_cells`, refused if a row is not one of data. The `labelled` columns will be read as text."""

    def __init__(
        self, source: str, raw: pd.DataFrame, separator: str | None, labelled: Collection[str], decimal: str | None
    ) -> None:
        self.raw, self.separator, self.decimal = raw, separator, decimal
        self.filled = np.empty(raw.shape, bool, order="F")
        self.plain: dict[int, tuple[np.ndarray, str | None]] = {}
        for j, (name, column) in enumerate(raw.items()):
            if column.dtype.kind != "O":
                self.plain[j] = column.to_numpy(float, na_value=np.nan), None
                self.filled[:, j] = ~np.isnan(self.plain[j][0])
            elif separator and name not in labelled and (found := read_plain(column, decimal)):
                self.plain[j] = found
                self.filled[:, j] = (column != "").to_numpy(bool) if np.isnan(found[0]).any() else True
        others = [j for j in range(raw.shape[1]) if j not in self.plain]
        self.cells, self.places = Cells.of(raw.iloc[:, others]), {j: place for place, j in enumerate(others)}
        self.filled[:, others] = (self.cells.texts != "").to_numpy(bool)[self.cells.codes]
        if not self.filled.any():
            raise ValueError(f"{source} has a header, but no rows below it")
        if separator is not None:
            self._check_rows(separator)

    def numbers(
        self, columns: dict[str, int], remembered: Mapping[str, str], notes: Notes
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """Those of the columns that hold numbers or truth values, with NaN for a gap, and their decimal marks."""
        plain = {name: self.plain[j] for name, j in columns.items() if j in self.plain}
        others = {name: self.places[j] for name, j in columns.items() if j in self.places}
        proven = {name: mark for name, (_, mark) in plain.items() if mark}
        evidence = Evidence(self.decimal, self.separator, proven, remembered)
        numbers, marks = read_numbers(self.cells, others, self.raw.index, evidence, notes)
        for name in others.keys() - numbers.keys():
            truths = self.texts(columns[name]).str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(float)
            if (np.isfinite(truths) | self.cells.marked_missing[self.cells.codes[:, others[name]]]).all():
                numbers[name] = truths  # as a boolean column of a Parquet file or a frame is
        return numbers | {name: values for name, (values, _) in plain.items()}, marks

    def texts(self, j: int) -> pd.Series:
        """A column as it was written, with "" for an empty cell."""
        column = self.raw.iloc[:, j]
        if column.dtype.kind == "O":
            return column.astype(object).str.strip()
        written = ["" if pd.isna(number) else str(number).removesuffix(".0") for number in column.tolist()]
        return pd.Series(written, column.index, object)

    def numeric(self, j: int) -> Bool[np.ndarray, "2 n"]:
        """Which cells of a column of text are numbers, under each decimal mark."""
        return ~np.isnan([values[self.cells.codes[:, self.places[j]]] for values in self.cells.readings.values()])

    def note_footnote(self, notes: Notes) -> None:
        """A last row with one cell of text may be a footnote, or a case whose other values are missing."""
        counts = self.filled.sum(axis=1)
        last = np.flatnonzero(counts)[-1]
        if counts[last] == 1 < np.median(counts) - 1 and (j := int(self.filled[last].argmax())) in self.places:
            text = self.cells.texts[self.cells.codes[last, self.places[j]]]
            notes.tell(f"Row {self.raw.index[last]} holds only {text!r}. If that is a footnote, delete it.")

    def _check_rows(self, separator: str) -> None:
        cells, rows = self.cells, self.raw.index
        if self.filled[:, -1].any():  # the spare column
            raise ValueError(overfull(rows[self.filled[:, -1].argmax()]))
        # Two stray quotation marks make one cell of all the rows between them.
        swallowing = cells.texts.str.contains("\n", regex=False).to_numpy(bool)
        for i, j in np.argwhere(swallowing[cells.codes]):
            text = cells.texts[cells.codes[i, j]]
            fills_a_row = text.count(separator) >= self.raw.shape[1] - 2
            if fills_a_row and re.search(rf"{re.escape(separator)} ?[-.]?\d", text):
                raise ValueError(unclosed(rows[i]))
        readable = ~np.isnan(cells.readings["point"]) | ~np.isnan(cells.readings["comma"])
        numbers, words = readable[cells.codes], (~readable & ~cells.marked_missing)[cells.codes]
        numeric = numbers.sum(axis=0) > words.sum(axis=0)
        has_number, count = numbers.any(axis=1), numeric.sum()
        for values, _ in self.plain.values():
            present = ~np.isnan(values)
            has_number, count = has_number | present, count + present.any()
        if count > 1 and (prose := words & numeric & ~has_number[:, None]).any():
            i, j = np.argwhere(prose)[0]
            raise ValueError(
                f"row {rows[i]} has {cells.texts[cells.codes[i, j]]!r} and no numbers, like a footnote, a row of "
                "units or a second header. Delete it"
            )


def check_numbers(numbers: pd.DataFrame) -> None:
    """Refuses an infinite value, and a last row of totals."""
    values = numbers.to_numpy(float)
    for i, j in np.argwhere(np.isinf(values))[:1]:
        raise ValueError(
            f"column {numbers.columns[j]!r} is infinite in row {numbers.index[i]}. Correct it, or empty it"
        )
    above = np.nan_to_num(values[:-1])
    totals = np.isclose(values[-1], above.sum(axis=0), rtol=1e-3, atol=0) & ((above != 0).sum(axis=0) > 2)
    if totals.sum() >= max(2, len(totals) / 2):
        raise ValueError(f"row {numbers.index[-1]} holds the totals of the rows above it. Delete it")
