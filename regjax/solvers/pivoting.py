"""The exact minimiser of a quadratic plus an l1 term over a box, one change of the support at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, Kinked
from regjax.objective.risk import Point, Scalar
from regjax.precision import epsilon
from regjax.solvers.forecast import Pair
from regjax.solvers.tableau import Tableau, Vector

COPY_MARGIN = 1e-7
"""The share of its rate by which a violator must pass, so that rounding brings on no copy of a column that is on."""


class Search(NamedTuple):
    """How far the pivoting has got. The gradient is the quadratic's."""

    x: Vector
    gradient: Vector
    sign: Vector  # the side of zero that each variable keeps while it is on
    move: Vector  # tableau.times(the gradient with its l1 term)
    heading: Vector | None  # how that grows with lam, if a path needs it
    guest: Int[Array, ""]  # a variable that moves without being on, or -1
    unfinished: Bool[Array, ""]
    pivots: Int[Array, ""]

    @classmethod
    def begin(
        cls, tableau: Tableau, penalty: Elastic, lam: Scalar, x: Vector, gradient: Vector, known: Pair | None = None
    ) -> "Search":
        """If a step and its change of the gradient are `known`, the quadratic is taken about the end of that step."""
        # A variable that is on can be at exactly zero. It takes the side that its gradient and its bounds allow.
        rises = (penalty.lower == 0) | ((penalty.upper > 0) & (gradient <= 0))
        sign = jnp.where(x != 0, jnp.sign(x), jnp.where(rises, 1, -1))
        way, change = (0, 0) if known is None else known
        move = tableau.times(jnp.where(tableau.on, gradient + lam * penalty.l1 * sign + change, way))
        move += jnp.where(tableau.on, way, -change)
        none = jnp.zeros((), jnp.int32)
        return cls(x, gradient, sign, move, None, none - 1, none == 0, none)


def _place_of(extreme: Callable[[Array], Array], values: Vector) -> Int[Array, ""]:
    """Where `jnp.min` or `jnp.max` is reached, to 11 digits, among values that are not negative.

    Each value's last bits give way to its place. XLA reduces such integers twenty times as fast as it finds an argmax.
    """
    if values.dtype != jnp.float64:
        return jnp.argmax(values == extreme(values)).astype(jnp.int32)
    bits = 2 ** len(values).bit_length() - 1
    flip = bits if extreme is jnp.max else 0  # so that ties go to the first
    keys = (lax.bitcast_convert_type(values, jnp.int64) & ~bits) | (jnp.arange(len(values)) ^ flip)
    return (extreme(keys).astype(jnp.int32) & bits) ^ flip


def most_rounds(x: Point) -> Int[Array, ""]:
    return jnp.full((), 20 * x.size + 100, jnp.int32)


def tableau_at(problem: Problem, x: Point) -> Tableau:
    """The Hessian at x, swept on x's support."""
    penalty, lam = problem.regulariser, problem.lam
    assert isinstance(penalty, Kinked)
    hessian = penalty.bent(problem.risk.hessian(x), x, lam)
    tableau = Tableau.of(hessian, lam * penalty.l2.ravel(), epsilon() * problem.gauge.diagonal.ravel())
    return tableau.with_on(((x != 0) & penalty.interior(x)).ravel())


def minimise_model(
    problem: Problem, tableau: Tableau, x: Point, gradient: Point, rounds: Array, known: Pair | None = None
) -> tuple[Tableau, Point, Point, Array, Point]:
    """The tableau, point and gradient at the minimum of the model that has this `gradient` of all that is smooth at x.

    Then come the rounds taken, which stop once they pass `rounds`, and the rounding of the gradient.
    """
    penalty, lam, gauge = problem.regulariser, problem.lam, problem.gauge
    assert isinstance(penalty, Kinked)
    floor, rate = gauge.floor(x) + penalty.rounding(x, lam), lam * penalty.l1
    violation = jnp.max(jnp.abs(penalty.descent(x, gradient, lam)))
    margin = jnp.maximum(0.5 * floor + gauge.grain * rate, jnp.minimum(COPY_MARGIN * rate, 1e-3 * violation))
    flat, *start = jax.tree.map(
        jnp.ravel, (Elastic(penalty.lower, penalty.upper, penalty.l1, penalty.l2), x, gradient, known)
    )
    tableau, end = tableau.repeat(
        lambda tableau, search: pivot(tableau, search, flat, lam, margin.ravel()),
        lambda search: search.unfinished & (search.pivots <= rounds),
        Search.begin(tableau, flat, lam, *start),
    )
    target, expected = flat.clip(end.x).reshape(x.shape), end.gradient.reshape(x.shape)
    return tableau, target, expected, end.pivots, jnp.maximum(floor, 1e-3 * margin)


def pivot(tableau: Tableau, search: Search, penalty: Elastic, lam: Scalar, margin: Vector) -> tuple[Tableau, Search]:
    """One round, which takes Newton's step on the variables that are on.

    If one of them reaches zero or a bound first, it goes off there. Otherwise the worst violator of the optimality
    conditions, by more than `margin`, comes on. How collinear the columns are makes no difference to the number of
    rounds.

    A violator that nearly depends on the support takes its first step as a guest, before it is swept on. That step
    usually pushes another variable out, and so the tableau never passes through a singular matrix.
    """
    x, gradient, sign, move, heading, guest, _, pivots = search
    rate, places = lam * penalty.l1, jnp.arange(len(x), dtype=jnp.int32)
    on, hosting = tableau.on, guest >= 0
    moving = on | (places == guest)
    wall = jnp.where(move > 0, penalty.upper, penalty.lower)
    wall = jnp.where((rate > 0) & (move * sign < 0) & (wall * sign < 0), 0, wall)
    room = jnp.where(moving & (move != 0), jnp.maximum((wall - x) / move, 0), jnp.inf)
    blocker = _place_of(jnp.min, room)
    length, blocked = jnp.minimum(room[blocker], 1), room[blocker] < 1

    x = jnp.where(moving, jnp.where((places == blocker) & blocked, wall, x + length * move), x)
    gradient = gradient - length * jnp.where(moving, gradient + rate * sign, move)
    descent = jnp.where(on, 0, penalty.descent(x, gradient, lam))
    worth = jnp.where(jnp.abs(descent) > margin, jnp.abs(descent) * tableau.unit, 0)
    entrant = _place_of(jnp.max, worth)
    j = jnp.where(blocked, blocker, jnp.where(hosting, guest, entrant))
    wanted = blocked | hosting | (worth[entrant] > 0)

    sign = jnp.where(on, sign, jnp.sign(jnp.where(x != 0, x, descent)))
    least = jnp.where(hosting, 0, epsilon() ** 0.25)
    tableau, row, diagonal = tableau.swept(j, wanted & ~(blocked & (blocker == guest)), least)

    def carried(product: Vector, slope: Vector) -> Vector:
        """The same rank-one change carries T·slope along, which saves a product with the whole tableau."""
        along = (jnp.where(on[j], 0, slope[j]) - product[j]) / diagonal
        return jnp.where(places == j, jnp.where(on, slope + along, -along), product + along * row)

    move = jnp.where(hosting, 0, carried((1 - length) * move, gradient + rate * sign))
    if heading is not None:
        heading = jnp.where(tableau.on[j] == on[j], heading, carried(heading, penalty.l1 * sign))
    guest = jnp.where(hosting | blocked | tableau.on[j] | ~wanted, -1, j)
    return tableau, Search(x, gradient, sign, move, heading, guest, wanted, pivots + 1)
