"""The optimisers that `tune` uses by default. Neither depends on the size of the gradient."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def bisection(first: float = 0.1, longest: float = 2.0) -> optax.GradientTransformation:
    """For one parameter: strides that double until the slope turns, and halve from then on.

    The lasso's score has a kink at every knot, where methods that use curvature go astray.
    """

    def init(_: Any) -> Any:
        return jnp.asarray(first / 2), jnp.zeros(()), jnp.zeros((), bool)

    def update(gradient: Any, state: Any, _: Any = None) -> tuple[Any, Any]:
        stride, last, turned = state
        sign = jnp.sign(optax.tree.sum(gradient))
        turned |= sign * last < 0
        stride = jnp.where(turned, stride / 2, jnp.minimum(2 * stride, longest))
        return jax.tree.map(lambda leaf: -stride * jnp.sign(leaf), gradient), (stride, sign, turned)

    return optax.GradientTransformation(init, update)  # type: ignore[arg-type]


def steepest_first(stride: float = 0.25, momentum: float = 0.5) -> optax.GradientTransformation:
    """For many parameters: descent with momentum, with each array's gradient scaled to a largest entry of 1.

    Strengths about which the folds say little barely move, so stopping early leaves them at the shared value. Adam
    would move them all equally fast, and fit the folds' noise from the first step.
    """

    def scaled(gradient: Any, _: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf / jnp.maximum(jnp.max(jnp.abs(leaf)), 1e-30), gradient)

    return optax.chain(optax.stateless(scaled), optax.sgd(stride, momentum))
