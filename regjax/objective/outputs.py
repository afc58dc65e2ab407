"""Several outputs: their Hessian, and one answer where a loss is blind to a shift of them all."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from regjax.design import Design


def for_each_output(gram: Float[Array, "k k"], outputs: int) -> Float[Array, "m m"]:
    """The Hessian of outputs that do not interact, and each have this one."""
    return jnp.kron(gram, jnp.eye(outputs, dtype=gram.dtype))


def curvature_by_row(curve: Callable[[Array], Array], eta: Float[Array, "n K"]) -> Float[Array, "K K n"]:
    """Each row's Hessian in its outputs, from the product with the Hessian of a sum over rows."""
    return jax.vmap(lambda unit: curve(jnp.broadcast_to(unit, eta.shape)).T)(jnp.eye(eta.shape[1], dtype=eta.dtype))


def joint_hessian(design: Design, curvature: Float[Array, "K K n"], contrasts: bool) -> Float[Array, "m m"]:
    """The Hessian from each row's own, by one weighted Gram matrix for each pair of outputs.

    If only `contrasts` count, each row of blocks sums to zero, which gives those on the diagonal for nothing.
    """
    outputs, columns = len(curvature), design.shape[1]
    low, high = np.triu_indices(outputs, int(contrasts))
    pair = np.zeros((outputs, outputs), int)
    pair[low, high] = pair[high, low] = np.arange(len(low))
    blocks = lax.map(design.gram, curvature[low, high])[pair]
    if contrasts:
        own = np.eye(outputs, dtype=bool)[:, :, None, None]
        blocks = jnp.where(own, -jnp.where(own, 0, blocks).sum(axis=1, keepdims=True), blocks)
    return blocks.transpose(2, 0, 3, 1).reshape(columns * outputs, columns * outputs)


def centred(coef: Float[Array, "p K"], free: Bool[Array, "p"], lasso: bool) -> Float[Array, "p K"]:
    """The middle one of the minimisers that differ by a shift of a column's K coefficients.

    A `free` column may take any shift, and gets mean zero. Under the `lasso` and for an even K, any shift between the
    two middle coefficients costs the same, and the column gets median zero.
    """
    middle = jnp.where(free, coef.mean(axis=1), 0)
    if lasso and coef.shape[1] % 2 == 0:
        middle = jnp.where(free, middle, jnp.median(coef, axis=1))
    return coef - middle[:, None]
