"""New axes, and names written on them so that they stay readable."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from scipy.optimize import isotonic_regression

from regjax.fitting.summary import printable

LONGEST_NAME = 28
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a user's `$` or `_` is not mathematics."""


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(8, 5), layout="constrained")[1] if ax is None else ax


def shortened(name: str) -> str:
    """One line of text. A long name loses its middle, since names that differ tend to do so at one end."""
    name, half = printable(" ".join(str(name).split())), LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def line_height(ax: Axes) -> float:
    """The share of the axes' height that one name needs, with room for a layout engine to shrink the axes later."""
    return 1.4 * plt.rcParams["font.size"] / 72 * ax.figure.dpi / ax.bbox.height


def name_ends(ax: Axes, x: float, ends: Float[np.ndarray, "k"], names: list[str], colours: list[str]) -> float:
    """Writes each name to the right of the point (x, end), moved as little as keeps the names apart.

    Returns the share of the axes' width that the names need.
    """
    low, high = ax.get_ylim()
    order, gap = np.argsort(ends, kind="stable"), line_height(ax)
    ladder = gap * np.arange(len(ends))
    # Least squares with a least distance between neighbours is isotonic regression, once that distance is taken out.
    base = isotonic_regression((ends[order] - low) / (high - low) - ladder).x
    heights = np.clip(base, gap / 2, 1 - gap / 2 - ladder[-1]) + ladder
    widest, indent = 0.0, 16
    for index, height in zip(order, heights, strict=True):
        label = ax.annotate(
            shortened(names[index]),
            (x, ends[index]),
            (indent, height),
            textcoords=("offset points", "axes fraction"),
            va="center",
            fontsize=0.9 * plt.rcParams["font.size"],
            color=colours[index],
        )
        label.set(**VERBATIM)
        widest = max(widest, label.get_window_extent().width)
        leader = {"arrowstyle": "-", "color": colours[index], "lw": 0.6, "shrinkA": 0, "shrinkB": 2}
        ax.annotate("", (x, ends[index]), (indent - 2, height), textcoords=label.get_anncoords(), arrowprops=leader)
    return (1.1 * widest + (indent + 4) / 72 * ax.figure.dpi) / ax.bbox.width
