"""Penalties: the price of a coefficient."""

from regjax.penalties.base import Penalty
from regjax.penalties.elastic import ElasticNet, Lasso, Ridge, soft_threshold

__all__ = ["ElasticNet", "Lasso", "Penalty", "Ridge", "soft_threshold"]
