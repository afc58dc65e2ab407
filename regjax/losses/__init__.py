"""Losses: how a linear predictor is compared with a target."""

from regjax.losses.base import Loss
from regjax.losses.families import Logistic, Poisson, Squared

__all__ = ["Logistic", "Loss", "Poisson", "Squared"]
