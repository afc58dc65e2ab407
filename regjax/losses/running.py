"""Running sums of exponentials that neither overflow nor vanish, however far apart the exponents are.

One shift nearly always serves every place. Where it does not, each place gets its own, in log₂(n) passes. Those are a
loop of no rounds otherwise, which unlike a cond costs nothing under vmap.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

Rows = Float[Array, "n"]


def safe_shift(exponents: Rows, live: Bool[Array, "n"]) -> Rows:
    """A rising sequence that is at or not far above the largest live exponent so far."""
    start = exponents[jnp.argmax(live)]
    exponents = jnp.where(live, exponents, start)
    top = jnp.max(exponents)
    wide = top - start > math.log(jnp.finfo(exponents.dtype).max) / 5  # derivatives take powers of the sums
    return _doubling(jnp.where(wide, exponents, top), wide, lambda own, other, _: jnp.maximum(own, other), 1)


def running_sum(values: Rows, shift: Rows) -> Rows:
    """Σ valuesⱼ·exp(shiftⱼ − shiftᵢ) over j ≤ i, for each i. The shift is a constant."""
    wide = shift[0] != shift[-1]

    def terms(sums: Rows) -> Rows:
        return sums - jnp.pad(sums[:-1] * jnp.exp(shift[:-1] - shift[1:]), (1, 0))

    def summed(values: Rows, direction: int) -> Rows:
        def add(own: Rows, other: Rows, gap: Array) -> Rows:
            return own + other * jnp.exp(-jnp.abs(shift - jnp.roll(shift, gap)))

        return _doubling(jnp.where(wide, values, lax.cumsum(values, reverse=direction < 0)), wide, add, direction)

    # Stated as the solution of a recurrence, the sums have derivatives of every order, which a while loop has not.
    return lax.custom_linear_solve(terms, values, lambda _, v: summed(v, 1), lambda _, v: summed(v, -1))


def _doubling(values: Rows, needed: Array, combine: Callable[[Rows, Rows, Array], Rows], direction: int) -> Rows:
    """If `needed`, combines each place with the one 1, 2, 4, … before it, or after it for a direction of −1."""
    n = len(values)
    behind = jnp.arange(n)[::direction]

    def double(state: tuple[Rows, Array]) -> tuple[Rows, Array]:
        values, gap = state
        combined = combine(values, jnp.roll(values, direction * gap), direction * gap)
        return jnp.where(behind >= gap, combined, values), 2 * gap

    return lax.while_loop(lambda state: state[1] < n, double, (values, jnp.where(needed, 1, n)))[0]
