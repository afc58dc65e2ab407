"""The squared loss with linear tails, which outliers in the target cannot drag far."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import ScalarLike

from regjax.arguments import as_number, require
from regjax.losses.base import Loss
from regjax.losses.families import Rows
from regjax.precision import epsilon


class Huber(Loss):
    """½r² for a residual r = y − eta within ±delta, and delta·(|r| − ½delta) beyond (Huber, 1964).

    `delta` is in the target's units.

    >>> import regjax as rj
    >>> float(rj.losses.Huber(2.0).value(5.0, 0.0))
    8.0
    """

    delta: Any

    def __init__(self, delta: ScalarLike = 1.0) -> None:
        self.delta = as_number("delta", delta)
        require("delta", self.delta, self.accepts(None), "be positive and finite")

    def value(self, y: Rows, eta: Rows) -> Rows:
        residual = y - eta
        inner = jnp.where(jnp.abs(residual) <= self.delta, residual, jnp.sign(residual) * self.delta)
        return inner * (residual - 0.5 * inner)

    def conjugate(self, y: Rows, slope: Rows) -> Rows:
        return jnp.where(jnp.abs(slope) <= self.delta * (1 + 8 * epsilon()), slope * (y + 0.5 * slope), jnp.inf)

    def accepts(self, y: Rows | None) -> Any:
        return (self.delta > 0) & (self.delta < np.inf)  # a traced delta has not been checked
