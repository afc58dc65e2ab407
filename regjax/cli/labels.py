"""Text columns: their levels, and the signs that one was not meant as categories."""

import re
import unicodedata

import numpy as np
import pandas as pd
from jaxtyping import Bool

from regjax.cli.files import tidy
from regjax.cli.notes import Notes, option_for
from regjax.cli.numerals import MISSING
from regjax.fitting.columns import listed
from regjax.fitting.levels import DATE, mostly, why_not_levels

# Such as $12, 12 kg, 80 m2, 5%, (3.1), 4.2-, <0.5 and EUR 12.50, but not A1 or Zone 3.
_AMOUNT = re.compile(r"\W*\d[\d.,\s]*([^\d.,\s]\D*[23]?)?|\D+\d[\d,.]*[.,]\d+\W*")


def as_labels(texts: pd.Series) -> pd.Categorical:
    """Labels in sorted order, with those that are numbers first and by value."""
    tidied = {text: tidy(text) for text in texts.dropna().unique()}
    levels = pd.Series(sorted(set(tidied.values())), dtype=object)
    order = pd.to_numeric(levels, errors="coerce").to_numpy(float).argsort(stable=True)
    return pd.Categorical(texts.map(tidied), levels[order])


def check_labels(name: str, labels: pd.Series, numeric: Bool[np.ndarray, "2 n"], role: str | None) -> None:
    """Refuses a column of text that was probably meant as something else.

    `numeric` says which cells are numbers under each decimal mark. A predictor has no `role`.
    """
    declare = option_for("categorical", name)
    ways = f"the column out with {option_for('drop', name)}, or pass {declare} if these are labels"
    counts = labels.value_counts(sort=False)
    counts = counts[~counts.index.str.lower().isin(MISSING)]
    texts, rows = tuple(counts.index), counts.to_numpy()
    dates = mostly(DATE, texts, rows)
    amounts = mostly(_AMOUNT, texts, rows) or 2 * numeric.any(axis=0).sum() >= rows.sum()
    if (amounts and not dates) or role not in (None, "target"):
        advice = {None: f", or leave {ways}", "target": f", or pass {declare} if they are classes"}
        raise ValueError(not_numbers(name, labels, numeric) + advice.get(role, ""))
    if doubt := why_not_levels(texts, rows):
        fix = f"Turn them into numbers, such as days since a start, or leave {ways}" if dates else f"Leave {ways}"
        raise ValueError(f"column {name!r} {doubt}. {'The target must be numbers or classes' if role else fix}")
    spellings: dict[str, str] = {}
    for text in texts:
        first = spellings.setdefault(" ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split()), text)
        if first != text:
            rare, common = sorted((first, text), key=counts.get)
            raise ValueError(
                f"column {name!r} has {rare!r} in row {(labels == rare).idxmax()}, and {common!r} elsewhere. "
                f"Spell them alike, or pass {declare} if they differ"
            )


def not_numbers(name: str, labels: pd.Series, numeric: Bool[np.ndarray, "2 n"]) -> str:
    """Which cell keeps a column from being read as numbers."""
    present = labels.notna() & ~labels.astype(object).str.lower().isin(MISSING)
    odd = labels[present & ~numeric[numeric.sum(axis=1).argmax()]]
    others = f" (and {len(odd) - 1} more)" if len(odd) > 1 else ""
    return (
        f"column {name!r} should hold numbers, but has {odd.iloc[0]!r} in row {odd.index[0]}{others}. "
        "Write plain numbers with one kind of decimal mark, and no units, words or brackets"
    )


def note_labels(X: pd.DataFrame, declared: set[str], notes: Notes) -> None:
    for name, column in X.select_dtypes("category").items():
        levels = column.cat.categories.tolist()
        if name not in declared:
            notes.tell(f"Column {name!r} is text, so each value has its own coefficient: {listed(levels, 5)}.")
        counts = column.value_counts(sort=False)
        if lone := counts.index[counts == 1].tolist():
            notes.tell(f"In column {name!r}, each of these is in one row only, and may be a slip: {listed(lone, 5)}.")
        if gaps := [level for level in levels if level.lower() in MISSING]:
            notes.tell(f"In column {name!r}, {listed(gaps)} counts as a level. Only an empty cell is missing there.")
