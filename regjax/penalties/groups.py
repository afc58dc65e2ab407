"""Penalties that keep or drop whole groups of columns."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, ScalarLike

from regjax.arguments import is_traced, require
from regjax.penalties.base import Layout
from regjax.penalties.elastic import soft_threshold
from regjax.penalties.factors import Factored, by_column, by_name, read_factors, read_l1_ratio
from regjax.precision import epsilon

Entries = Float[Array, "p ..."]


class SparseGroupLasso(Factored):
    """lam·(r·Σⱼ |wⱼ| + (1 − r)·Σ_g √size_g·‖w_g‖), where r is `l1_ratio` (Simon et al., 2013).

    It drops whole groups, and single coefficients within the groups that it keeps. `groups` and `factors` are
    `GroupLasso`'s.

    >>> import jax.numpy as jnp, regjax as rj
    >>> float(rj.penalties.SparseGroupLasso([0, 0, 0, 0], 0.5).value(jnp.array([3.0, 4.0, 0.0, 0.0]), 1.0))
    8.5
    """

    screens = True
    separates = True

    groups: Any
    """Each column's group, as a number under the count of columns. None makes every column its own."""
    l1_ratio: Any
    factors: Any
    roots: Any = eqx.field(repr=False)
    """The root of the size of each column's group, which stays as it is when some columns are taken."""
    has_l1: bool = eqx.field(static=True, repr=False)

    def __init__(self, groups: Any = None, l1_ratio: ScalarLike = 0.5, *, factors: Any = None) -> None:
        factors = read_factors(factors)
        if (named := by_name(groups)) is not None:
            groups = dict(zip(named, _numbered(list(named.values())), strict=True))
        elif groups is not None:
            groups = _numbered(groups)
            if not isinstance(factors, dict | None) and len(factors) == groups.max() + 1 < len(groups):
                factors = factors[groups]
        self.groups, self.l1_ratio, self.factors = groups, read_l1_ratio(l1_ratio), factors
        self.roots = None if isinstance(groups, dict | None) else _roots(groups)
        self.has_l1 = is_traced(self.l1_ratio) or self.l1_ratio > 0

    def matched(self, columns: Layout) -> Self:
        penalty, groups, owners = super().matched(columns), self.groups, columns.owners
        if groups is None and owners[-1] + 1 == columns.count:
            return penalty
        if groups is None or isinstance(groups, dict):
            groups = _numbered(columns.spread("groups", groups, -1 - owners) if groups else owners)
        elif len(groups) == owners[-1] + 1 < columns.count:
            groups = groups[owners]
        elif len(groups) != columns.count:
            raise ValueError(f"groups has length {len(groups)}, but X has {owners[-1] + 1} columns")
        if penalty.factors is not None and not is_traced(groups, penalty.factors):
            factors, shared = np.asarray(penalty.factors), np.zeros(len(groups))
            shared[groups] = factors
            require("factors", factors, factors == shared[groups], "be the same throughout a group")
        return penalty if groups is self.groups else penalty._with(groups, _roots(groups), penalty.factors)

    def take(self, index: Int[Array, "k"]) -> Self:
        factors = None if self.factors is None else self.factors[index]
        if self.groups is None:
            return self._with(None, None, factors)
        groups, places = self.groups[index], jnp.arange(len(index))
        first = jnp.full(len(self.groups), len(index)).at[groups].min(places)
        return self._with(first[groups], self.roots[index], factors)

    def value(self, coef: Entries, lam: ScalarLike) -> Float[Array, ""]:
        l1, l2, _ = self._rates(coef)
        norms = self._norms(coef)
        # Each coefficient pays its share of its group's norm.
        shares = l2 * coef**2 / jnp.where(norms > 0, norms, 1) + l1 * jnp.sign(coef) * coef
        return self.barring(coef, jnp.sum(shares) * lam)

    def prox(self, coef: Entries, lam: ScalarLike, step: ScalarLike) -> Entries:
        l1, l2, excluded = self._rates(coef)
        coef = soft_threshold(coef, lam * step * l1) if self.has_l1 else coef
        norms, cut = self._norms(coef), lam * step * l2
        kept = ((norms > cut) | (cut == 0)) & ~excluded
        return jnp.where(kept, coef * (1 - cut / jnp.where(norms > 0, norms, 1)), 0)

    def dual_norm(self, pull: Entries, least: ScalarLike) -> Float[Array, ""]:
        l1, l2, _ = self._rates(pull)
        if not self.has_l1:
            return jnp.maximum(jnp.max(self.nearness(pull)), least)

        def improved(t: Entries, pull: Entries, l1: Entries, l2: Entries) -> Entries:
            """Newton's step towards each group's root of ‖soft_threshold(pull, t·l1)‖ = t·l2, which never passes it."""
            rest = jnp.abs(soft_threshold(pull, t * l1))
            norms = self._norms(rest)
            slope = self._over_groups(l1 * rest, jnp.sum, jax.ops.segment_sum) + l2 * norms
            return t + norms * jnp.maximum(norms - t * l2, 0) / jnp.where(slope > 0, slope, jnp.inf)

        fixed, start = lax.stop_gradient((pull, l1, l2)), jnp.zeros_like(pull) + lax.stop_gradient(least)
        t = lax.while_loop(
            lambda pair: jnp.any(pair[0] > pair[1] * (1 + epsilon() ** 0.5)),
            lambda pair: (improved(pair[0], *fixed), pair[0]),
            (start, start / 2 - 1),
        )[0]
        return jnp.maximum(jnp.max(improved(t * (1 - epsilon() ** 0.75), pull, l1, l2)), least)  # with its derivative

    def nearness(self, pull: Entries) -> Entries:
        l1, l2, _ = self._rates(pull)
        return (self._norms(pull) + self.l1_ratio * jnp.abs(pull)) / jnp.where(l1 + l2 > 0, l1 + l2, jnp.inf)

    def pooled(self, values: Entries) -> Entries:
        return self._over_groups(values, jnp.max, jax.ops.segment_max)

    def _rates(self, coef: Entries) -> tuple[Entries, Entries, Array]:
        """Each coefficient's rates on its own size and on its group's norm, and whether it is left out."""
        if isinstance(self.groups, dict):
            raise ValueError("groups is given by name, which only a fit to a frame can match to columns")
        factors, excluded = self.finite_factors(coef)
        roots = 1 if self.groups is None else by_column(self.roots, coef)
        return self.l1_ratio * factors, (1 - self.l1_ratio) * factors * roots, excluded

    def _over_groups(self, values: Entries, in_row: Callable[..., Array], in_group: Callable[..., Array]) -> Entries:
        rows = in_row(values, axis=tuple(range(1, values.ndim)))
        return by_column(rows if self.groups is None else in_group(rows, self.groups, len(rows))[self.groups], values)

    def _norms(self, coef: Entries) -> Entries:
        squares = self._over_groups(coef**2, jnp.sum, jax.ops.segment_sum)
        return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)

    def _with(self, *fields: Any) -> Self:
        return eqx.tree_at(lambda old: (old.groups, old.roots, old.factors), self, fields, is_leaf=lambda v: v is None)


