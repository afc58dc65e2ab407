"""Where an optimiser went, and how fast it got there."""

from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, PyTree, ScalarLike
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from regjax.arguments import as_floats
from regjax.lab.flat import Flat, variables
from regjax.plot.canvas import VERBATIM, axes_or_new
from regjax.precision import compiled

Interval = tuple[float, float]


def convergence(
    run: Any,
    ax: Axes | None = None,
    *,
    minimum: ScalarLike = 0.0,
    against: Literal["steps", "passes"] = "steps",
    rate: ScalarLike | None = None,
    bound: Callable[[np.ndarray], ArrayLike] | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """A run's values less their `minimum`, on a log axis, beside what theory predicts.

    `run` may also be an array with one error per step. `rate` adds a dashed line that starts with the curve and is
    multiplied by `rate` at each step, and `bound` one that is any function of the step, from step 1. Other keywords go
    to matplotlib's `plot`. Call it again on the same axes to race several runs.
    """
    is_run = hasattr(run, "passes")
    if against not in ("steps", "passes") or (against == "passes" and not is_run):
        raise ValueError(f"against must be 'steps', or 'passes' for a result of rj.minimize, but is {against!r}")
    errors = as_floats("run", run.values if is_run else run) - as_floats("minimum", minimum)
    if errors.ndim != 1 or not len(errors):
        raise ValueError(f"run must be one run, or one error per step, but has shape {errors.shape}")
    steps = np.asarray(run.at) if is_run else np.arange(len(errors))
    places = np.asarray(run.passes) if against == "passes" else steps
    ax = axes_or_new(ax)
    [line] = ax.plot(places, np.where(errors > 0, errors, np.nan), label=label, **style)
    ax.set(yscale="log", xlabel="step" if against == "steps" else "passes over the data")
    ax.set_ylabel("f − min f" if is_run else "error")
    dashes: dict[str, Any] = {"color": line.get_color(), "ls": "--", "lw": 1.2}
    if rate is not None:
        predicted = errors[0] * as_floats("rate", rate) ** steps
        shown = predicted >= np.min(errors, where=errors > 0, initial=np.inf) / 10  # so that the run sets the axis
        ax.plot(places[shown], predicted[shown], label=f"predicted: ×{as_floats('rate', rate):.3g} a step", **dashes)
    if bound is not None:
        ax.plot(places[steps > 0], bound(steps[steps > 0]), label=f"bound for {label}" if label else "bound", **dashes)
    return with_legend(ax)


def trajectory(
    f: Callable[[PyTree], Any] | None, run: Any, ax: Axes | None = None, *, label: str | None = None, **style: Any
) -> Axes:
    """A run's iterates on the contours of f or, with one parameter, on its graph.

    `run` is a result of `rj.minimize`, or its iterates. Pass f=None to add a run to contours that are already drawn.
    Other keywords go to matplotlib's `plot`.
    """
    iterates = run.iterates if hasattr(run, "passes") else run
    if iterates is None:
        raise ValueError("run has no iterates. Call rj.minimize with iterates=True")
    varying, rest = variables(iterates)
    points = np.column_stack([np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(varying)])
    if points.shape[1] not in ((2,) if f is None else (1, 2)):
        raise ValueError(f"run must have two parameters, or one along with f, but has {points.shape[1]}")
    ax = axes_or_new(ax)
    if f is not None:
        first = jax.tree.map(lambda leaf: leaf[0], varying)
        flat = Flat.of(f, eqx.combine(first, rest))
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        margin = 0.2 * (np.max(high - low) or 1.0)
        limits = list(zip(low - margin, high + margin, strict=True))
        ax.set_xlabel(flat.name(0), **VERBATIM)
        ax.set_ylabel(flat.name(1) if len(limits) == 2 else "f", **VERBATIM)
        if len(limits) == 2:
            contours(flat, limits[0], limits[1], ax)
        else:
            grid = np.linspace(*limits[0], 200)
            ax.plot(grid, evaluate(flat, grid[:, None]), color="0.6")
            points = np.column_stack([points, evaluate(flat, points)])
    look: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linewidth": 1.3, **normalize_kwargs(style, Line2D)}
    [line] = ax.plot(*points.T, label=label, **look)
    ax.plot(*points[0], "o", ms=8, mfc="white", mec=line.get_color(), mew=1.5)
    return with_legend(ax)


def contours(
    f: Callable[[Any], Any], xlim: Interval, ylim: Interval, ax: Axes | None = None, *, levels: ArrayLike | None = None
) -> Axes:
    """The contours of a function of a vector of two. By default the levels are evenly spaced rings on a bowl."""
    ax = axes_or_new(ax)
    grid = np.stack(np.meshgrid(np.linspace(*xlim, 151), np.linspace(*ylim, 151)), axis=-1)
    values = np.ma.masked_invalid(evaluate(f, grid.reshape(-1, 2)).reshape(grid.shape[:2]))
    if levels is None:
        levels = np.unique(np.quantile(values.compressed(), np.linspace(0.05, 0.98, 12) ** 2))
    ax.contour(grid[..., 0], grid[..., 1], values, levels=levels, colors="0.72", linewidths=0.8, linestyles="solid")
    ax.set(xlim=xlim, ylim=ylim)
    return ax


def evaluate(f: Callable[[Any], Any], points: np.ndarray) -> np.ndarray:
    return np.asarray(compiled(lambda points: lax.map(lambda point: f(point), points, batch_size=64))(points))


def with_legend(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend().get_texts():
            text.set(**VERBATIM)
    return ax
