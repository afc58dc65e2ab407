"""The warnings that regjax gives."""

import sys
import warnings
from types import FrameType


class ConvergenceWarning(UserWarning):
    """A fit stopped before its optimality conditions held."""


class NotUniqueWarning(UserWarning):
    """The objective has many minimisers, and the fit is one of them."""


def warn(message: str, category: type[Warning]) -> None:
    """Warns from the caller's own line, however deep inside regjax the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("regjax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
