"""The map between the user's coefficients and the working parameters."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from regjax.node import Node
from regjax.objective.risk import Point
from regjax.precision import matmul


class Units(Node):
    """Working parameters belong to the columns (X − origin − centre)/scale and the target y − level."""

    origin: Float[Array, "p"]
    centre: Float[Array, "p"]
    scale: Float[Array, "p"]
    level: Float[Array, ""]

    def split(self, x: Point) -> tuple[Float[Array, "p ..."], Float[Array, "..."]]:
        coef = (x[1:].T / self.scale).T
        return coef, x[0] + self.level - matmul(coef.T, self.origin + self.centre)

    def join(self, coef: Float[Array, "p ..."], intercept: Float[Array, "..."]) -> Point:
        head = intercept - self.level + matmul(coef.T, self.origin + self.centre)
        return jnp.concatenate([head[None], (coef.T * self.scale).T])
