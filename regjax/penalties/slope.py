"""The sorted l1 norm."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, ScalarLike

from regjax.arguments import as_floats, require
from regjax.penalties.base import Layout, Penalty
from regjax.penalties.factors import by_column

Entries = Float[Array, "p ..."]


class SLOPE(Penalty):
    """lam·Σᵢ weightsᵢ·|w|₍ᵢ₎, where |w|₍ᵢ₎ is the i-th largest size (Bogdan et al., 2015).

    `weights` has one entry per column and must not rise. Equal weights give the lasso. Falling ones pull correlated
    columns to exactly the same size. By default they are Benjamini and Hochberg's, Φ⁻¹(1 − 0.1·i/(2p)). With several
    outputs, each is sorted on its own.

    >>> import jax.numpy as jnp, regjax as rj
    >>> print(rj.penalties.SLOPE([2.0, 1.0, 1.0]).prox(jnp.array([-4.0, 0.5, 4.5]), 1.0, 1.0))
    [-2.75  0.    2.75]
    """

    screens = True

    weights: Any

    def __init__(self, weights: Any = None) -> None:
        if weights is not None:
            weights = as_floats("SLOPE's weights", weights)
            if weights.ndim != 1 or not len(weights):
                raise ValueError(f"SLOPE's weights must be one number per column, but have shape {weights.shape}")
            require("SLOPE's weights", weights, (weights >= 0) & (weights < np.inf), "be finite and not negative")
            require("SLOPE's weights", weights, weights <= weights[np.r_[0, : len(weights) - 1]], "not rise")
            require("SLOPE's first weight", weights[0], weights[0] > 0, "be positive")
        self.weights = weights

    def matched(self, columns: Layout) -> Self:
        return self._with(self._weights(columns.count))

    def take(self, index: Int[Array, "k"]) -> Self:
        return self._with(self.weights[: len(index)])

    def value(self, coef: Entries, lam: ScalarLike) -> Float[Array, ""]:
        return jnp.sum(by_column(self._weights(len(coef)), coef) * _falling(jnp.sign(coef) * coef)) * lam

    def prox(self, coef: Entries, lam: ScalarLike, step: ScalarLike) -> Entries:
        if coef.ndim > 1:
            return jax.vmap(lambda output: self.prox(output, lam, step), 1, 1)(coef)
        sizes = jnp.abs(coef)
        order = jnp.argsort(-sizes, stable=False)
        shrunk = _nearest_falling(sizes[order] - lam * step * self._weights(len(coef)))
        return jnp.sign(coef) * jnp.zeros_like(coef).at[order].set(shrunk, unique_indices=True) + 0

    def dual_norm(self, pull: Entries, least: ScalarLike) -> Float[Array, ""]:
        allowance = by_column(jnp.cumsum(self._weights(len(pull))), pull)
        return jnp.maximum(jnp.max(jnp.cumsum(_falling(jnp.abs(pull)), axis=0) / allowance), least)

    def _weights(self, p: int) -> Float[Array, "p"]:
        if self.weights is None:
            from scipy.special import ndtri

            return -ndtri(0.1 * np.arange(1, p + 1) / (2 * p))
        if len(self.weights) != p:
            raise ValueError(f"SLOPE has {len(self.weights)} weights, but there are {p} columns")
        return self.weights

    def _with(self, weights: Float[Array, "k"]) -> Self:
        return eqx.tree_at(lambda old: old.weights, self, weights, is_leaf=lambda node: node is None)


def _falling(sizes: Entries) -> Entries:
    return -jnp.sort(-sizes, axis=0, stable=False)


def _nearest_falling(values: Float[Array, "p"]) -> Float[Array, "p"]:
    """The nearest sequence that never rises and is not negative.

    Neighbours in the wrong order are pooled, all such pairs in one round, which takes far fewer rounds than entries.
    """

    def means(values: Array, pools: Array) -> Array:
        sums = jax.ops.segment_sum(jnp.stack([values, jnp.ones_like(values)], 1), pools, len(values))[pools]
        return sums[:, 0] / sums[:, 1]

    def rises(level: Array) -> Array:
        return level[1:] > jnp.maximum(level[:-1], 0)

    def merge(state: tuple[Array, Array]) -> tuple[Array, Array]:
        pools, level = state
        starts = (pools[1:] != pools[:-1]) & ~rises(level)
        pools = jnp.pad(jnp.cumsum(starts, dtype=jnp.int32), (1, 0))
        return pools, means(fixed, pools)

    fixed, alone = lax.stop_gradient(values), jnp.arange(len(values), dtype=jnp.int32)
    level = means(values, lax.while_loop(lambda state: jnp.any(rises(state[1])), merge, (alone, fixed))[0])
    return jnp.where(level > 0, level, 0)
