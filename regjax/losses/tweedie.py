"""Losses for amounts whose variance grows as a power of their mean. The link is the logarithm."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, ScalarLike

from regjax.arguments import as_number, require
from regjax.losses.base import Loss
from regjax.losses.families import Rows, x_log_x
from regjax.precision import epsilon


class Gamma(Loss):
    """y·exp(−eta) + eta, less its least value. The target is positive, with a deviation in proportion to its mean."""

    rule = "be positive for the gamma loss"

    def value(self, y: Rows, eta: Rows) -> Rows:
        return y * jnp.exp(-eta) + eta - jnp.log(y) - 1

    def mean(self, eta: Rows) -> Rows:
        return jnp.exp(eta)

    def conjugate(self, y: Rows, slope: Rows) -> Rows:
        return jnp.where(slope <= 1 + 8 * epsilon(), slope * (jnp.log(y) + 1) + x_log_x(1 - slope), jnp.inf)

    def accepts(self, y: Rows) -> Bool[Array, "n"]:
        return y > 0


class Tweedie(Loss):
    """μ^(2−p)/(2 − p) − y·μ^(1−p)/(1 − p) for μ = exp(eta), less its least value. The variance grows as μ^p.

    `power` is p, from 1 (Poisson) to 2 (gamma): with any other the loss is not convex in eta. Below 2 the target may
    hold exact zeros, as insurance claims and rainfall do.
    """

    can_separate = True
    rule = "not be negative for the Tweedie loss, nor zero at power 2"

    power: Any

    def __init__(self, power: ScalarLike = 1.5) -> None:
        self.power = as_number("power", power)
        require("power", self.power, self._convex, "lie between 1 and 2, where the loss is convex under the log link")

    @property
    def _convex(self) -> Any:
        return (self.power >= 1) & (self.power <= 2)

    def value(self, y: Rows, eta: Rows) -> Rows:
        return _tweedie(jnp.asarray(y, float), jnp.asarray(eta, float), jnp.asarray(self.power, float))

    def mean(self, eta: Rows) -> Rows:
        return jnp.exp(eta)

    def slack(self, y: Rows, eta: Rows, slope: Rows) -> Rows:
        """The conjugate has no closed form, but each of the two exponentials' has.

        Any way of sharing the slope between them bounds it, and sharing by curvature is exact to second order.
        """
        up, down = 2 - self.power, self.power - 1
        rising, falling = _exponentials(y, eta, self.power)
        move = (slope - rising + falling) / (up * rising + down * falling)
        return rising * _exponential_slack(up, move) + falling * _exponential_slack(down, jnp.where(y > 0, -move, 0))

    def accepts(self, y: Rows) -> Bool[Array, "n"]:
        return ((y > 0) | ((y == 0) & (self.power < 2))) & self._convex

    def check_fittable(self, y: Rows) -> None:
        if y.max() == 0:
            raise ValueError("y is zero in every row, and the Tweedie loss needs a positive amount")


def _half_deviance(y: Rows, eta: Rows, power: Array) -> Rows:
    """Written in eta − log(y), it keeps its digits in any units, and at powers near 1 and 2."""
    log_y, up = jnp.log(jnp.where(y > 0, y, 1)), 2 - power
    positive = jnp.exp(up * log_y) * (_growth(up, eta - log_y) - _growth(1 - power, eta - log_y))
    return jnp.where(y > 0, positive, jnp.exp(up * eta) / jnp.where(up > 0, up, 1))


def _growth(rate: Array, x: Rows) -> Rows:
    """(exp(rate·x) − 1)/rate, and its limit at a rate of 0."""
    return jnp.where(rate == 0, x + 0.5 * rate * x**2, jnp.expm1(rate * x) / jnp.where(rate == 0, 1, rate))


def _exponentials(y: Rows, eta: Rows, power: Array) -> tuple[Rows, Rows]:
    return jnp.exp((2 - power) * eta), y * jnp.exp((1 - power) * eta)


def _exponential_slack(rate: Array, move: Rows) -> Rows:
    """The slack of exp(rate·x)/rate at x = 0, for the slope 1 + rate·move."""
    change = rate * move
    slack = (1 + change) * jnp.log1p(jnp.where(change > -1, change, 0)) - change
    return jnp.where(change >= -1 - 8 * epsilon(), slack / jnp.where(rate > 0, rate, 1), jnp.inf)


# Solvers want the slope far more often than the value, and it takes two exponentials where autodiff's takes five.
_tweedie = jax.custom_jvp(_half_deviance)
_tweedie.defjvps(
    lambda tangent, _, y, eta, power: jax.jvp(lambda y: _half_deviance(y, eta, power), (y,), (tangent,))[1],
    lambda tangent, _, y, eta, power: tangent * jnp.subtract(*_exponentials(y, eta, power)),
    lambda tangent, _, y, eta, power: jax.jvp(lambda power: _half_deviance(y, eta, power), (power,), (tangent,))[1],
)
