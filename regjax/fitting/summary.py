"""Results as text and as pandas frames, for a person to read."""

import unicodedata
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Float

from regjax.arguments import is_traced
from regjax.losses import Cox

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "(intercept)"


class Text(str):
    """A string that a terminal or a notebook shows as its lines, without `print`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a name cannot move the cursor or turn a line round."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def fit_summary(fit: Any, most: int | None) -> Text:
    estimates = _on_host(fit, 0)
    kept, explained = int(fit.nonzero), _explained(estimates)
    facts = [f"{kept} of {len(estimates.coef)} columns kept"]
    if fit.output_names is not None:
        facts.append(f"{np.count_nonzero(estimates.coef)} of {estimates.coef.size} coefficients")
    elif np.isfinite(estimates.df) and estimates.df != kept:
        facts.append(f"{estimates.df:.1f} effective parameters")
    if np.isfinite(explained):
        facts.append(f"{explained:.1%} of the training deviance explained")
    lines = [f"{type(fit.loss).__name__} loss at lam={estimates.lam:.4g}: {', '.join(facts)}"]
    gap = f", with a duality gap of {estimates.gap:.1e}" if np.isfinite(estimates.gap) else ""
    lines.append(f"{'Converged' if estimates.converged else 'NOT CONVERGED'}{gap}")
    if isinstance(fit.loss, Cox):
        lines.append(f"The coefficients are log hazard ratios, with {fit.loss.ties.title()}'s rule for ties")
    elif fit.classes is not None and fit.output_names is not None:
        lines.append("The difference between two classes' coefficients is the log-odds of one against the other")
    elif fit.classes is not None:
        lines.append(f"The coefficients are log-odds of {fit.classes[1]!r} against {fit.classes[0]!r}")
    return Text("\n".join([*lines, "", coefficient_table(fit, most)]))


def coefficient_table(fit: Any, most: int | None = None, scale: Float[np.ndarray, "p"] | None = None) -> str:
    """The intercept and the first `most` kept coefficients.

    With `scale`, the coefficients times it stand beside them, and the largest of those come first.
    """
    if most is not None and most < 0:
        raise ValueError(f"most must not be negative, but is {most}")
    names, values = _names(fit), _with_intercept(_on_host(fit, 0))
    kept = 1 + np.flatnonzero(values[1:].any(axis=1))
    outputs = [printable(str(name)) for name in fit.output_names or ()]
    table = [["variable", *(outputs or ["coefficient"])], [INTERCEPT, *map(_figure, values[0])]]
    if scale is not None:
        scaled = values[1:] * scale[:, None]
        kept = kept[np.argsort(-np.abs(scaled[kept - 1]).max(axis=1), stable=True)]
        headings = [f"{name} (standardised)" for name in outputs] or ["standardised"]
        table = [table[0] + headings, table[1] + [""] * values.shape[1]]
        values = np.hstack([values, np.pad(scaled, ((1, 0), (0, 0)))])
    table = table[: 2 - fit.loss.shift_invariant]
    table += [[printable(names[j]), *map(_figure, values[j])] for j in kept[:most]]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([name + " " * (widths[0] - _width(name)), *map(_to_the_right, figures, widths[1:])]).rstrip()
        for name, *figures in table
    ]
    hidden = len(kept) - len(kept[:most])
    return "\n".join(lines + [f"... and {hidden} more"] * (hidden > 0))


def fit_frame(fit: Any) -> "pd.DataFrame":
    import pandas as pd

    values = _with_intercept(_on_host(fit, 0))
    columns = ["coef"] if fit.output_names is None else pd.Index(fit.output_names, name=_kind_of_output(fit))
    return pd.DataFrame(values, pd.Index(_names(fit), name="variable"), columns).iloc[int(fit.loss.shift_invariant) :]


def path_frame(path: Any, kind: str) -> "pd.DataFrame":
    import pandas as pd

    if kind not in ("coef", "statistics"):
        raise ValueError(f'kind must be "coef" or "statistics", but is {kind!r}')
    estimates = _on_host(path, 1)
    index = pd.Index(estimates.lam, name="lam")
    if kind == "statistics":
        columns = {
            "nonzero": np.asarray(path.nonzero),
            "df": estimates.df,
            "deviance": estimates.deviance,
            "explained": _explained(estimates),
            "gap": estimates.gap,
            "converged": estimates.converged,
        }
        return pd.DataFrame(columns, index)
    values = _with_intercept(estimates).swapaxes(1, 2)
    if values.shape[1] > 1:
        index = pd.MultiIndex.from_product([index, path.output_names], names=["lam", _kind_of_output(path)])
    frame = pd.DataFrame(values.reshape(len(index), -1), index, pd.Index(_names(path), name="variable"))
    return frame.iloc[:, int(path.loss.shift_invariant) :]


def curve_frame(cv: Any) -> "pd.DataFrame":
    frame = cv.path.to_frame("statistics")[["nonzero", "df", "converged"]].copy()
    frame.insert(0, cv.score_name, np.asarray(cv.mean), allow_duplicates=True)
    frame.insert(1, "se", np.asarray(cv.se), allow_duplicates=True)
    frame["converged"] &= np.asarray(cv.converged).all(axis=0)
    chosen = {rule: int(cv.index(rule)) for rule in ("min", "1se")}
    frame["chosen"] = [", ".join(rule for rule in chosen if chosen[rule] == i) for i in range(len(frame))]
    return frame


def _on_host(result: Any, ndim: int) -> Any:
    if is_traced(result) or np.ndim(result.estimates.lam) != ndim:
        raise ValueError(
            "a summary or a frame needs one result, outside jit, vmap and grad. "
            "Take one from a batch with jax.tree.map(lambda leaf: leaf[i], batch)"
        )
    return jax.device_get(result.estimates)


def _names(result: Any) -> list[str]:
    return [INTERCEPT, *(result.names or (f"x{j}" for j in range(result.schema.columns.count)))]


def _with_intercept(estimates: Any) -> Float[np.ndarray, "... 1+p K"]:
    lead = np.shape(estimates.lam)
    intercept = np.reshape(estimates.intercept, (*lead, 1, -1))
    return np.concatenate([intercept, estimates.coef.reshape(*lead, -1, intercept.shape[-1])], axis=-2)


def _kind_of_output(result: Any) -> str:
    return "class" if result.loss.classifies else "output"


def _explained(estimates: Any) -> Any:
    """The share of the null model's deviance that the fit removes, or NaN if the null model has none."""
    null = np.where(estimates.null_deviance > 0, estimates.null_deviance, np.nan)
    return np.round(1 - estimates.deviance / null, 14) + 0.0  # so that the null model itself shows 0, and not -0


def _figure(value: float) -> str:
    return f"{value + 0.0:.5g}"


def _to_the_right(text: str, width: int) -> str:
    return " " * (width - _width(text)) + text


def _width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
