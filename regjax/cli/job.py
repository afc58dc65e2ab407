"""The main job: cross-validate a table, print the model, and save its figures."""

import json
import warnings
from typing import TYPE_CHECKING

import click
import numpy as np
from jaxtyping import Float

from regjax.alerts import ConvergenceWarning, NotUniqueWarning
from regjax.cli.notes import Notes
from regjax.cli.report import as_record, as_text
from regjax.cli.settings import LOSSES, Settings
from regjax.fitting.columns import Columns, listed
from regjax.fitting.summary import printable
from regjax.penalties import ElasticNet
from regjax.selection.cross_validation import cross_validate
from regjax.selection.curve import CrossValidation

if TYPE_CHECKING:
    from regjax.cli.table import Table


def run(table: "Table", settings: Settings, notes: Notes) -> None:
    y = _target(table, settings.loss, notes)
    if settings.figures:  # a folder that cannot be made should not cost a whole fit
        settings.output.mkdir(parents=True, exist_ok=True)
    if settings.cache:
        _enable_cache(notes)
    cv = _cross_validate(table, y, settings, notes)
    scale = _scales(table, cv.path.schema.columns)
    record = as_record(table, settings, cv)
    if not settings.as_json:
        click.echo(as_text(record, cv.best(settings.rule), scale))
    saved: dict[str, str] = {}
    if settings.figures:
        from regjax.cli.figures import save_figures

        title = f"{table.y.name}: {settings.penalty}, {settings.loss} loss"
        saved = save_figures(cv, scale, title, settings.output, settings.overwrite, notes)
    if settings.as_json:
        click.echo(json.dumps(record | {"figures": saved, "notes": notes}, indent=2, allow_nan=False))
    elif saved:
        click.echo(f"\nSaved {printable(' and '.join(saved.values()))}")


def _target(table: "Table", name: str, notes: Notes) -> np.ndarray:
    """The target, checked here so that a message can speak of the file's rows and the command's options."""
    y, loss, about = table.y, LOSSES[name], f"the target {table.y.name!r}"
    values = y.unique().tolist()
    if len(values) == 1:
        raise ValueError(f"{about} is {values[0]!r} in every row, so there is nothing to predict")
    if loss.classifies and len(values) == 2:
        whole = y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53
        return y.to_numpy(int if whole else None)
    if y.dtype == "category":
        fix = "Pass --loss logistic" if len(values) == 2 else "It must be numbers, or two classes for --loss logistic"
        raise ValueError(f"{about} holds {len(values)} labels: {listed(values, 5)}. {fix}")
    if not np.all(accepted := loss.accepts(y.to_numpy())):
        row = y.index[np.argmin(accepted)]
        raise ValueError(f"{about} must {loss.rule}, but has {y[row]:g} in row {row}. Correct it, or change --loss")
    if len(values) == 2 and name == "squared":
        notes.tell(f"The target {y.name!r} has two values. If they are classes, pass --loss logistic.")
    return y.to_numpy()


def _enable_cache(notes: Notes) -> None:
    from regjax.cache import enable_cache

    try:
        enable_cache()
    except OSError as error:
        notes.tell(f"Compiled code is not kept for the next run: {error}.")


def _cross_validate(table: "Table", y: np.ndarray, settings: Settings, notes: Notes) -> CrossValidation:
    with warnings.catch_warnings(record=True) as caught:
        for category in (ConvergenceWarning, NotUniqueWarning):
            warnings.simplefilter("always", category)
        cv = cross_validate(
            table.X,
            y,
            folds=settings.folds,
            score=settings.score,
            key=settings.seed,
            loss=LOSSES[settings.loss],
            penalty=ElasticNet(settings.l1_ratio),
            weights=table.weights,
            offset=table.offset,
        )
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        notes.tell(message)
    lams = np.asarray(cv.lams)
    if np.asarray(cv.index(settings.rule)) == lams.argmin():
        notes.tell("The weakest strength tried was chosen, so these data may need no penalty at all.")
    return cv


def _scales(table: "Table", columns: Columns) -> Float[np.ndarray, "p"]:
    """What the penalty multiplies each coefficient by: a numeric column's deviation, and 1 for a level."""
    numbers = table.X.select_dtypes("number").to_numpy(float)
    deviations = numbers - np.average(numbers, axis=0, weights=table.weights)
    scale = np.ones(columns.count)
    scale[columns.numeric & np.ones(columns.count, bool)] = np.average(deviations**2, 0, table.weights) ** 0.5
    return scale
