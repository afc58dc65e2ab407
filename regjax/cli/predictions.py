"""The second job: a saved model's prediction for every row of a table, as CSV or JSON."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from regjax.cli.cases import Cases, Request, read_cases
from regjax.cli.notes import Notes
from regjax.cli.numerals import MARKS
from regjax.cli.outputs import check_output
from regjax.fitting.results import Fit
from regjax.fitting.summary import printable
from regjax.losses import Cox
from regjax.saving.atomic import write_together
from regjax.saving.fields import field
from regjax.saving.files import read_file
from regjax.saving.losses import Unsaved

_FORMULA = re.compile(r"(?![-+]?[\d.,]+([eE][-+]?\d+)?\Z)(\s*[-+=@＝＋－＠]|[\t\r])")
"""The start of a cell that a spreadsheet would run. A signed number is safe."""


def run(
    model: Path, data: Path, request: Request, link: bool, output: Path | None, overwrite: bool, as_json: bool
) -> None:
    fit, memory = _read_model(model, link)
    if request.offset is not None and not fit.schema.has_offset:
        raise ValueError("--offset does not apply, because the model was fitted without one")
    request = request._replace(offset=request.offset or memory.get("offset"))
    if request.offset is None and fit.schema.has_offset:
        raise ValueError("the model was fitted with an offset. Name its column with --offset")
    if output is not None:
        check_output(output, [model, data], overwrite)
    notes = Notes()
    table = _predicted(fit, read_cases(data, fit.schema.columns, memory, request, notes), link)
    if as_json:
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        record = {"model": str(model), "data": data.name, "classes": fit.classes, "predictions": rows, "notes": notes}
        content = json.dumps(record, allow_nan=False, default=str) + "\n"
    else:
        content = _as_csv(table, on_terminal=output is None and sys.stdout.isatty())
    if output is None:
        click.echo(content.encode(errors="replace"), nl=False)
    else:
        write_together({output: content.encode(errors="replace")})
        click.echo(f"Saved {printable(str(output))}", err=True)


def _read_model(path: Path, link: bool) -> tuple[Fit, dict[str, Any]]:
    fit, table = read_file(path)
    if not isinstance(fit, Fit):
        raise ValueError(f"{path} holds a whole path. Save one of its fits, as with rj.save(path.best(), file)")
    if isinstance(fit.loss, Unsaved) and not fit.loss.recorded("identity") and not link:
        raise ValueError(
            f"{path} was fitted with a loss of your own, whose mean response needs its code. "
            "Pass --link for the linear predictor, or use rj.load(file, loss=...) in Python"
        )
    try:
        kinds = {"offset": str, "separator": str, "decimal": dict}
        memory = {key: field(table or {}, key, kind, optional=True) for key, kind in kinds.items()}
        if any(mark not in tuple(MARKS) for mark in (memory["decimal"] or {}).values()):
            raise ValueError('\'decimal\' must give "point" or "comma" for each column')
    except ValueError as error:
        raise ValueError(f"{path} cannot be loaded: in 'table', {error}") from None
    return fit, {key: value for key, value in memory.items() if value is not None}


def _predicted(fit: Fit, cases: Cases, link: bool) -> pd.DataFrame:
    """A row for each of the table's: its number, the columns to keep, and the predictions."""
    X, offset = cases.X, None if cases.offset is None else cases.offset.to_numpy()
    outputs = fit.output_names
    if offset is not None and outputs:
        raise ValueError("the model has an offset for each of its outputs, which one column cannot give. Use rj.load")
    stem = "link" if link else "relative_hazard" if isinstance(fit.loss, Cox) else "prediction"
    headings = [f"{stem}_{name}" for name in outputs] if outputs else [stem]
    if fit.classes is not None and not link:
        headings = [f"probability_{label}" for label in outputs or fit.classes[1:]]
    values = np.asarray(fit.predict(X, offset, "link" if link else "mean")) if len(X) else np.empty(0)
    predictions = pd.DataFrame(values.reshape(len(X), len(headings)), X.index, headings)
    if not (finite := np.isfinite(predictions).all(axis=1)).all():
        advice = "Check that row's values and units" + ", or pass --link" * (not link)
        raise ValueError(f"the prediction for row {finite.idxmin()} is not finite. {advice}")
    if fit.classes is not None and not link:
        labels = fit.predict(X, offset, "class").tolist() if len(X) else []
        predictions.insert(0, "predicted_class", pd.Series(labels, X.index, object))
    if clashes := cases.kept.columns.intersection(["row", *predictions]).tolist():
        raise ValueError(f"--keep names {clashes[0]!r}, which is also a column of the output. Rename it in the table")
    return cases.kept.join(predictions).reset_index(names="row")


def _as_csv(table: pd.DataFrame, on_terminal: bool) -> str:
    def as_text(value: Any) -> str:
        text = printable(str(value)) if on_terminal else str(value)
        return f"'{text}" if _FORMULA.match(text) else text

    texts = {name: column.map(as_text, "ignore") for name, column in table.items() if column.dtype.kind == "O"}
    return table.assign(**texts).rename(columns=as_text).to_csv(index=False, lineterminator="\n")
