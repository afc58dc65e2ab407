"""Figures. Each function draws on the matplotlib axes that it is given, or on new ones, and returns them."""

from regjax.plot.paths import cross_validation, path

__all__ = ["cross_validation", "path"]
