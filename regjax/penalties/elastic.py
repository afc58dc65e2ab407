"""Ridge, the lasso and their mixture: the penalties that are piecewise quadratic in each coefficient."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, ScalarLike

from regjax.arguments import is_traced
from regjax.penalties.factors import Factored, read_factors, read_l1_ratio


def soft_threshold(value: Float[Array, "*shape"], threshold: ArrayLike) -> Float[Array, "*shape"]:
    """sign(value)·max(|value| − threshold, 0)."""
    return jnp.where(jnp.abs(value) < threshold, 0, value - jnp.sign(value) * threshold)


def elastic_value(coef: Float[Array, "*shape"], l1: ArrayLike, l2: ArrayLike) -> Float[Array, ""]:
    # sign·coef rather than abs, whose derivative at zero JAX takes to be 1.
    return jnp.sum(l1 * jnp.sign(coef) * coef + 0.5 * l2 * coef**2)


def elastic_prox(coef: Float[Array, "*shape"], l1: ArrayLike, l2: ArrayLike) -> Float[Array, "*shape"]:
    return soft_threshold(coef, l1) / (1 + jnp.asarray(l2))


class ElasticNet(Factored):
    """lam·Σ factorsⱼ·(r·|wⱼ| + ½(1 − r)·wⱼ²), where r is `l1_ratio` (Zou and Hastie, 2005).

    `factors` has one entry per column and is not rescaled: 0 leaves a column unpenalised, and infinity leaves it out.
    For a frame it may be a dict by column name, and the columns that it omits get 1.

    >>> import jax.numpy as jnp, regjax as rj
    >>> float(rj.penalties.ElasticNet(0.5).value(jnp.array([2.0, -1.0]), 1.0))
    2.75
    """

    l1_ratio: Any
    factors: Any
    has_l1: bool = eqx.field(static=True, repr=False)
    has_l2: bool = eqx.field(static=True, repr=False)

    def __init__(self, l1_ratio: ScalarLike = 0.5, *, factors: Any = None) -> None:
        self.l1_ratio, self.factors = read_l1_ratio(l1_ratio), read_factors(factors)
        self.has_l1 = is_traced(self.l1_ratio) or self.l1_ratio > 0
        self.has_l2 = is_traced(self.l1_ratio) or self.l1_ratio < 1

    def rates(self, coef: Float[Array, "p ..."]) -> tuple[Array, Array, Array]:
        """Each coefficient's rates on |w| and on ½w² at lam = 1, and whether it is left out."""
        factors, excluded = self.finite_factors(coef)
        return self.l1_ratio * factors, (1 - self.l1_ratio) * factors, excluded

    def value(self, coef: Float[Array, "p ..."], lam: ScalarLike) -> Float[Array, ""]:
        return self.barring(coef, elastic_value(coef, *self.rates(coef)[:2]) * lam)

    def prox(self, coef: Float[Array, "p ..."], lam: ScalarLike, step: ScalarLike) -> Float[Array, "p ..."]:
        l1, l2, excluded = self.rates(coef)
        return jnp.where(excluded, 0, elastic_prox(coef, l1 * lam * step, l2 * lam * step))

    @property
    def smooth(self) -> bool:
        return not self.has_l1


class Lasso(ElasticNet):
    """lam·Σ factorsⱼ·|wⱼ| (Tibshirani, 1996)."""

    def __init__(self, *, factors: Any = None) -> None:
        super().__init__(1.0, factors=factors)


class Ridge(ElasticNet):
    """lam·½·Σ factorsⱼ·wⱼ² (Hoerl and Kennard, 1970)."""

    def __init__(self, *, factors: Any = None) -> None:
        super().__init__(0.0, factors=factors)
