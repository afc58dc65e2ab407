"""The losses of the Gaussian, binomial and Poisson families."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from regjax.losses.base import Loss
from regjax.precision import epsilon

Rows = Float[Array, "n"]


class Squared(Loss):
    """½(y − eta)². A target of shape (n, K) is K targets at once, whose losses are added."""

    quadratic = True

    def value(self, y: Rows, eta: Rows) -> Rows:
        return _over_targets(y, 0.5 * (y - eta) ** 2)

    def conjugate(self, y: Rows, slope: Rows) -> Rows:
        return _over_targets(y, slope * (y + 0.5 * slope))

    def outputs(self, y: Rows) -> tuple[int, ...]:
        return y.shape[1:] if y.ndim == 2 and y.shape[1] > 1 else ()


def _over_targets(y: Rows, values: Rows) -> Rows:
    return values.sum(axis=-1) if jnp.ndim(y) == 2 else values


class Logistic(Loss):
    """log(1 + exp(eta)) − y·eta, less its least value. The target is a class, or a proportion in [0, 1]."""

    classifies = True
    can_separate = True
    divergence = True
    rule = "be two classes, or lie between 0 and 1, for the logistic loss"

    def value(self, y: Rows, eta: Rows) -> Rows:
        return softplus(eta) - y * eta - entropy(y)

    def mean(self, eta: Rows) -> Rows:
        return jax.nn.sigmoid(eta)

    def conjugate(self, y: Rows, slope: Rows) -> Rows:
        mean = y + slope
        return jnp.where(jnp.abs(mean - 0.5) <= 0.5 + 8 * epsilon(), entropy(y) - entropy(mean), jnp.inf)

    def accepts(self, y: Rows) -> Bool[Array, "n"]:
        return (y >= 0) & (y <= 1)

    def check_fittable(self, y: Rows) -> None:
        if y.max() == 0 or y.min() == 1:
            raise ValueError("y has only one class, and the logistic loss needs both")


class Poisson(Loss):
    """exp(eta) − y·eta, less its least value. The target is a count or a rate."""

    can_separate = True
    divergence = True
    rule = "not be negative for the Poisson loss"

    def value(self, y: Rows, eta: Rows) -> Rows:
        return jnp.exp(eta) - y * eta + x_log_x(y) - y

    def mean(self, eta: Rows) -> Rows:
        return jnp.exp(eta)

    def conjugate(self, y: Rows, slope: Rows) -> Rows:
        mean = y + slope
        return jnp.where(mean >= -8 * epsilon() * y, x_log_x(mean) - x_log_x(y) - slope, jnp.inf)

    def accepts(self, y: Rows) -> Bool[Array, "n"]:
        return y >= 0

    def check_fittable(self, y: Rows) -> None:
        if y.max() == 0:
            raise ValueError("y is zero in every row, and the Poisson loss needs a positive count")


@jax.custom_jvp
def softplus(eta: Rows) -> Rows:
    """log(1 + exp(eta)). JAX's own differentiates through the logarithm, which loses the far tail and costs more."""
    return jnp.maximum(eta, 0) + _log1p(jnp.exp(-jnp.abs(eta)))


softplus.defjvps(lambda tangent, _, eta: tangent * jax.nn.sigmoid(eta))


def _log1p(x: Rows) -> Rows:
    """log(1 + x) for x in [0, 1], by the series of artanh. XLA's takes five times as long, one number at a time."""
    high = x > 0.42
    ratio = jnp.where(high, x - 1, x) / jnp.where(high, x + 3, x + 2)
    series = functools.reduce(lambda total, k: total * ratio**2 + 2 / k, range(21, 0, -2), jnp.zeros_like(x))
    return ratio * series + jnp.where(high, math.log(2), 0)


def x_log_x(x: Rows) -> Rows:
    """x·log(x), with value and derivative 0 at 0."""
    return x * jnp.log(jnp.where(x > 0, x, 1))


def entropy(probability: Rows) -> Rows:
    return -x_log_x(probability) - x_log_x(1 - probability)
