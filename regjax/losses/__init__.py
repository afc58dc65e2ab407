"""Losses: how a linear predictor is compared with a target."""

from regjax.losses.base import Loss
from regjax.losses.cox import Cox
from regjax.losses.custom import Custom
from regjax.losses.families import Logistic, Poisson, Squared
from regjax.losses.huber import Huber
from regjax.losses.multinomial import Multinomial
from regjax.losses.tweedie import Gamma, Tweedie

__all__ = ["Cox", "Custom", "Gamma", "Huber", "Logistic", "Loss", "Multinomial", "Poisson", "Squared", "Tweedie"]
