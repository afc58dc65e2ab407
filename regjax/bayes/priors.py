"""Gaussian and Laplace priors, and the penalties whose fits are their posterior modes."""

from typing import Any, ClassVar, Unpack

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, ScalarLike

from regjax.arguments import as_floats, require
from regjax.fitting.model import Keywords, read_strengths, read_task
from regjax.fitting.setup import set_up
from regjax.losses import Gamma, Huber, Loss, Tweedie
from regjax.objective.regulariser import Elastic
from regjax.penalties import ElasticNet, Lasso, Ridge
from regjax.penalties.factors import by_name
from regjax.scalings import total_weight


class Prior(eqx.Module):
    """Independent coefficients, centred on zero, in the user's units.

    `scale` is one number or one per column. Infinity is a flat prior, and 0 holds a column's coefficient at zero.
    """

    scale: Any
    power: ClassVar[int]
    """Minus the log density is (|w|/scale)^power/power, and a constant."""

    def __init__(self, scale: ArrayLike) -> None:
        if by_name(scale) is not None:
            raise ValueError("scale must be one number, or one per column in the columns' order, and not by name")
        self.scale = as_floats("scale", scale)
        if self.scale.ndim > 1:
            raise ValueError(f"scale must be one number or one per column, but has shape {self.scale.shape}")
        if self.scale.ndim:
            require("scale", self.scale, self.scale >= 0, "not be negative or NaN")
        else:
            require("scale", self.scale, self.scale > 0, "be positive")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(scale={self.scale})"


class Gaussian(Prior):
    """Each coefficient is N(0, scale²). The posterior mode is ridge's fit."""

    power = 2


class Laplace(Prior):
    """Each coefficient has the density exp(−|w|/scale)/(2·scale). The posterior mode is the lasso's fit."""

    power = 1


def to_penalty(prior: Prior, rows: ArrayLike, *, noise: ScalarLike) -> dict[str, Any]:
    """The keywords `lam`, `penalty` and `standardize` with which `rj.fit` finds the posterior mode.

    Args:
        rows: The number of rows, or their weights.
        noise: The deviation σ of a row of weight 1. For the gamma and Tweedie losses it is the root of the
            dispersion, and for the logistic, Poisson, multinomial and Cox losses it is 1.

    >>> import regjax as rj
    >>> float(rj.bayes.to_penalty(rj.bayes.Gaussian(0.5), 100, noise=2.0)["lam"])
    0.16
    """
    if not isinstance(prior, Gaussian | Laplace):
        raise ValueError(f"prior must be rj.bayes.Gaussian(scale) or rj.bayes.Laplace(scale), but is {prior!r}")
    kind, lam = Ridge if isinstance(prior, Gaussian) else Lasso, read_noise(noise) ** 2 / total_weight(rows)
    with np.errstate(divide="ignore"):
        rate = 1 / prior.scale**prior.power
    lam, penalty = (lam, kind(factors=rate)) if rate.ndim else (lam * rate, kind())
    return {"lam": lam, "penalty": penalty, "standardize": False}


def to_prior(
    X: Any, y: Any, lam: ScalarLike, *, noise: ScalarLike | None = None, **model: Unpack[Keywords]
) -> Gaussian | Laplace:
    """The prior under which `rj.fit(X, y, lam, **model)` is the posterior mode, with one scale per column.

    The scales are in the user's units, so they take in the factors and any standardising. The squared loss needs
    `noise`, because a strength fixes only the ratio of the noise to the prior.
    """
    task = read_task(X, y, model)
    penalty = task.model.penalty
    if not isinstance(penalty, ElasticNet) or (penalty.has_l1 and penalty.has_l2) or task.model.bounded:
        raise ValueError(
            "penalty must be Ridge or Lasso, with no bounds, for its prior to be Gaussian or Laplace. "
            f"It is {type(penalty).__name__}"
        )
    if noise is None and task.model.loss.quadratic:
        raise ValueError("noise must be given for the squared loss. rj.bayes.posterior(X, y).noise estimates it")
    setup, kind = set_up(task.sample, task.model, False), Laplace if penalty.has_l1 else Gaussian
    regulariser, scale = setup.shell.regulariser, setup.shell.units.scale
    assert isinstance(regulariser, Elastic)
    rate = read_strengths("lam", lam, 0)[0] * (regulariser.l1 + regulariser.l2).reshape(1 + len(scale), -1)[1:, 0]
    spread = (noise_of(task.model.loss, noise) ** 2 / (setup.total_weight * rate)) ** (1 / kind.power)
    return kind(jnp.where(penalty.rates(scale)[2], 0, spread / scale))


def noise_of(loss: Loss, noise: ScalarLike | None) -> Any:
    """The given noise, or 1 for a loss that is a whole likelihood."""
    if noise is None and isinstance(loss, Gamma | Tweedie | Huber):
        raise ValueError(
            f"noise must be given for {type(loss).__name__}, which leaves the spread of y open. "
            "It is the root of the dispersion"
        )
    return read_noise(1.0 if noise is None else noise)


def read_noise(noise: ScalarLike) -> Any:
    deviation = as_floats("noise", noise)
    if deviation.ndim:
        raise ValueError(f"noise must be one number, but has shape {deviation.shape}. Give noisier rows less weight")
    require("noise", deviation, (deviation > 0) & (deviation < np.inf), "be positive and finite")
    return deviation
