"""All that the command computes: the split, the cross-validation, the stable variables and the test scores."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from regjax.alerts import ConvergenceWarning, NotUniqueWarning
from regjax.cli.notes import Notes
from regjax.cli.settings import Settings
from regjax.cli.table import Table
from regjax.cli.target import huber_delta
from regjax.fitting.columns import Columns
from regjax.fitting.results import Fit
from regjax.penalties import Lasso
from regjax.selection.cross_validation import cross_validate
from regjax.selection.curve import CrossValidation
from regjax.selection.holdout import FinalScore, Part, SealedRows, hold_out
from regjax.selection.stability import StabilitySelection, stability_selection


@dataclasses.dataclass(frozen=True)
class Study:
    table: Table
    settings: Settings
    train: Part
    cv: CrossValidation
    fit: Fit
    scale: Float[np.ndarray, "p"]
    """What the penalty multiplies each coefficient by: a numeric column's deviation, and 1 for a level."""
    stable: StabilitySelection | None
    tested: list[tuple[FinalScore, FinalScore]]
    """Each test score of the model, and of the first and emptiest model on its path."""


def conduct(table: Table, y: np.ndarray, settings: Settings, notes: Notes) -> Study:
    """The test rows are set aside first, and play no part in anything but their own scores."""
    train, test = Part(table.X, y, table.weights, table.offset, None, np.arange(len(y))), None
    if settings.hold_out is not None:
        split: dict[str, Any] = {"stratify": settings.loss == "multinomial" or None, "key": settings.seed}
        with _renaming("share", "--hold-out"):
            train, test = hold_out(table.X, y, settings.hold_out, weights=train.weights, offset=train.offset, **split)
    if settings.loss == "huber" and settings.delta is None:
        settings.delta = huber_delta(train.y)
        notes.tell(f"Errors beyond {settings.delta:g} count as outliers, by the target's spread. --delta changes that.")
    model: dict[str, Any] = {"loss": settings.make_loss(), "penalty": settings.make_penalty()}
    model |= {"weights": train.weights, "offset": train.offset, "key": settings.seed}
    with _warnings_as_notes(notes), _renaming("folds", "--folds"):
        cv = cross_validate(train.X, train.y, folds=settings.folds, score=settings.score, **model)
        fit = cv.best(settings.rule)
        stable = _select(train, fit.schema.columns, settings, model, notes) if settings.stability else None
    if np.asarray(cv.index(settings.rule)) == np.argmin(np.asarray(cv.lams)):
        notes.tell("The weakest strength tried was chosen, so these data may need no penalty at all.")
    tested = [] if test is None else _test(test, fit, cv.path[0], settings, y)
    return Study(table, settings, train, cv, fit, _scales(train, fit.schema.columns), stable, tested)


@contextlib.contextmanager
def _renaming(argument: str, option: str) -> Iterator[None]:
    """An error that starts with a function's argument names the command's option instead."""
    try:
        yield
    except ValueError as error:
        raise ValueError(re.sub(rf"^{argument}\b", option, str(error))) from None


@contextlib.contextmanager
def _warnings_as_notes(notes: Notes) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        for category in (ConvergenceWarning, NotUniqueWarning):
            warnings.simplefilter("always", category)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        notes.tell(message.partition(" Raise max_steps")[0])  # advice that no option can follow


def _select(
    train: Part, columns: Columns, settings: Settings, model: dict[str, Any], notes: Notes
) -> StabilitySelection:
    if model["penalty"].smooth:
        notes.tell("Stability selection used the lasso, since ridge keeps every variable.")
        model = model | {"penalty": Lasso()}
    X, count = train.X, train.X.shape[1]
    if settings.penalty != "group-lasso":
        # The two indicators of a column with two levels say the same. They would split its vote, and count twice.
        levels = dict(zip(X, columns.levels or (), strict=False))
        pairs = {name: own[1] for name, own in levels.items() if own is not None and len(own) == 2}
        single = {f"{name}={level}": X[name] == level for name, level in pairs.items()}
        X, count = (
            pd.concat([X.drop(columns=list(pairs)), pd.DataFrame(single, X.index)], axis=1),
            columns.count - len(pairs),
        )
        model = model | {"standardize": dict.fromkeys(single, False) or True}
    # The most at which one variable is expected by chance. But under 3, a few real ones split the vote and none wins.
    budget = settings.budget or max(int(np.sqrt((2 * settings.threshold - 1) * count + 1e-9)), min(count // 2, 3), 1)
    with _renaming("q", "--budget"):
        return stability_selection(X, train.y, budget, settings.resamples, settings.threshold, **model)


def _test(
    test: SealedRows, fit: Fit, empty: Fit, settings: Settings, y: np.ndarray
) -> list[tuple[FinalScore, FinalScore]]:
    """The score that chose the strength, and those that are easier to read."""
    plain = {"logistic": ["auc", "misclassification"], "multinomial": ["misclassification"]}
    proportions = settings.loss == "logistic" and len(set(y.tolist())) > 2
    scores = list(dict.fromkeys([settings.score, *(["mae"] if proportions else plain.get(settings.loss, ["mae"]))]))
    if settings.loss == "cox":  # its deviance grows with the rows at risk, so the test's would seem far better
        scores = ["concordance"]
    # The second look chooses nothing: it gives the first something to be compared with.
    looks = test.score(fit, scores), test.score(empty, scores, i_accept_an_optimistic_score=True)
    return list(zip(*looks, strict=True))


def _scales(train: Part, columns: Columns) -> Float[np.ndarray, "p"]:
    numbers = train.X.select_dtypes("number").to_numpy(float)
    weights = np.ones(len(numbers)) if train.weights is None else train.weights.to_numpy()
    shares = weights / weights.sum()
    scale = np.ones(columns.count)
    scale[columns.numeric & np.ones(columns.count, bool)] = (shares @ (numbers - shares @ numbers) ** 2) ** 0.5
    return scale
