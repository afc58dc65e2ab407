"""Where a path is heading: the parabola through its last three solutions, and through their gradients."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from regjax.objective.risk import Point, Scalar

Pair = tuple[Point, Point]
"""A point, and the risk's gradient there."""

MOST_REACH = 2.5
"""How far to look ahead, as a multiple of the last gap between strengths."""


class Forecast(NamedTuple):
    """Newton's divided differences in lam. A strength of 0 stands for one that has not been seen."""

    lams: Float[Array, "3"]
    """The strength being solved, and the two before it."""
    last: Pair
    """The solution at `lams[1]`."""
    slope: Pair
    """The slope between `lams[2]` and `lams[1]`."""

    @classmethod
    def blank(cls, x: Point) -> "Forecast":
        nothing = (jnp.zeros_like(x), jnp.zeros_like(x))
        return cls(jnp.zeros(3, x.dtype), nothing, nothing)

    def onward(self, x: Point, gradient: Point, lam: Scalar) -> tuple["Forecast", Pair]:
        """Takes in the solution at the strength just solved, and gives the changes expected between it and `lam`.

        The gradient's change matches the point's more closely than either matches the path, kinks and all.
        """
        solved, before, earlier = self.lams
        known = (before > solved) & (solved > lam)
        rate = jnp.where(known, 1 / (solved - before), 0)
        way = jnp.maximum(lam - solved, MOST_REACH * (solved - before))
        bend = jnp.where(known & (earlier > before), (way + solved - before) / (solved - earlier), 0)
        lams = jnp.stack([lam, solved, jnp.where(known, before, 0)])
        slope = jax.tree.map(lambda new, old: rate * (new - old), (x, gradient), self.last)
        change = jax.tree.map(lambda new, old: way * (new + bend * (new - old)), slope, self.slope)
        return Forecast(lams, (x, gradient), slope), lax.optimization_barrier(change)
