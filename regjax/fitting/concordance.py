"""Harrell's concordance of predicted hazards with censored times, in O(n log n)."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.losses import Loss
from regjax.losses.risk_sets import by_time

Rows = Float[Array, "n"]
Places = Int[Array, "n"]


def concordance(loss: Loss, y: Float[Array, "n 2"], eta: Rows, weights: Rows) -> Array:
    """Of the pairs in which one row is known to have outlived the other, the share in which it has the lower hazard.

    A pair weighs the product of its rows' weights, and equal hazards count as half.
    """
    order, outlived_by, _ = by_time(y[:, 0], y[:, 1] > 0)
    eta, weights, events = eta[order], weights[order], (weights * y[:, 1])[order]
    ranks = jnp.searchsorted(jnp.sort(eta), eta).astype(jnp.int32)
    pairs = jnp.sum(events * _sums_before(weights)[outlived_by])
    share = jnp.sum(events * _weight_below(ranks, weights, outlived_by)) / pairs
    return jnp.where(jnp.any(jnp.isnan(eta) & (weights > 0)), jnp.nan, share)


def _weight_below(ranks: Places, weights: Rows, ends: Places) -> Rows:
    """For each i, the weight of the places before endsᵢ that have a lower rank, and half that of those with its own.

    The rows are split by each bit of their ranks in turn, from the highest, keeping their order. Those that agree with
    rank i so far then stay side by side, and the ones that part from it downwards are counted as they go.
    """
    n, bits = len(ranks), (len(ranks) - 1).bit_length()

    def split(level: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        keys, weights, low, high, below = state
        bit = jnp.asarray(bits - 1 - level, jnp.int32)
        upper, own = (keys >> bit) & 1 == 1, (ranks >> bit) & 1 == 1
        count, weight = _sums_before((~upper).astype(jnp.int32)), _sums_before(jnp.where(upper, 0, weights))

        def moved(places: Places, upper: Array) -> Places:
            return jnp.where(upper, count[-1] + places - count[places], count[places])

        places = moved(jnp.arange(n, dtype=jnp.int32), upper)
        keys, weights = (values.at[places].set(values, unique_indices=True) for values in (keys, weights))
        return keys, weights, moved(low, own), moved(high, own), below + jnp.where(own, weight[high] - weight[low], 0)

    start = (ranks, weights, jnp.zeros_like(ends), ends, jnp.zeros_like(weights))
    _, weights, low, high, below = lax.fori_loop(0, bits, split, start)
    weight = _sums_before(weights)
    return below + (weight[high] - weight[low]) / 2


def _sums_before(values: Array) -> Array:
    return jnp.pad(jnp.cumsum(values, dtype=values.dtype), (1, 0))
