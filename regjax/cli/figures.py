"""Saving the two figures, without replacing any file that is there."""

import io
import itertools
import os
import warnings
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from regjax import plot
from regjax.cli.notes import Notes
from regjax.fitting.summary import printable
from regjax.plot.canvas import VERBATIM
from regjax.selection.curve import CrossValidation


def save_figures(
    cv: CrossValidation, scale: Float[np.ndarray, "p"], title: str, folder: Path, overwrite: bool, notes: Notes
) -> dict[str, str]:
    """Saves the curve and the path under the first number that is free for both, and returns where."""
    images = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        for name in ("cross-validation", "path"):
            figure = Figure(figsize=(8, 5), layout="constrained")
            figure.suptitle(printable(title), **VERBATIM)
            ax = figure.subplots()
            plot.path(cv, ax, scale=scale) if name == "path" else plot.cross_validation(cv, ax)
            images[name] = io.BytesIO()
            figure.savefig(images[name], format="png", dpi=150)
    if any("Glyph" in str(warning.message) for warning in caught):
        notes.tell("The figures' font lacks some characters of the names. Set font.family in a matplotlibrc file.")
    for number in itertools.count(1):
        paths = {name: folder / f"{name}{f'-{number}' * (number > 1)}.png" for name in images}
        if overwrite or not any(map(os.path.lexists, paths.values())):
            break
    for name, path in paths.items():
        if overwrite:
            path.unlink(missing_ok=True)  # a link is replaced, and what it points to is not
        with path.open("xb") as file:
            file.write(images[name].getvalue())
    return {name: str(path) for name, path in paths.items()}
