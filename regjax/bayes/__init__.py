"""Penalties as priors: conversions, posteriors and the evidence."""

from regjax.bayes.marginal import Evidence, evidence
from regjax.bayes.posteriors import Interval, Posterior, posterior
from regjax.bayes.priors import Gaussian, Laplace, to_penalty, to_prior

__all__ = [
    "Evidence",
    "Gaussian",
    "Interval",
    "Laplace",
    "Posterior",
    "evidence",
    "posterior",
    "to_penalty",
    "to_prior",
]
