"""The exact minimiser of a quadratic plus an l1 term over a box, one change of the support at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Scalar
from regjax.solvers.tableau import Tableau, Vector


class _Search(NamedTuple):
    x: Vector
    gradient: Vector
    sign: Vector  # the side of zero that each variable keeps while it is on
    move: Vector  # tableau.times(the gradient with its l1 term)
    unfinished: Bool[Array, ""]
    pivots: Int[Array, ""]


def pivot_to_optimum(
    tableau: Tableau, penalty: Elastic, lam: Scalar, x: Vector, gradient: Vector, margin: Vector
) -> tuple[Tableau, Vector, Vector]:
    """The tableau, point and gradient at the minimum of the quadratic that has this gradient at x.

    Each round takes Newton's step on the variables that are on. If one of them reaches zero or a bound first, it
    goes off there. Otherwise the worst violator of the optimality conditions, by more than `margin`, comes on. How
    collinear the columns are makes no difference to the number of rounds.
    """
    rate, places = lam * penalty.l1, jnp.arange(len(x), dtype=jnp.int32)
    kinked = rate > 0

    def pivot(tableau: Tableau, search: _Search) -> tuple[Tableau, _Search]:
        x, gradient, sign, move, _, pivots = search
        on = tableau.on
        wall = jnp.where(move > 0, penalty.upper, penalty.lower)
        wall = jnp.where(kinked & (move * sign < 0) & (wall * sign < 0), 0, wall)
        room = jnp.where(on & (move != 0), jnp.maximum((wall - x) / move, 0), jnp.inf)
        blocker = lax.argmin(room, 0, jnp.int32)
        length, blocked = jnp.minimum(room[blocker], 1), room[blocker] < 1

        slope = gradient + rate * sign
        x = jnp.where(on, jnp.where((places == blocker) & blocked, wall, x + length * move), x)
        gradient = gradient - length * jnp.where(on, slope, move)
        descent = jnp.where(on, 0, penalty.descent(x, gradient, lam))
        worth = jnp.where(jnp.abs(descent) > margin, jnp.abs(descent) * tableau.unit, 0)
        entrant = lax.argmax(worth, 0, jnp.int32)
        j, wanted = jnp.where(blocked, blocker, entrant), blocked | (worth[entrant] > 0)

        sign = jnp.where(on, sign, jnp.sign(jnp.where(x != 0, x, descent)))
        slope, move = gradient + rate * sign, (1 - length) * move
        tableau, row, diagonal = tableau.swept(j, wanted)
        # The same rank-one change carries `move` along, which saves a product with the whole tableau.
        along = (jnp.where(on[j], 0, slope[j]) - move[j]) / diagonal
        move = jnp.where(places == j, jnp.where(on, slope + along, -along), move + along * row)
        return tableau, _Search(x, gradient, sign, move, wanted & (pivots < 10 * len(x) + 100), pivots + 1)

    # A variable that is on can be at exactly zero. It takes the side that its gradient and its bounds allow.
    rises = (penalty.lower == 0) | ((penalty.upper > 0) & (gradient <= 0))
    sign = jnp.where(x != 0, jnp.sign(x), jnp.where(rises, 1, -1))
    move = tableau.times(jnp.where(tableau.on, gradient + rate * sign, 0))
    start = _Search(x, gradient, sign, move, jnp.ones((), bool), jnp.zeros((), jnp.int32))
    tableau, end = tableau.repeat(pivot, lambda search: search.unfinished, start)
    return tableau, penalty.clip(end.x), end.gradient
