"""The figures, as images for files and as drawings for the report."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure

from regjax import plot
from regjax.cli.notes import Notes
from regjax.cli.study import Study
from regjax.fitting.summary import printable
from regjax.plot.canvas import VERBATIM

SIZE = (7, 4.5)
# A browser has fonts for every script, so it draws the text. The salt makes a report the same on every run.
_SVG: dict = {"svg.fonttype": "none", "svg.hashsalt": "regjax"}


def draw(study: Study, images: bool, notes: Notes) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Each figure as SVG and, if `images` is set, as PNG."""
    settings = study.settings
    painters = {
        "cross-validation": lambda ax: plot.cross_validation(study.cv, ax),
        "path": lambda ax: plot.path(study.cv, ax, scale=study.scale),
    }
    if study.stable is not None:
        painters["stability"] = lambda ax: plot.stability(study.stable, ax)
    svgs, pngs = {}, {}
    with warnings.catch_warnings(record=True) as caught, matplotlib.rc_context(_SVG):
        warnings.filterwarnings("always", "Glyph")
        for name, paint in painters.items():
            figure = Figure(figsize=SIZE, layout="constrained")
            figure.suptitle(printable(f"{study.table.y.name}: {settings.penalty}, {settings.loss} loss"), **VERBATIM)
            paint(figure.subplots())
            if images:
                pngs[name] = _saved(figure, "png")
                figure.set_layout_engine(None)  # it is laid out now, which is half the cost of saving
            svgs[name] = _saved(figure, "svg", metadata={"Date": None})
    if images and any("Glyph" in str(warning.message) for warning in caught):
        lack = "The PNG figures' font lacks some characters of the names. Set font.family in a matplotlibrc file."
        notes.tell(lack, about_data=False)
    return svgs, pngs


def _saved(figure: Figure, kind: str, **options: dict) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=170, **options)  # type: ignore[arg-type]
    return buffer.getvalue()
