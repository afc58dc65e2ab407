"""Stochastic gradient descent."""

from typing import Any

import optax

from regjax.solvers.transformation import Transformed


class SGD(Transformed):
    """x ← x − η·g, where g is the mean gradient of `batch_size` rows drawn at random (Robbins and Monro, 1951).

    `step_size` is a number or a schedule, such as `RobbinsMonro` or any of optax's. A constant step leaves a noise
    floor. `key` is a JAX key or an integer seed, and the same key draws the same rows. With `replace=False` the rows
    are shuffled afresh for each pass.

    >>> import jax, jax.numpy as jnp, regjax as rj
    >>> solver = rj.solvers.SGD(rj.solvers.RobbinsMonro(1.0), key=jax.random.key(0), replace=False)
    >>> run = rj.minimize(lambda w, y: (w - y) ** 2 / 2, 0.0, solver, steps=4, rows=jnp.arange(4.0))
    >>> round(float(run.x), 12)  # steps of 1/k keep the running mean
    1.5
    """

    def __init__(self, step_size: Any = 0.01, batch_size: int = 1, *, key: Any = 0, replace: bool = True) -> None:
        super().__init__(step_size, batch_size, key, replace)

    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        return optax.sgd(step_size)
