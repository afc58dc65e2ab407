"""The penalty and the bounds as one function of the working parameters."""

import abc
import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from regjax.node import Node
from regjax.objective.risk import Point, Scalar
from regjax.penalties import Penalty
from regjax.penalties.elastic import elastic_prox
from regjax.penalties.folded import FoldedConcave
from regjax.precision import epsilon, matmul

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
    def violation(self, x: Point, gradient: Point, lam: Scalar, curvature: Point) -> Point:
        """How far each optimality condition is from holding, given the risk's gradient and its usual curvature."""

    @abc.abstractmethod
    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        """The least strength at which the null model is optimal, given the risk's gradient there."""

    @abc.abstractmethod
    def steps(self, curvature: Point, lam: Scalar) -> Point:
        """Steps that `prox` can take, each about the inverse of its coordinate's curvature, given the risk's."""

    def take(self, index: Int[Array, "k"]) -> "Regulariser":
        """The regulariser of some coordinates, the intercept first, with the others held at zero."""
        raise NotImplementedError

    def promise(self, gradient: Point, lam: Scalar, least: Point) -> Point:
        """How near each coordinate at zero is to entering. No rate counts as under `least`."""
        raise NotImplementedError

    def free(self, x: Point, lam: Scalar) -> Mask:
        """The coordinates that can grow from x at no price."""
        return ~self.penalised | (lam == 0)

    def rounding(self, x: Point, lam: Scalar) -> ArrayLike:
        """The rounding error of `pull`, where that is a sum of terms which cancel."""
        return 0.0

    def pull(self, x: Point, lam: Scalar) -> Point:
        """The gradient of the smooth part."""
        return jax.grad(self.smooth)(x, lam)

    @property
    def valid(self) -> Bool[Array, ""]:
        return jnp.all(self.lower <= self.upper)

    def interior(self, x: Point) -> Mask:
        return (x > self.lower) & (x < self.upper)

    def clip(self, x: Point) -> Point:
        return jnp.where(x <= self.lower, self.lower, jnp.where(x >= self.upper, self.upper, x))


class Kinked(Regulariser):
    """lam·Σ (l1·|x| + ½·l2·x²) plus anything smooth. Its only kinks are at zero, which is what exact pivoting needs."""

    l1: Point
    l2: Point

    @property
    def penalised(self) -> Mask:
        return self.l1 + self.l2 > 0

    @property
    def valid(self) -> Bool[Array, ""]:
        return jnp.all((self.lower <= self.upper) & (self.l1 >= 0) & (self.l2 >= 0))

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

    def violation(self, x: Point, gradient: Point, lam: Scalar, curvature: Point) -> Point:
        return jnp.abs(self.descent(x, gradient + self.pull(x, lam), lam))

    def steps(self, curvature: Point, lam: Scalar) -> Point:
        return 1 / (curvature + lam * self.l2)

    def bent(self, hessian: Float[Array, "m m"], x: Point, lam: Scalar) -> Float[Array, "m m"]:
        """The risk's Hessian, plus whatever the smooth part has beyond the ridge that a convex model can take."""
        return hessian

    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        pull = self._pull_at_rest(null, gradient)
        pull = jnp.where(self.penalised & (pull * null >= 0), jnp.abs(pull), 0)
        resistance = self.l1 + self.l2 * jnp.abs(null)
        return jnp.max(pull / jnp.where(pull > 0, resistance, 1))

    def promise(self, gradient: Point, lam: Scalar, least: Point) -> Point:
        return jnp.abs(self._pull_at_rest(jnp.zeros_like(gradient), gradient)) / jnp.maximum(lam * self.l1, least)

    def take(self, index: Int[Array, "k"]) -> "Kinked":
        lower, upper, l1, l2 = (values[index] for values in (self.lower, self.upper, self.l1, self.l2))
        return dataclasses.replace(self, lower=lower, upper=upper, l1=l1, l2=l2)

    def _pull_at_rest(self, x: Point, gradient: Point) -> Point:
        return self.descent(x, gradient, jnp.zeros((), x.dtype))


class Elastic(Kinked):
    """The kinks and the ridge alone, which are piecewise quadratic."""

    plain: bool = dataclasses.field(default=False, metadata={"static": True})
    """Whether it is known to be a lasso with no bounds, whose duality gap takes a few passes fewer."""

    def smooth(self, x: Point, lam: Scalar) -> Scalar:
        return jnp.zeros((), x.dtype) if self.plain else lam * jnp.sum(self.l2 * x**2) / 2

    def pull(self, x: Point, lam: Scalar) -> Point:
        return jnp.zeros_like(x) if self.plain else lam * self.l2 * x


class Folded(Kinked):
    """MCP or SCAD, as the lasso less a smooth relief."""

    penalty: FoldedConcave

    def smooth(self, x: Point, lam: Scalar) -> Scalar:
        return -jnp.sum(self.penalty.relief(jnp.sign(x) * x, lam * self.l1))

    def free(self, x: Point, lam: Scalar) -> Mask:
        return jnp.abs(x) >= self.penalty.gamma * lam * self.l1


