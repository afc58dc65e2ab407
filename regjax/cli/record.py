"""The result as a record for scripts, and as text for a terminal."""

from typing import Any

import numpy as np

from regjax.cli.notes import counted
from regjax.cli.settings import LOSS_OPTIONS, PENALTY_OPTIONS, Settings
from regjax.cli.study import Study
from regjax.fitting.summary import coefficient_table, printable

RULES = {"1se": "the largest within one standard error of the best score", "min": "the best score"}
_SETTINGS = ("loss", *LOSS_OPTIONS, "penalty", *PENALTY_OPTIONS, "folds", "seed", "rule")


def as_record(study: Study) -> dict[str, Any]:
    table, settings, cv, fit = study.table, study.settings, study.cv, study.fit
    lams, mean, se, nonzero = map(np.asarray, (cv.lams, cv.mean, cv.se, cv.path.nonzero))
    places = {rule: int(cv.index(rule)) for rule in ("1se", "min")}
    choices = {
        rule: {"lam": float(lams[i]), "score": _finite(mean[i]), "se": _finite(se[i]), "kept": int(nonzero[i])}
        for rule, i in places.items()
    }
    coef = dict(zip(fit.names or (), np.asarray(fit.coef).tolist(), strict=True))
    return {
        "data": table.source,
        "target": table.y.name,
        "event": None if table.event is None else table.event.name,
        "classes": fit.classes if fit.output_names or table.y.nunique() == 2 else None,
        "rows": len(study.train.rows),
        "columns": len(coef),
        **{name: getattr(settings, name) for name in _SETTINGS},
        "score_name": cv.score_name,
        **choices[settings.rule],
        "converged": bool(fit.converged) and bool(np.asarray(cv.converged)[:, places[settings.rule]].all()),
        "gap": _finite(fit.gap),
        "intercept": np.asarray(fit.intercept).tolist(),
        "coef": {name: value for name, value in coef.items() if np.any(value)},
        "choices": choices,
        "test": _test(study),
        "stability": _stability(study),
    }


def _test(study: Study) -> dict[str, Any] | None:
    if not study.tested:
        return None
    scores = {
        ours.name: {"score": _finite(ours.value), "se": _finite(ours.se), "baseline": _finite(empty.value)}
        for ours, empty in study.tested
    }
    return {"rows": study.tested[0][0].rows, "scores": scores}


def _stability(study: Study) -> dict[str, Any] | None:
    if (stable := study.stable) is None:
        return None
    frequency = stable.to_frame()["frequency"]
    return {
        "budget": int(stable.q),
        "resamples": study.settings.resamples,
        "threshold": study.settings.threshold,
        "expected_false": float(stable.expected_false),
        "selected": stable.selected_names,
        "frequency": frequency[frequency > 0].to_dict(),
    }


def as_text(study: Study, record: dict[str, Any]) -> str:
    name, rule = record["score_name"], "min" if record["rule"] == "1se" else "1se"
    other = record["choices"][rule]
    facts = {
        "Data": f"{record['data']}, {counted(record['rows'], 'row')}",
        "Target": record["target"],
        "Model": f"{described(study.settings)}, {record['folds']} folds",
        "Chosen strength": f"{record['lam']:.4g} ({RULES[record['rule']]})",
        "Held-out score": f"{name} {scored(record)}",
        "Kept": f"{record['kept']:,} of {counted(record['columns'], 'column')}",
        f"With --rule {rule}": f"strength {other['lam']:.4g}, {name} {scored(other)}, {other['kept']:,} kept",
    }
    if record["loss"] == "logistic" and record["classes"] is not None:
        facts["Target"] += " (log-odds of {1!r} against {0!r})".format(*record["classes"])
    if record["event"] is not None:
        facts["Target"] += f" (the time to {record['event']}, so the coefficients are log hazard ratios)"
    if test := record["test"]:
        facts["Data"] += f", and {test['rows']:,} more for the test"
        facts["Test score"] = ", ".join(f"{name} {scored(score)}" for name, score in test["scores"].items())
    if stable := record["stability"]:
        shares = [f"{name} {stable['frequency'][name]:.0%}" for name in stable["selected"]]
        facts["Stable variables"] = (
            f"{', '.join(shares) or 'none'} (at most {stable['expected_false']:.2g} expected by chance)"
        )
    if not record["converged"]:
        facts["Warning"] = "the fit did not converge at this strength"
    lines = [f"{label + ':':18}{printable(fact)}" for label, fact in facts.items()]
    return "\n".join([*lines, "", coefficient_table(study.fit, scale=study.scale)])


def described(settings: Settings) -> str:
    """The penalty and the loss, each with the parameter that it takes."""

    def parameters(chosen: str, options: dict[str, dict[str, Any]]) -> str:
        own = [option for option, owners in options.items() if chosen in owners]
        return "".join(f" with {option.replace('_', ' ')} {getattr(settings, option):g}" for option in own)

    return (
        f"{settings.penalty}{parameters(settings.penalty, PENALTY_OPTIONS)}, "
        f"{settings.loss} loss{parameters(settings.loss, LOSS_OPTIONS)}"
    )


def scored(result: dict[str, Any]) -> str:
    if result["score"] is None or result["se"] is None:
        return "not finite"
    score, se = float(f"{result['score']:.5g}"), float(f"{result['se']:.3g}")
    return f"{score:g} ± {se:g}"


def _finite(value: Any) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if np.isfinite(value) else None
