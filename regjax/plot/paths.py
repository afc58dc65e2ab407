"""Coefficients and held-out scores against the strength, which falls from left to right as the model grows."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogFormatterSciNotation, LogLocator

from regjax.arguments import as_floats, require_finite
from regjax.plot.canvas import VERBATIM, axes_or_new, line_height, name_ends, shortened

# Dark enough to read as text. Grey is for the curves that get no name.
COLOURS = ["#1f6fb4", "#d95f02", "#23862f", "#c81e2b", "#7b4fb0", "#8c564b", "#cf3f9c", "#7f7f00", "#008b96", "black"]


def path(
    path: Any, ax: Axes | None = None, *, labels: int = 10, scale: ArrayLike | None = None, output: Any = None
) -> Axes:
    """Each coefficient against λ, with the number of variables kept along the top.

    `path` is a path, or a cross-validation result, whose two chosen strengths are then marked. The first `labels`
    variables to enter are named, or as many as fit. `scale` multiplies each column's coefficient: pass the columns'
    deviations to compare variables that are in different units. With several outputs there is a curve for each
    variable and output, unless `output` names the one class or target to show.
    """
    cv, path = (path, path.path) if hasattr(path, "lam_1se") else (None, path)
    axis = StrengthAxis(path)
    coef, name_of = _curves(path, output)
    coef = coef[axis.order]
    if labels < 0:
        raise ValueError(f"labels must not be negative, but is {labels}")
    if scale is not None:
        scale = as_floats("scale", scale)
        if scale.shape != coef.shape[1:2]:
            raise ValueError(f"scale must have one number per column, {coef.shape[1]}, but has shape {scale.shape}")
        require_finite("scale", scale)
        coef = coef * scale[:, None]
    coef = coef.reshape(len(coef), -1)
    ax = axes_or_new(ax)
    ranked = by_entry(coef)
    named, others = np.split(ranked, [min(labels, int(1 / line_height(ax)))])
    marker = "o" if len(set(axis.places)) == 1 else None

    ax.hlines(0, axis.places[0], axis.places[-1], color="0.3", lw=0.6)
    if marker:
        ax.plot(np.full(len(others), axis.places[0]), coef[0, others], ".", color="0.7")
    elif len(others):
        curves = np.stack(np.broadcast_arrays(axis.places, coef[:, others].T), axis=-1)
        ax.add_collection(LineCollection(list(curves), color="0.75", lw=0.7, rasterized=len(others) > 500, zorder=1))
    colours = [COLOURS[rank % len(COLOURS)] for rank in range(len(named))]
    for column, colour in zip(named, colours, strict=True):
        ax.plot(axis.places, coef[:, column], color=colour, lw=1.6, marker=marker)
    ax.autoscale_view()
    room = 0.0
    if len(named):
        names = [name_of(curve) for curve in named]
        room = name_ends(ax, axis.places[-1], np.nan_to_num(coef[-1, named]), names, colours)
    axis.draw(ax, room)
    quantity = "coefficient" if scale is None else "standardised coefficient"
    ax.set_ylabel(quantity if output is None else f"{quantity} for {shortened(output)}", **VERBATIM)
    if cv is not None:
        axis.mark_choices(ax, cv)
    return ax


def _curves(path: Any, output: Any) -> tuple[Float[np.ndarray, "L p K"], Callable[[int], str]]:
    """The coefficients to draw, and the name of each of the p·K curves."""
    coef, outputs = np.atleast_3d(np.asarray(path.coef, float)), getattr(path, "output_names", None)
    if output is not None:
        if output not in (outputs or ()):
            known = f"one of {', '.join(map(repr, outputs))}" if outputs else "left out, since the model has only one"
            raise ValueError(f"output must be {known}, but is {output!r}")
        coef, outputs = coef[:, :, [path.output_names.index(output)]], None

    def name_of(curve: int) -> str:
        column, k = divmod(curve, coef.shape[2])
        name = f"x{column}" if path.names is None else path.names[column]
        return name if outputs is None else f"{name} → {outputs[k]}"

    return coef, name_of


def cross_validation(cv: Any, ax: Axes | None = None) -> Axes:
    """The mean held-out score against λ, with bars of one standard error and the two chosen strengths."""
    if not hasattr(cv, "lam_1se"):
        raise ValueError(f"cv must be the result of rj.cross_validate, but is a {type(cv).__name__}")
    axis, ax = StrengthAxis(cv.path), axes_or_new(ax)
    mean, se = (np.asarray(values, float)[axis.order] for values in (cv.mean, cv.se))
    shown = np.isfinite(mean) & np.isfinite(se)
    ax.errorbar(axis.places[shown], mean[shown], se[shown], fmt="o", ms=3.5, color="C3", ecolor="0.7", elinewidth=1)
    axis.draw(ax, 0.0)
    axis.mark_choices(ax, cv)
    ax.set_ylabel(f"held-out {cv.score_name}, ± one standard error", **VERBATIM)
    return ax


def by_entry(coef: Float[np.ndarray, "L p"]) -> np.ndarray:
    """The columns that are ever kept, in the order in which they enter, and the larger first among equals."""
    size = np.nan_to_num(np.abs(coef))
    order = np.lexsort((-size.max(axis=0), np.argmax(size > 0, axis=0)))
    return order[size.any(axis=0)[order]]


class StrengthAxis:
    """A path's strengths on a log axis, from the largest down. A strength of 0 stands one step beyond the smallest."""

    def __init__(self, path: Any) -> None:
        if np.ndim(getattr(path, "lams", 0)) != 1:
            raise ValueError(f"path must be one result of rj.path or rj.cross_validate, but is {path!r}")
        lams = np.asarray(path.lams, float)
        self.order = np.argsort(-lams, kind="stable")
        self.lams = lams[self.order]
        self.positive = self.lams[self.lams > 0] if self.lams[0] > 0 else np.ones(1)
        self.zero = self.positive[-1] / max(3.0, (self.positive[0] / self.positive[-1]) ** 0.1)
        self.places = np.where(self.lams > 0, self.lams, self.zero)
        self.kept, self.df = np.asarray(path.nonzero)[self.order], np.zeros(len(lams))
        if np.ptp(self.kept) == 0:  # only then is df shown, and it can cost a factorisation for each strength
            with contextlib.suppress(ValueError):
                self.df = np.asarray(path.df, float)[self.order]

    def draw(self, ax: Axes, room: float) -> None:
        """Sets both horizontal axes, leaving the share `room` of the width free on the right."""
        left, right = np.log10(self.places[[0, -1]])
        span = (left - right) or 1.0
        margin = 0.03 * span if left > right else 0.5
        width = (left - right + 2 * margin) / (1 - min(room, 0.6))
        ax.set_xscale("log")
        ax.set_xlim(10 ** (left + margin), 10 ** (left + margin - width))
        ax.set_xlabel("strength λ")
        self.tick(ax)

        # Ridge keeps every variable, and its size shows only in the effective number of parameters.
        dense = np.ptp(self.df) > 0
        wanted = np.linspace(left, right, 8)
        nearest = np.abs(np.log10(self.places)[:, None] - wanted).argmin(axis=0)
        index = [int(nearest[0])]
        for candidate in nearest:
            if np.log10(self.places[index[-1]] / self.places[candidate]) > 0.08 * width:
                index.append(int(candidate))
        top = ax.secondary_xaxis("top")
        top.set_xticks(self.places[index], [f"{self.df[i]:.1f}" if dense else f"{self.kept[i]}" for i in index])
        top.minorticks_off()
        top.set_xlabel("effective parameters" if dense else "variables kept")

    def tick(self, ax: Axes) -> None:
        """Ticks only where there are strengths, and not under the names or on the way to 0."""
        low, high = self.positive[-1], self.positive[0]

        def within(locator: LogLocator) -> list[float]:
            return [tick for tick in locator.tick_values(low, high) if low / 1.01 <= tick <= high * 1.01]

        ticks = within(LogLocator(numticks=9)) if high > low else []
        if len(ticks) >= 2:
            formatter = LogFormatterSciNotation()
            texts = [formatter(tick) for tick in ticks]
        else:
            ticks = list(np.unique(np.geomspace(low, high, 4 if high > 1.5 * low else 1))) if self.lams[0] > 0 else []
            texts = [f"{float(f'{tick:.3g}'):g}" for tick in ticks]
        zero = [self.zero] if self.lams[-1] == 0 else []
        ax.set_xticks(ticks + zero, texts + ["0"] * len(zero))
        minor = within(LogLocator(subs=range(2, 10), numticks=99)) if 1 < high / low < 1e8 else []
        ax.set_xticks(minor, [""] * len(minor), minor=True)

    def mark_choices(self, ax: Axes, cv: Any) -> None:
        lines = []
        for name, lam, style in (("1se", float(cv.lam_1se), "--"), ("min", float(cv.lam_min), ":")):
            kept = self.kept[np.argmin(np.abs(self.lams - lam))]
            label = rf"$\lambda_\mathrm{{{name}}}$ = {lam:.3g} ({kept} kept)"
            lines.append(ax.axvline(lam or self.zero, color="0.15", ls=style, lw=1.2, label=label))
        ax.legend(handles=lines, loc="best", fontsize=9, framealpha=0.9)
