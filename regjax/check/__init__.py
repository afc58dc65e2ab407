"""Checks to aim at a derivation of your own. Each result has `.ok`, and its repr says what went wrong."""

from regjax.check.convexity import Convexity, Witness, convex
from regjax.check.derivatives import Agreement, gradient, hessian
from regjax.check.minima import Optimality, optimal, prox
from regjax.check.noise import GradientNoise, gradient_noise

__all__ = [
    "Agreement",
    "Convexity",
    "GradientNoise",
    "Optimality",
    "Witness",
    "convex",
    "gradient",
    "gradient_noise",
    "hessian",
    "optimal",
    "prox",
]
