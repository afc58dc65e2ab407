"""The partial likelihood as running sums. With the rows sorted from the latest time, each risk set is a prefix."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.products import weighted_gram
from regjax.losses.running import running_sum, safe_shift
from regjax.node import Node
from regjax.precision import accelerated, matmul

Rows = Float[Array, "n"]
Places = Int[Array, "n"]

MOST_TIES = 256
"""The ties whose own small term the Hessian holds. It falls as the square of a tie's share of its risk set."""
CACHED_ENTRIES = 2**14


def by_time(time: Rows, event: Array) -> tuple[Places, Places, Places]:
    """The rows from the latest to the earliest, and the first and the last place of the tie that each place is in.

    A row censored at the time of an event was still at risk, so it comes first, and is not tied with it.
    """
    places = jnp.arange(len(time), dtype=jnp.int32)
    time, event, order = lax.sort((-lax.stop_gradient(time), event, places), num_keys=2)
    differs = (time[1:] != time[:-1]) | (event[1:] != event[:-1])
    first = lax.cummax(jnp.where(jnp.pad(differs, (1, 0)), places, 0))
    last = lax.cummin(jnp.where(jnp.pad(differs, (0, 1)), places, len(time) - 1), reverse=True)
    return order, first, last


class RiskSets(Node):
    """All that the loss needs apart from eta, in sorted order.

    Of d tied events, the k-th has the hazard sum (1 − k/d)·(the sum through the tie) + (k/d)·(the sum before it) by
    Efron's rule, and the mean weight of the d. By Breslow's it has the sum through the tie.
    """

    order: Places
    first: Places
    last: Places
    weights: Rows
    events: Rows
    """The weight of a row that has an event, and otherwise 0."""
    mass: Rows
    """The weight of each row's term log(hazard sum)."""
    share: Rows | None
    """Efron's k/d."""
    ties: Int[Array, "m"]
    """Where Efron's latest ties begin, padded with n. Only `hessian` reads them."""
    least: Float[Array, ""]

    @classmethod
    def of(cls, y: Float[Array, "n 2"], weights: Rows, efron: bool) -> "RiskSets":
        # A row of weight zero is treated as censored, so that it does not count among the tied events.
        event = (y[:, 1] > 0) & (weights > 0)
        order, first, last = by_time(y[:, 0], event)
        weights, event = weights[order], event[order]
        events = jnp.where(event, weights, 0)
        tied, count = jnp.zeros_like(events).at[first].add(events)[first], last - first + 1
        share = ((jnp.arange(len(y)) - first) / count).astype(weights.dtype) * event if efron else None
        least = matmul(tied / count, jnp.log(jnp.where(event, tied, 1) * (1 if share is None else 1 - share)))
        begins = event & (count > 1) & (first == jnp.arange(len(y)))
        (ties,) = jnp.nonzero(begins, size=min(len(y) // 2, MOST_TIES) if efron else 0, fill_value=len(y))
        return cls(order, first, last, weights, events, tied / count, share, ties, least)

    def total(self, eta: Rows) -> Float[Array, ""]:
        eta, shift = self._shifted(eta)
        hazards = self.weights * jnp.exp(eta)
        sums = self._at_events(hazards, running_sum(hazards, shift))[0]
        return matmul(self.mass, jnp.log(sums)) - matmul(self.events, eta) - self.least

    def hessian(self, eta: Rows, columns: Float[Array, "k n"]) -> Float[Array, "k k"]:
        """The sum of the risk sets' covariances.

        By Welford's identity each is a sum over its rows of their squared distances from the mean of the rows before
        them. So all of them together are one weighted Gram matrix, in which nothing cancels.
        """
        expected = jax.grad(self.total)(eta)[self.order] + self.events
        eta, shift = self._shifted(eta)
        hazards = self.weights * jnp.exp(eta)
        through = running_sum(hazards, shift)
        inverse = jnp.where(through > 0, 1 / jnp.where(through > 0, through, 1), 0)

        def distances(column: Rows) -> tuple[Rows, Float[Array, "m"]]:
            column = column[self.order]
            means = running_sum(column * hazards, shift) * inverse
            before = jnp.pad(means[:-1], (1, 0))
            return column - before, means[self.last[self.ties]] - before[self.ties]

        within, between = _by_column(distances, columns)
        matrix = weighted_gram(within, jnp.maximum(expected * (1 - hazards * inverse), 0))
        if self.share is None:
            return matrix
        # Efron's risk sets are mixtures of two prefixes, which adds the spread between those two means.
        sums, earlier = self._at_events(hazards, through)
        spread = jnp.zeros_like(sums).at[self.first].add(self.mass * (earlier / sums) * (1 - earlier / sums))
        return matrix + matmul(between * spread.at[self.ties].get(mode="fill", fill_value=0), between.T)

    def _shifted(self, eta: Rows) -> tuple[Rows, Rows]:
        """The sorted eta less a shift that is level within each tie, and that shift."""
        eta, live = eta[self.order], self.weights > 0
        shift = safe_shift(lax.stop_gradient(eta), live)[self.last]
        eta -= shift
        return jnp.where(live | (eta < 30), eta, 30), shift  # 0·∞ would be NaN

    def _at_events(self, hazards: Rows, through: Rows) -> tuple[Rows, Rows]:
        """Each event's hazard sum, or 1 where there is no event, and the part that is the sum before its tie."""
        sums, earlier = through[self.last], jnp.zeros_like(through)
        if self.share is not None:
            earlier = self.share * (through - hazards)[self.first]
            sums = (1 - self.share) * sums + earlier
        return jnp.where(self.events > 0, sums, 1), earlier


def _by_column(function: Callable[[Rows], Any], columns: Float[Array, "k n"]) -> Any:
    """`vmap(function)`, on a CPU for as many columns at a time as stay in its cache."""
    k, n = columns.shape
    size = k if accelerated() else min(max(CACHED_ENTRIES // n, 1), k)
    batches = jnp.minimum(jnp.arange(-(-k // size) * size), k - 1).reshape(-1, size)
    results = lax.map(lambda some: jax.vmap(function)(columns[some]), batches)
    return jax.tree.map(lambda leaf: leaf.reshape(batches.size, leaf.shape[2])[:k], results)