class GroupLasso(SparseGroupLasso):
    """lam·Σ_g factor_g·√size_g·‖w_g‖ (Yuan and Lin, 2006). A group's size is its number of columns.

    Args:
        groups: One label per column, of any kind and in any order. For a frame it may be a dict by column name. A
            column that has no label is a group of its own, and so are all the levels of a categorical one. With
            several outputs a group holds its columns' whole rows of coefficients.
        factors: One per column, the same throughout a group, or one per group in the order of the sorted labels.

    >>> import jax.numpy as jnp, regjax as rj
    >>> print(rj.penalties.GroupLasso(["a", "b", "a", "a", "a"]).prox(jnp.array([3.0, 1.0, 4.0, 0, 0]), 1.0, 1.0))
    [1.8 0.  2.4 0.  0. ]
    """

    def __init__(self, groups: Any = None, *, factors: Any = None) -> None:
        super().__init__(groups, 0.0, factors=factors)


def _numbered(labels: Any) -> Int[np.ndarray, "p"]:
    """Each label's place among the sorted labels."""
    if is_traced(labels):
        raise ValueError("groups must not be traced. Make the penalty outside the transformed function")
    try:
        labels = np.asarray(labels)
        if labels.ndim == 1 and len(labels) and (labels == labels).all():
            return np.unique(labels, return_inverse=True)[1]
    except (TypeError, ValueError):
        pass
    raise ValueError("groups must be one label per column, all of one kind and none missing, such as [0, 0, 1]")


def _roots(groups: Any) -> Float[Array, "p"]:
    sizes = jnp.bincount(groups, length=len(groups)) if is_traced(groups) else np.bincount(groups)
    return sizes[groups] ** 0.5
