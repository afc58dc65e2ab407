"""Figures. Each function draws on the matplotlib axes that it is given, or on new ones, and returns them."""

from regjax.plot.frequencies import stability
from regjax.plot.paths import cross_validation, path
from regjax.plot.runs import contours, convergence, trajectory

__all__ = ["contours", "convergence", "cross_validation", "path", "stability", "trajectory"]
