"""Penalties: the price of a coefficient."""

from regjax.penalties.base import Penalty
from regjax.penalties.elastic import ElasticNet, Lasso, Ridge, soft_threshold
from regjax.penalties.folded import MCP, SCAD
from regjax.penalties.groups import GroupLasso, SparseGroupLasso
from regjax.penalties.slope import SLOPE
from regjax.penalties.tikhonov import Tikhonov

__all__ = [
    "MCP",
    "SCAD",
    "SLOPE",
    "ElasticNet",
    "GroupLasso",
    "Lasso",
    "Penalty",
    "Ridge",
    "SparseGroupLasso",
    "Tikhonov",
    "soft_threshold",
]
