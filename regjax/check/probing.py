"""A search for a lower point that trusts only a function's values, so kinks and walls do not mislead it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, ScalarLike

from regjax.lab.eigenvalues import lowest
from regjax.lab.flat import Vector
from regjax.objective.newton_system import conjugate_gradients
from regjax.precision import epsilon

AXES = 256
"""The most coordinate directions tried."""
LENGTHS = 32


def lower_point(
    f: Callable[[Vector], Array], x: Vector, hints: Float[Array, "k p"], nearest: ScalarLike
) -> tuple[Vector, Float[Array, ""]]:
    """The lowest point found with some entry at least `nearest` from x's, and its drop: 0 if rounding could explain it.

    It looks both ways along the `hints`, the axes, random directions, and those that the derivatives suggest.
    """
    value = f(x)
    lengths = jnp.geomspace(nearest, 10 * jnp.maximum(jnp.maximum(jnp.max(jnp.abs(x)), nearest), 1), LENGTHS)
    lengths = jnp.concatenate([lengths, -lengths])
    directions = jnp.concatenate([hints, suggested(f, x)])
    directions /= jnp.max(jnp.abs(directions), axis=1, keepdims=True)
    directions = jnp.where(jnp.isfinite(directions), directions, 0)

    def values(points: Callable[[Array], Vector], settings: Array) -> Array:
        found = lax.map(lambda setting: f(points(setting)), settings)
        return jnp.where(jnp.isnan(found), jnp.inf, found)

    table = lax.map(lambda direction: values(lambda length: x + length * direction, lengths), directions)
    row, column = jnp.unravel_index(jnp.argmin(table), table.shape)
    # What cancels inside f can make its rounding far larger than eps·|f|. Shaking the last digits of x shows how large.
    shakes = jax.random.uniform(jax.random.key(1), (8, len(x)), minval=-4, maxval=4)
    shaken = jnp.abs(values(lambda shake: x * (1 + epsilon() * shake), shakes) - value)
    noise = 64 * epsilon() * jnp.abs(value) + 16 * jnp.max(jnp.where(jnp.isfinite(shaken), shaken, 0))
    drop = value - table[row, column]
    return x + lengths[column] * directions[row], jnp.where(drop > noise, drop, 0)


def suggested(f: Callable[[Vector], Array], x: Vector) -> Float[Array, "k p"]:
    gradient, product = jax.linearize(jax.grad(f), x)
    moving = (x != 0) & jnp.isfinite(
        gradient
    )  # a zero entry may sit at a kink, where leaving it costs more than it gains
    on_support = jnp.where(moving, gradient, 0)

    def restricted(vector: Vector) -> Vector:
        return jnp.where(moving, product(jnp.where(moving, vector, 0)), 0)

    # A narrow valley falls only along Newton's direction, and a saddle only along an eigenvector.
    steps = min(4 * len(x) + 10, 500)
    newton = conjugate_gradients(restricted, lambda residual: residual, on_support, steps)
    whole_newton = conjugate_gradients(product, lambda residual: residual, gradient, steps)
    softest = lowest(product, jnp.ones_like(x), 0.0, 50)[1]
    axes = jax.nn.one_hot(jnp.argsort(-jnp.abs(gradient))[:AXES], len(x), dtype=x.dtype)
    random = jax.random.normal(jax.random.key(0), (16, len(x)))
    derived = jnp.stack([gradient, on_support, newton, whole_newton, softest])
    return jnp.concatenate([derived, axes, random, random * moving[None]])