class Smooth(Kinked):
    """Any differentiable penalty on the coordinates that are `charged`. Its only kinks are the bounds."""

    penalty: Penalty
    charged: Mask
    stiffness: Scalar
    """About the largest eigenvalue of the penalty's Hessian at zero, for lam = 1."""

    @classmethod
    def of(cls, lower: Point, upper: Point, penalty: Penalty, charged: Mask) -> "Smooth":
        none, one = jnp.zeros_like(lower), jnp.ones((), lower.dtype)
        smooth = cls(lower, upper, none, none, penalty, charged, one)
        product = jax.linearize(lambda x: lax.stop_gradient(smooth).pull(x, one), none)[1]
        probe = jnp.sin(jnp.arange(1, none.size + 1, dtype=none.dtype) ** 2).reshape(none.shape)
        for _ in range(3):
            probe = product(probe / jnp.maximum(jnp.max(jnp.abs(probe)), epsilon() ** 4))
        return dataclasses.replace(smooth, stiffness=jnp.nan_to_num(jnp.max(jnp.abs(probe)), posinf=0))

    @property
    def penalised(self) -> Mask:
        return self.charged

    def smooth(self, x: Point, lam: Scalar) -> Scalar:
        return self.penalty.value(jnp.where(self.charged, x, 0)[1:], lam)

    def rounding(self, x: Point, lam: Scalar) -> Point:
        return 4 * epsilon() * lam * self.stiffness * self.charged * jnp.max(jnp.abs(x) * self.charged)

    def steps(self, curvature: Point, lam: Scalar) -> Point:
        return 1 / (curvature + lam * self.stiffness * self.charged)

    def bent(self, hessian: Float[Array, "m m"], x: Point, lam: Scalar) -> Float[Array, "m m"]:
        return hessian + jax.jacfwd(self.pull)(x, lam).reshape(hessian.shape)

    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        return jnp.full((), jnp.inf, null.dtype)


class General(Regulariser):
    """Any other penalty on the coordinates that are `charged`, through its value and its proximal map."""

    penalty: Penalty
    charged: Mask

    @property
    def penalised(self) -> Mask:
        return self.charged

    def smooth(self, x: Point, lam: Scalar) -> Scalar:
        return jnp.zeros((), x.dtype)

    def nonsmooth(self, x: Point, lam: Scalar) -> Scalar:
        return self.penalty.value(self._charged(x), lam)

    def prox(self, x: Point, lam: Scalar, step: ArrayLike) -> Point:
        if jnp.ndim(step):  # from `steps`, so those that have to be the same are
            step = self._charged(jnp.asarray(step))
            step = step if self.penalty.separates else jnp.max(step)
        return self.clip(jnp.where(self.charged, self._padded(self.penalty.prox(self._charged(x), lam, step)), x))

    def steps(self, curvature: Point, lam: Scalar) -> Point:
        moving = jnp.where(self.lower < self.upper, curvature, 0)
        pooled = self._padded(self.penalty.pooled(self._charged(moving)))
        return 1 / jnp.where(self.charged & (pooled > 0), pooled, curvature)

    def violation(self, x: Point, gradient: Point, lam: Scalar, curvature: Point) -> Point:
        step = self.steps(curvature, lam)
        # A step that x's own rounding swallows proves nothing.
        return (jnp.abs(x - self.prox(x - step * gradient, lam, step)) + epsilon() * jnp.abs(x)) / step

    def dual_norm(self, pull: Point, least: ArrayLike) -> Scalar | None:
        return self.penalty.dual_norm(self._charged(pull), least)

    def lam_max(self, null: Point, gradient: Point) -> Scalar:
        if (norm := self.dual_norm(gradient, 0.0)) is not None:
            return norm * (1 + 8 * epsilon())
        size = jnp.max(jnp.abs(self._charged(gradient)))

        def bisect(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            moves = jnp.any(self.charged & (self.prox(-gradient, size * jnp.exp2(middle), 1.0) != 0))
            return jnp.where(moves, middle, low), jnp.where(moves, high, middle)

        reach = jnp.full((), 40, null.dtype)
        return size * jnp.exp2(lax.fori_loop(0, 60, bisect, (-reach, reach))[1])

    def promise(self, gradient: Point, lam: Scalar, least: Point) -> Point:
        nearness = jnp.where(self.charged, self._padded(self.penalty.nearness(self._charged(gradient))), jnp.inf)
        return jnp.where(self.lower < self.upper, nearness / jnp.maximum(lam, least), 0)

    def take(self, index: Int[Array, "k"]) -> "General":
        return General(self.lower[index], self.upper[index], self.penalty.take(index[1:] - 1), self.charged[index])

    def _charged(self, x: Point) -> Float[Array, "p ..."]:
        return jnp.where(self.charged, x, 0)[1:]

    def _padded(self, values: Array) -> Point:
        return jnp.zeros_like(self.lower).at[1:].set(values)
