"""A cross-validated model as a record for scripts, and as text for a person."""

from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from regjax.cli.notes import counted
from regjax.fitting.results import Fit
from regjax.fitting.summary import coefficient_table, printable
from regjax.selection.curve import CrossValidation

if TYPE_CHECKING:
    from regjax.cli.settings import Settings
    from regjax.cli.table import Table

RULES = {"1se": "the largest within one standard error of the best score", "min": "the best score"}


def as_record(table: "Table", settings: "Settings", cv: CrossValidation) -> dict[str, Any]:
    lams, mean, se, nonzero = map(np.asarray, (cv.lams, cv.mean, cv.se, cv.path.nonzero))
    choices = {}
    for rule in ("1se", "min"):
        i = int(cv.index(rule))
        choices[rule] = {
            "lam": float(lams[i]),
            "score": _finite(mean[i]),
            "se": _finite(se[i]),
            "kept": int(nonzero[i]),
        }
    fit, i = cv.best(settings.rule), int(cv.index(settings.rule))
    coef = dict(zip(fit.names or (), np.asarray(fit.coef).tolist(), strict=True))
    return {
        "data": table.source,
        "target": table.y.name,
        "classes": fit.classes if table.y.nunique() == 2 else None,
        "rows": len(table.y),
        "columns": len(coef),
        **{name: getattr(settings, name) for name in ("loss", "penalty", "l1_ratio", "folds", "seed", "rule")},
        "score_name": cv.score_name,
        **choices[settings.rule],
        "converged": bool(fit.converged) and bool(np.asarray(cv.converged)[:, i].all()),
        "gap": _finite(fit.gap),
        "intercept": float(fit.intercept),
        "coef": {name: value for name, value in coef.items() if value != 0},
        "choices": choices,
    }


def as_text(record: dict[str, Any], fit: Fit, scale: Float[np.ndarray, "p"]) -> str:
    def scored(choice: dict[str, Any]) -> str:
        if choice["score"] is None or choice["se"] is None:
            return f"{record['score_name']} not finite"
        score, se = float(f"{choice['score']:.5g}"), float(f"{choice['se']:.3g}")
        return f"{record['score_name']} {score:g} ± {se:g}"

    rule = "min" if record["rule"] == "1se" else "1se"
    other = record["choices"][rule]
    ratio = f" with l1 ratio {record['l1_ratio']:g}" if record["penalty"] == "elastic-net" else ""
    facts = {
        "Data": f"{record['data']}, {counted(record['rows'], 'row')}",
        "Target": record["target"],
        "Model": f"{record['penalty']}{ratio}, {record['loss']} loss, {record['folds']} folds",
        "Chosen strength": f"{record['lam']:.4g} ({RULES[record['rule']]})",
        "Held-out score": scored(record),
        "Kept": f"{record['kept']:,} of {counted(record['columns'], 'column')}",
        f"With --rule {rule}": f"strength {other['lam']:.4g}, {scored(other)}, {other['kept']:,} kept",
    }
    if record["classes"] is not None:
        facts["Target"] += " (log-odds of {1!r} against {0!r})".format(*record["classes"])
    if not record["converged"]:
        facts["Warning"] = "the fit did not converge at this strength"
    lines = [f"{label + ':':18}{printable(fact)}" for label, fact in facts.items()]
    return "\n".join([*lines, "", coefficient_table(fit, scale=scale)])


def _finite(value: Any) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if np.isfinite(value) else None
