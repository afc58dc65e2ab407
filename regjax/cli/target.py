"""The target, checked here so that a message can speak of the file's rows and the command's options."""

import numpy as np
import pandas as pd

from regjax.cli.notes import Notes, counted
from regjax.cli.settings import Settings
from regjax.cli.table import Table
from regjax.fitting.columns import listed

MOST_CLASSES = 50


def read_target(table: Table, settings: Settings, notes: Notes) -> np.ndarray:
    y, loss, about = table.y, settings.make_loss(), f"the target {table.y.name!r}"
    values = y.unique().tolist()
    if len(values) == 1 and table.event is None:
        raise ValueError(f"{about} is {values[0]!r} in every row, so there is nothing to predict")
    if settings.loss == "multinomial" or (loss.classifies and len(values) == 2):
        return _classes(y, about, settings, notes)
    if y.dtype == "category":
        fix = f"Pass --loss {'logistic' if len(values) == 2 else 'multinomial'} to predict them as classes"
        raise ValueError(f"{about} holds {len(values)} labels: {listed(values, 5)}. {fix}")
    if table.event is not None:
        return _outcomes(y, table.event)
    if not np.all(accepted := loss.accepts(y.to_numpy())):
        row = y.index[np.argmin(accepted)]
        other = "pass --loss multinomial for more classes" if loss.classifies else "change --loss"
        raise ValueError(f"{about} must {loss.rule}, but has {y[row]:g} in row {row}. Correct it, or {other}")
    if len(values) == 2 and settings.loss == "squared":
        notes.tell(f"The target {y.name!r} has two values. If they are classes, pass --loss logistic.")
    return y.to_numpy()


def huber_delta(y: np.ndarray) -> float:
    """Huber's 1.345 deviations, of the target itself. No fixed number would suit every unit."""
    distances = np.abs(y - np.median(y))
    deviation = 1.4826 * np.median(distances) or 1.2533 * np.mean(distances) or 1.0  # most values may be equal
    return float(f"{1.345 * deviation:.3g}")


def _classes(y: pd.Series, about: str, settings: Settings, notes: Notes) -> np.ndarray:
    whole = y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53
    labels = y.to_numpy(int if whole else None)
    counts = pd.Series(labels).value_counts()
    if len(counts) > MOST_CLASSES:
        raise ValueError(
            f"{about} has {len(counts):,} different values, and the command takes up to {MOST_CLASSES} classes. "
            "Merge some, or change --loss if it is a measurement"
        )
    rarest, count = counts.index.tolist()[-1], int(counts.iloc[-1])
    if count < (least := 2 if settings.hold_out is None else 3):
        raise ValueError(
            f"{about} is {rarest!r} in only {counted(count, 'row')} (row {y.index[labels == rarest][0]}), and a class "
            f"needs {least} to be both learnt and scored. Correct it, merge it with another class, or leave it out"
        )
    if count < 2 * settings.folds:
        notes.tell(f"The class {rarest!r} has only {count} rows, so little can be learnt about it.")
    return labels


def _outcomes(time: pd.Series, event: pd.Series) -> np.ndarray:
    if (odd := ~event.isin([0, 1])).any():
        raise ValueError(
            f"column {event.name!r} has {event[odd.idxmax()]:g} in row {odd.idxmax()}. "
            "Write 1 where the event was seen, and 0 where the row was censored"
        )
    if not event.any():
        raise ValueError(f"column {event.name!r} is 0 in every row, so there is no event to predict")
    return np.column_stack([time, event])
