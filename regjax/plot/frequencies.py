"""Selection frequencies against the strength."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from regjax.plot.canvas import axes_or_new, line_height, name_ends
from regjax.plot.paths import COLOURS, StrengthAxis
from regjax.selection.stability import StabilitySelection


def stability(stable: Any, ax: Axes | None = None, *, labels: int = 15) -> Axes:
    """The share of half-samples that keep each variable against λ, with the threshold and the selected ones in colour.

    The `labels` most frequent of the selected variables are named, or as many as fit.
    """
    if not isinstance(stable, StabilitySelection):
        raise ValueError(f"stable must be the result of rj.stability_selection, but is a {type(stable).__name__}")
    if labels < 0:
        raise ValueError(f"labels must not be negative, but is {labels}")
    frequencies, threshold = np.asarray(stable.frequencies), float(stable.threshold)
    above = np.sum(frequencies >= threshold, axis=1)
    axis, ax = StrengthAxis(SimpleNamespace(lams=stable.lams, nonzero=above, df=above)), axes_or_new(ax)
    frequencies, selected = frequencies[axis.order], np.asarray(stable.selected)
    chosen, others = stable.ranking[: selected.sum()], np.flatnonzero(~selected & frequencies.any(axis=0))
    marker = "o" if len(set(axis.places)) == 1 else None

    if marker:
        ax.plot(np.full(len(others), axis.places[0]), frequencies[0, others], ".", color="0.7")
    else:
        curves = np.stack(np.broadcast_arrays(axis.places, frequencies[:, others].T), axis=-1)
        ax.add_collection(LineCollection(list(curves), color="0.75", lw=0.7, rasterized=len(others) > 500, zorder=1))
    colours = [COLOURS[rank % len(COLOURS)] for rank in range(len(chosen))]
    for column, colour in zip(chosen, colours, strict=True):
        ax.plot(axis.places, frequencies[:, column], color=colour, lw=1.6, marker=marker)
    ax.plot(axis.places[[0, -1]], [threshold] * 2, "--", color="0.15", lw=1.2, marker=marker and "_", ms=40)
    ax.set_ylim(-0.02, 1.04)
    count, room = min(labels, len(chosen), int(1 / line_height(ax))), 0.0
    if count:
        room = name_ends(ax, axis.places[-1], frequencies[-1, chosen[:count]], stable.selected_names[:count], colours)
    axis.draw(ax, room)
    ax.child_axes[-1].set_xlabel("variables at or above the threshold")  # type: ignore[attr-defined]
    # A legend would hide curves, which can be anywhere.
    ax.set_ylabel(f"share of half-samples\n(threshold {threshold:g}: expected false ≤ {stable.expected_false:.3g})")
    return ax
