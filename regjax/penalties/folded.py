"""Folded concave penalties: the lasso near zero, and flat far from it, so that large coefficients are not shrunk."""

import abc
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from regjax.arguments import as_number, require
from regjax.penalties.factors import Factored, read_factors

Entries = Float[Array, "p ..."]


class FoldedConcave(Factored):
    """Σ rateⱼ·|wⱼ| − relief(|wⱼ|, rateⱼ), where rateⱼ is lam·factorsⱼ and the relief is smooth and convex.

    The objective is not convex. A fit certifies a stationary point, which need not be the global minimum.
    """

    gamma: Any
    factors: Any

    def _read(self, gamma: ScalarLike, least: float, factors: Any) -> tuple[Any, Any]:
        value = as_number("gamma", gamma)
        require("gamma", value, (value > least) & (value < jnp.inf), f"be finite and above {least:g}")
        return value, read_factors(factors)

    @abc.abstractmethod
    def relief(self, size: Entries, rate: Entries) -> Entries:
        """How much less than the lasso a coefficient of this size pays."""

    @abc.abstractmethod
    def shrunk(self, size: Entries, rate: Entries, step: ScalarLike) -> Entries:
        """The proximal map of a coefficient's size."""

    def value(self, coef: Entries, lam: ScalarLike) -> Float[Array, ""]:
        size, rate = jnp.sign(coef) * coef, self.finite_factors(coef)[0] * lam
        size = jnp.minimum(size, self.gamma * rate)  # flat from there on
        return self.barring(coef, jnp.sum(rate * size - self.relief(size, rate)))

    def prox(self, coef: Entries, lam: ScalarLike, step: ScalarLike) -> Entries:
        factors, excluded = self.finite_factors(coef)
        return jnp.where(excluded, 0, jnp.sign(coef) * self.shrunk(jnp.abs(coef), factors * lam, step))


def _ramp(size: Entries, width: Entries, gamma: ScalarLike) -> Entries:
    """The integral from 0 to `size` of clip(t, 0, width) / gamma."""
    size = jnp.where(size >= 0, size, 0)
    return jnp.where(size < width, size**2 / 2, width * (size - width / 2)) / gamma


class MCP(FoldedConcave):
    """The minimax concave penalty (Zhang, 2010): lam·|w| − w²/(2·gamma) up to |w| = gamma·lam, and flat beyond.

    It is not convex. A fit certifies a stationary point, reached from the strength before or from zero.

    >>> import jax.numpy as jnp, regjax as rj
    >>> print(rj.penalties.MCP(3.0).prox(jnp.array([0.5, 2.0, 4.0]), 1.0, 1.0))
    [0.  1.5 4. ]
    """

    def __init__(self, gamma: ScalarLike = 3.0, *, factors: Any = None) -> None:
        self.gamma, self.factors = self._read(gamma, 1, factors)

    def relief(self, size: Entries, rate: Entries) -> Entries:
        return _ramp(size, self.gamma * rate, self.gamma)

    def shrunk(self, size: Entries, rate: Entries, step: ScalarLike) -> Entries:
        convex = step < self.gamma
        firm = jnp.clip((size - step * rate) / jnp.where(convex, 1 - step / self.gamma, 1), 0, size)
        return jnp.where(convex, firm, jnp.where(size**2 > self.gamma * step * rate**2, size, 0))


class SCAD(FoldedConcave):
    """The smoothly clipped absolute deviation (Fan and Li, 2001).

    Its slope is lam up to |w| = lam, and falls in a straight line to 0 at gamma·lam. It is not convex. A fit
    certifies a stationary point, reached from the strength before or from zero.

    >>> import jax.numpy as jnp, regjax as rj
    >>> print(rj.penalties.SCAD(3.0).prox(jnp.array([1.5, 2.5, 4.0]), 1.0, 1.0))
    [0.5 2.  4. ]
    """

    def __init__(self, gamma: ScalarLike = 3.7, *, factors: Any = None) -> None:
        self.gamma, self.factors = self._read(gamma, 2, factors)

    def relief(self, size: Entries, rate: Entries) -> Entries:
        return _ramp(size - rate, (self.gamma - 1) * rate, self.gamma - 1)

    def shrunk(self, size: Entries, rate: Entries, step: ScalarLike) -> Entries:
        gamma, soft = self.gamma, jnp.maximum(size - step * rate, 0)
        convex = step < gamma - 1
        between = ((gamma - 1) * size - step * gamma * rate) / jnp.where(convex, gamma - 1 - step, 1)
        # Otherwise the middle piece is concave, and the answer is the better of the outer two.
        near, far = jnp.minimum(soft, rate), jnp.maximum(size, gamma * rate)
        nearer = (near - size) ** 2 + 2 * step * rate * near <= (far - size) ** 2 + step * (gamma + 1) * rate**2
        return jnp.where(convex, jnp.clip(between, soft, size), jnp.where(nearer, near, far))
