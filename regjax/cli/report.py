"""The report: one HTML file that needs no other, for readers who are not statisticians."""

import base64
import importlib.metadata
import importlib.resources
import re
from collections.abc import Sequence
from typing import Any

import jinja2
import markupsafe
import numpy as np

from regjax.cli.record import described
from regjax.cli.study import Study
from regjax.fitting.summary import printable

_PROPER = re.compile(r"(mcp|scad|slope)|^\w|cox|huber|poisson|tweedie")


def as_page(study: Study, record: dict[str, Any], drawings: dict[str, bytes], notes: Sequence[str]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_visible
    )
    environment.filters |= {"number": _number, "to_error": _to_error, "count": "{:,}".format, "percent": _percent}
    template = importlib.resources.files("regjax.cli").joinpath("report.html").read_text("utf-8")
    table, fit = study.table, study.fit
    return environment.from_string(template).render(
        record,
        version=importlib.metadata.version("regjax"),
        model=_PROPER.sub(_spelt, described(study.settings)),
        notes=notes,
        # As an image, a drawing can neither run code nor clash with another's identifiers.
        figures={name: base64.b64encode(svg).decode() for name, svg in drawings.items()},
        variables=list(table.X),
        categorical=list(table.X.select_dtypes("category")),
        dropped=table.dropped,
        weights=getattr(table.weights, "name", None),
        offset=getattr(table.offset, "name", None),
        spread=_spread(study, record),
        terms=_terms(study),
        left_out=[name for name in fit.names or () if name not in record["coef"]],
        empty_baseline=not np.asarray(study.cv.path.coef)[0].any(),
    )


def _terms(study: Study) -> list[dict[str, Any]]:
    """The kept columns, the weightiest first."""
    columns = study.fit.schema.columns
    coef = np.asarray(study.fit.coef).reshape(columns.count, -1)
    effects, numeric = coef * study.scale[:, None], columns.numeric & np.ones(columns.count, bool)
    kept = np.flatnonzero(coef.any(axis=1))
    sizes = np.abs(effects).max(axis=1)
    with np.errstate(over="ignore"):
        return [
            {
                "name": (columns.names or ())[j],
                "coef": coef[j],
                "step": study.scale[j] if numeric[j] else None,
                "effects": effects[j],
                "factor": np.exp(effects[j, 0]),
                "size": sizes[j] / (sizes.max() or 1),
            }
            for j in kept[np.argsort(-sizes[kept], stable=True)]
        ]


def _spread(study: Study, record: dict[str, Any]) -> dict[str, Any]:
    """How the target is distributed over the training rows, with no weights."""
    y = study.train.y
    if record["classes"] is not None:
        return {"counts": [(label, int(np.sum(y == label))) for label in record["classes"]]}
    if record["event"] is not None:
        return {"events": int(y[:, 1].sum())}
    return {"least": y.min(), "mean": y.mean(), "most": y.max()}


def _spelt(word: re.Match[str]) -> str:
    return word[0].upper() if word[1] else word[0].title()


def _visible(value: Any) -> Any:
    """Escaping leaves control characters, with which a name could hide or turn round the text beside it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, markupsafe.Markup) else value


def _number(value: float | None, digits: int = 3) -> str:
    if value is None or not np.isfinite(value):
        return "not finite"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}".replace("-", "−")
    rounded = float(f"{value:.{digits}g}") + 0.0
    decimals = max(digits - 1 - int(np.floor(np.log10(abs(rounded)))), 0) if rounded else 0
    return f"{value + 0.0:,.{decimals}f}".replace("-", "−")


def _to_error(value: float | None, se: float | None) -> str:
    """A score down to the second digit of its standard error, since later ones are noise."""
    if not value or not se:
        return _number(value)
    return _number(value, int(np.clip(2 + np.floor(np.log10(abs(value))) - np.floor(np.log10(se)), 1, 8)))


def _percent(share: float | None, decimals: int = 0) -> str:
    return "not finite" if share is None else f"{share:.{decimals}%}"
