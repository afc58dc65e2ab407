"""What every experiment ends with: predicted beside measured, a saved figure, and an exit status."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

FIGURES = Path(__file__).parent / "figures"

plt.switch_backend("agg")
plt.rcParams.update(
    {
        "font.size": 12,
        "axes.titlesize": 13,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.fontsize": 10,
        "legend.edgecolor": "none",
        "lines.linewidth": 2,
        "savefig.dpi": 150,
    }
)


def panels(count: int, *, height: float = 4.3, **options: Any) -> tuple[Figure, Any]:
    """A row of axes, in the proportions of a slide."""
    return plt.subplots(1, count, figsize=(min(14, 2.5 + 4.5 * count), height), layout="constrained", **options)


def magnitude(number: float) -> str:
    """A large number as a figure should show it."""
    mantissa, exponent = f"{number:.1e}".split("e")
    return f"{number:.0f}" if number < 1e4 else f"{mantissa}·$10^{{{int(exponent)}}}$"


class Report:
    """A table with one line for each comparison. NaN never passes."""

    def __init__(self, about: str) -> None:
        self.failures = 0
        print(f"\n{about.splitlines()[0]}\n{'':58}{'predicted':>26}{'measured':>26}")

    def claim(self, text: str) -> None:
        print(text)

    def equal(self, what: str, predicted: Any, measured: Any, *, rtol: float = 1e-9, atol: float = 0.0) -> None:
        ok = np.allclose(measured, predicted, rtol=rtol, atol=atol) and np.size(measured) > 0
        self._line(what, show(predicted), show(measured), ok)

    def below(self, what: str, limit: Any, measured: Any) -> None:
        self._line(what, f"< {show(limit)}", show(measured), np.all(measured < limit))

    def above(self, what: str, limit: Any, measured: Any) -> None:
        self._line(what, f"> {show(limit)}", show(measured), np.all(measured > limit))

    def holds(self, what: str, measured: Any, predicted: bool = True) -> None:
        answers = ("no", "yes")
        self._line(what, answers[predicted], answers[bool(measured)], bool(measured) == predicted)

    def _line(self, what: str, predicted: str, measured: str, ok: Any) -> None:
        self.failures += not ok
        print(f"  {what:<56}{predicted:>26}  {measured:>24}  {'ok' if ok else 'MISMATCH'}")

    def finish(self, **figures: Figure) -> NoReturn:
        """Saves each figure under its keyword, and exits with 1 if anything mismatched."""
        for name, figure in figures.items():
            FIGURES.mkdir(exist_ok=True)
            figure.savefig(FIGURES / f"{name}.png")
            print(f"Saved {FIGURES / name}.png")
        sys.exit(f"{self.failures} measurements did not match their predictions" if self.failures else 0)


def show(value: Any) -> str:
    return ", ".join(
        f"{number + 0:.{5 if np.size(value) < 3 else 4}g}" for number in np.ravel(np.asarray(value, float))
    )
