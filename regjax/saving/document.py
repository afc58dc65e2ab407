"""A fit or a path as the object that a file holds, and back.

The keys are spelt out here, so that no change to a class can change the format.
"""

import contextlib
import math
from typing import Any

import jax
import numpy as np

from regjax.arguments import is_traced
from regjax.design.memory import require_memory
from regjax.fitting.columns import Columns
from regjax.fitting.model import Schema
from regjax.fitting.results import Estimates, Fit, Path
from regjax.saving.fields import field, read_numbers, write_numbers
from regjax.saving.labels import read_labels, write_labels
from regjax.saving.losses import read_loss, write_loss

_STATISTICS = ("objective", "gap", "df", "deviance", "null_deviance", "total_weight")
"""The keys that are null where their value is not known."""


def write_model(model: Fit | Path) -> dict[str, Any]:
    if not isinstance(model, Fit | Path):
        hint = ". Save its best() or its path" if hasattr(model, "lam_1se") else ""
        raise ValueError(f"model must be a Fit or a Path, but is a {type(model).__name__}{hint}")
    is_path = isinstance(model, Path)
    if is_traced(model) or np.ndim(model.estimates.lam) != is_path:
        raise ValueError(
            "model must be one result, outside jit, vmap and grad. "
            "Take one from a batch with jax.tree.map(lambda leaf: leaf[i], batch)"
        )
    if not np.size(model.estimates.lam):
        raise ValueError("model is a path with no strengths")
    df: Any = np.full(np.shape(model.estimates.lam), np.nan)
    with contextlib.suppress(ValueError):  # not known, which the loaded model will say too
        df = model.df
    estimates = jax.device_get(model.estimates._replace(df=df))
    fits = [Estimates._make(leaves) for leaves in zip(*estimates, strict=True)] if is_path else [estimates]
    schema, outputs = model.schema, fits[0].coef.shape[1:]
    return {
        "kind": "path" if is_path else "fit",
        "loss": write_loss(model.loss, outputs),
        "columns": schema.columns.count,
        "variables": _write_variables(schema.columns),
        "outputs": outputs[0] if outputs else None,
        "classes": None if schema.classes is None else write_labels(schema.classes),
        "needs_offset": schema.has_offset,
        "has_intercept": bool(fits[0].has_intercept),
        "precision": str(fits[0].coef.dtype),
        "fits": [_write_fit(fit) for fit in fits],
    }


def read_model(document: dict[str, Any]) -> Fit | Path:
    kind, records = field(document, "kind", str), field(document, "fits", list)
    if kind not in ("fit", "path") or not records or (kind == "fit" and len(records) > 1):
        raise ValueError("'kind' must be \"fit\", with one entry in 'fits', or \"path\", with one or more")
    if (precision := field(document, "precision", str)) not in ("float64", "float32"):
        raise ValueError('\'precision\' must be "float64" or "float32"')
    columns, loss = _read_columns(document), read_loss(field(document, "loss", dict))
    outputs, classes = field(document, "outputs", int, optional=True), read_labels(document, "classes")
    if classes is not None and len(classes) != (outputs or 2 * loss.classifies):
        raise ValueError("'classes' must have one label for each output, or two for a classifier with a single output")
    if loss.contrasts and outputs is None:
        raise ValueError("'outputs' is missing")
    shape = (columns.count,) if outputs is None else (columns.count, outputs)
    if min(shape) < 1:
        raise ValueError("'columns' and 'outputs' must be at least 1")
    require_memory(24 * len(records) * math.prod(shape), "the model", "Check that 'columns' and 'outputs' are right")
    fits = [_read_fit(record, shape, field(document, "has_intercept", bool)) for record in records]
    leaves = fits[0] if kind == "fit" else map(np.stack, zip(*fits, strict=True))
    estimates = Estimates._make(leaf.astype(precision) if leaf.dtype.kind == "f" else leaf for leaf in leaves)
    schema = Schema(columns=columns, classes=classes, has_offset=field(document, "needs_offset", bool))
    return (Fit if kind == "fit" else Path)(jax.device_put(estimates), loss, schema)


def _write_variables(columns: Columns) -> list[dict[str, Any]] | None:
    if columns.variables is None:
        return None
    return [
        {"name": name} if levels is None else {"name": name, "levels": write_labels(levels)}
        for name, levels in zip(columns.variables, columns.levels or [None] * columns.count, strict=True)
    ]


def _read_columns(document: dict[str, Any]) -> Columns:
    count, records = field(document, "columns", int), field(document, "variables", list, optional=True)
    if records is None:
        return Columns(count, None)
    variables = tuple(field(record, "name", str) for record in records)
    columns = Columns.of(variables, tuple(read_labels(record, "levels") for record in records))
    if columns.count != count or len(set(variables)) < len(variables):
        raise ValueError(f"'variables' must have distinct names, and make {count} columns")
    return columns


def _write_fit(fit: Any) -> dict[str, Any]:
    kept = np.flatnonzero((fit.coef != 0).reshape(len(fit.coef), -1).any(axis=1))
    statistics = {key: getattr(fit, key) for key in _STATISTICS}
    return {
        "lam": write_numbers(fit.lam),
        "intercept": write_numbers(fit.intercept),
        "kept": kept.tolist(),
        "coef": write_numbers(fit.coef[kept]),
        "converged": bool(fit.converged),
        "steps": int(fit.steps),
    } | {key: None if np.isnan(value) else write_numbers(value) for key, value in statistics.items()}


def _read_fit(record: Any, shape: tuple[int, ...], has_intercept: bool) -> Any:
    kept = field(record, "kept", list)
    if not all(type(j) is int and 0 <= j < shape[0] for j in kept) or len(set(kept)) < len(kept):
        raise ValueError(f"'kept' must list distinct columns, from 0 to {shape[0] - 1}")
    coef = np.zeros(shape)
    coef[kept] = read_numbers(record, "coef", (len(kept), *shape[1:]))
    arrays: dict[str, Any] = {
        "coef": coef,
        "intercept": read_numbers(record, "intercept", shape[1:]),
        "lam": read_numbers(record, "lam"),
        "converged": np.array(field(record, "converged", bool)),
        "steps": np.array(field(record, "steps", int), np.int32),
        "has_intercept": np.array(has_intercept),
    }
    arrays |= {key: read_numbers(record, key, optional=True) for key in _STATISTICS}
    return Estimates(**arrays)
