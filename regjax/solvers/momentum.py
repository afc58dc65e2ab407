"""Gradient descent with momentum."""

from typing import Any

import equinox as eqx
import optax
from jaxtyping import ScalarLike

from regjax.solvers.step_sizes import fraction
from regjax.solvers.transformation import Transformed


class Momentum(Transformed):
    """The heavy ball: v ← β·v + ∇f(x), then x ← x − η·v (Polyak, 1964). With `nesterov`, x ← x − η·(∇f(x) + β·v).

    On a quadratic, η = 4/(√L + √μ)² and β = ((√κ − 1)/(√κ + 1))² are best for the heavy ball. `step_size` is a number,
    a schedule or "1/L". With `batch_size` the gradients are from mini-batches, as in `SGD`.

    >>> import regjax as rj
    >>> rj.minimize(lambda w: (w - 3) ** 2, 0.0, rj.solvers.Momentum(0.25, 0.5), steps=2).iterates.tolist()
    [0.0, 1.5, 3.0]
    """

    momentum: Any
    nesterov: bool = eqx.field(static=True)

    def __init__(
        self,
        step_size: Any = "1/L",
        momentum: ScalarLike = 0.9,
        *,
        nesterov: bool = False,
        batch_size: int | None = None,
        key: Any = 0,
        replace: bool = True,
    ) -> None:
        super().__init__(step_size, batch_size, key, replace)
        self.momentum, self.nesterov = fraction("momentum", momentum), bool(nesterov)

    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        return optax.sgd(step_size, self.momentum, self.nesterov)
