"""Per-column factors on a penalty's strength."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, ScalarLike

from regjax.arguments import as_floats, as_number, require
from regjax.penalties.base import Layout, Penalty


def by_column(values: Any, coef: Float[Array, "p ..."]) -> Any:
    """One value per column, shaped to broadcast against coefficients that may have several outputs."""
    return jnp.reshape(values, (-1,) + (1,) * (coef.ndim - 1))


def by_name(values: Any) -> dict[str, Any] | None:
    """A per-column setting as a dict, if it was given by name: as a mapping, or a pandas series indexed by text."""
    if not hasattr(values, "items"):
        return None
    if hasattr(values, "index") and not any(isinstance(label, str) for label in values.index):
        return None
    return {str(name): value for name, value in values.items()}


def read_factors(factors: Any) -> Any:
    if (named := by_name(factors)) is not None:
        factors = {name: as_floats(f"factors for {name!r}", factor) for name, factor in named.items()}
        for name, factor in factors.items():
            require(f"factors for {name!r}", factor, factor >= 0, "not be negative or NaN")
    elif factors is not None:
        factors = as_floats("factors", factors)
        if factors.ndim != 1:
            raise ValueError(f"factors must be one number per column, but has shape {factors.shape}")
        require("factors", factors, factors >= 0, "not be negative or NaN")
    return factors


def read_l1_ratio(l1_ratio: ScalarLike) -> Any:
    ratio = as_number("l1_ratio", l1_ratio)
    require("l1_ratio", ratio, (ratio >= 0) & (ratio <= 1), "lie between 0 and 1")
    return ratio


class Factored(Penalty):
    """A penalty whose strength each column multiplies by its own factor: 0 leaves it unpenalised, and infinity out."""

    factors: eqx.AbstractVar[Any]

    def finite_factors(self, coef: Float[Array, "p ..."]) -> tuple[Float[Array, "p ..."], Bool[Array, "p ..."]]:
        """Each coefficient's factor, with 1 for infinity, and whether it is left out."""
        if isinstance(self.factors, dict):
            raise ValueError("factors is given by name, which only a fit to a frame can match to columns")
        factors = jnp.broadcast_to(1.0 if self.factors is None else by_column(self.factors, coef), coef.shape)
        excluded = jnp.isinf(factors)
        return jnp.where(excluded, 1, factors), excluded

    def barring(self, coef: Float[Array, "p ..."], value: Float[Array, ""]) -> Float[Array, ""]:
        """`value`, or infinity if a coefficient that is left out is not zero."""
        if self.factors is None:
            return value
        return jnp.where(jnp.any(self.finite_factors(coef)[1] & (coef != 0)), jnp.inf, value)

    def matched(self, columns: Layout) -> Self:
        if self.factors is None:
            return self
        factors = columns.spread("factors", self.factors, 1.0)
        if len(factors) != columns.count:
            raise ValueError(f"factors has length {len(factors)}, but X has {columns.count} columns")
        return self if factors is self.factors else eqx.tree_at(lambda old: old.factors, self, factors)
