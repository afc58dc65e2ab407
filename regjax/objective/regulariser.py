"""The penalty and the bounds as one function of the working parameters."""

import abc
import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int

from regjax.node import Node
from regjax.objective.risk import Point, Scalar
from regjax.penalties import Penalty
from regjax.penalties.elastic import elastic_prox
from regjax.precision import matmul

Mask = Bool[Array, "1+p ..."]


class Regulariser(Node):
    """A smooth part plus a nonsmooth part with a proximal map, inside the box from `lower` to `upper`."""

    lower: Point
    upper: Point

    @property
    @abc.abstractmethod
    def penalised(self) -> Mask: ...

    @abc.abstractmethod
    def smooth(self, x: Point, lam: Scalar) -> Scalar: ...

    @abc.abstractmethod
    def nonsmooth(self, x: Point, lam: Scalar) -> Scalar: ...

    @abc.abstractmethod
    def prox(self, x: Point, lam: Scalar, step: ArrayLike) -> Point:
        """The proximal map of the nonsmooth part within the box."""

    @abc.abstractmethod
    def violation(self, x: Point, gradient: Point, lam: Scalar, step: Scalar) -> Point:
        """How far each optimality condition is from holding, given the risk's gradient and a safe step."""

    @abc.abstractmethod
    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        """The least strength at which the null model is optimal, given the risk's gradient there."""

    @property
    def valid(self) -> Bool[Array, ""]:
        return jnp.all(self.lower <= self.upper)

    def interior(self, x: Point) -> Mask:
        return (x > self.lower) & (x < self.upper)

    def clip(self, x: Point) -> Point:
        return jnp.where(x <= self.lower, self.lower, jnp.where(x >= self.upper, self.upper, x))


class Elastic(Regulariser):
    """lam·Σ (l1·|x| + ½·l2·x²): separable and piecewise quadratic, which is what exact pivoting needs."""

    l1: Point
    l2: Point
    plain: bool = dataclasses.field(default=False, metadata={"static": True})
    """Whether it is known to be a lasso with no bounds, whose duality gap takes a few passes fewer."""

    @property
    def penalised(self) -> Mask:
        return self.l1 + self.l2 > 0

    @property
    def valid(self) -> Bool[Array, ""]:
        return jnp.all((self.lower <= self.upper) & (self.l1 >= 0) & (self.l2 >= 0))

    def smooth(self, x: Point, lam: Scalar) -> Scalar:
        return jnp.zeros((), x.dtype) if self.plain else lam * jnp.sum(self.l2 * x**2) / 2

    def nonsmooth(self, x: Point, lam: Scalar) -> Scalar:
        return lam * matmul((jnp.sign(x) * x).ravel(), self.l1.ravel())

    def prox(self, x: Point, lam: Scalar, step: ArrayLike) -> Point:
        return self.clip(elastic_prox(x, lam * step * self.l1, 0))

    def descent(self, x: Point, gradient: Point, lam: Scalar) -> Point:
        """The steepest way down along each coordinate, or 0, given the gradient of all that is smooth."""
        rate = lam * self.l1
        up = jnp.where(x < self.upper, -gradient - jnp.where(x >= 0, rate, -rate), 0)
        down = jnp.where(x > self.lower, -gradient - jnp.where(x > 0, rate, -rate), 0)
        return jnp.maximum(up, 0) + jnp.minimum(down, 0)

    def violation(self, x: Point, gradient: Point, lam: Scalar, step: Scalar) -> Point:
        return jnp.abs(self.descent(x, gradient + lam * self.l2 * x, lam))

    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        pull = self.descent(null, gradient, jnp.zeros((), null.dtype))
        pull = jnp.where(self.penalised & (pull * null >= 0), jnp.abs(pull), 0)
        resistance = self.l1 + self.l2 * jnp.abs(null)
        return jnp.max(pull / jnp.where(pull > 0, resistance, 1))

    def take(self, index: Int[Array, "k"]) -> "Elastic":
        return Elastic(self.lower[index], self.upper[index], self.l1[index], self.l2[index], self.plain)


class General(Regulariser):
    """Any penalty, through its value and its proximal map."""

    penalty: Penalty
    charged: Mask

    @property
    def penalised(self) -> Mask:
        return self.charged

    def _value(self, x: Point, lam: Scalar) -> Scalar:
        return self.penalty.value(jnp.where(self.charged, x, 0)[1:], lam)

    def smooth(self, x: Point, lam: Scalar) -> Scalar:
        return self._value(x, lam) if self.penalty.smooth else jnp.zeros((), x.dtype)

    def nonsmooth(self, x: Point, lam: Scalar) -> Scalar:
        return jnp.zeros((), x.dtype) if self.penalty.smooth else self._value(x, lam)

    def prox(self, x: Point, lam: Scalar, step: ArrayLike) -> Point:
        if not self.penalty.smooth:
            shrunk = self.penalty.prox(jnp.where(self.charged, x, 0)[1:], lam, step)
            x = jnp.where(self.charged, x.at[1:].set(shrunk), x)
        return self.clip(x)

    def violation(self, x: Point, gradient: Point, lam: Scalar, step: Scalar) -> Point:
        gradient += jax.grad(self.smooth)(x, lam)
        return jnp.abs(x - self.prox(x - step * gradient, lam, step)) / step

    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        if self.penalty.smooth:
            return jnp.full((), jnp.inf, null.dtype)
        size = jnp.max(jnp.where(self.charged, jnp.abs(gradient), 0))

        def bisect(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            moves = jnp.any(self.charged & (self.prox(-gradient, size * jnp.exp2(middle), 1.0) != 0))
            return jnp.where(moves, middle, low), jnp.where(moves, high, middle)

        reach = jnp.full((), 40, null.dtype)
        return size * jnp.exp2(lax.fori_loop(0, 60, bisect, (-reach, reach))[1])
