"""Arithmetic on points that may be any pytree of arrays. Optax has its like, but fitting must not wait for it."""

import functools
import operator

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree


def inner(left: PyTree, right: PyTree) -> Float[Array, ""]:
    """The sum of the products of all entries."""
    return functools.reduce(operator.add, jax.tree.leaves(jax.tree.map(lambda a, b: jnp.sum(a * b), left, right)))


def moved(x: PyTree, length: ArrayLike, direction: PyTree) -> PyTree:
    """x + length·direction, in the dtypes of x."""
    return jax.tree.map(lambda a, b: (a + length * b).astype(a.dtype), x, direction)


def difference(left: PyTree, right: PyTree) -> PyTree:
    return jax.tree.map(operator.sub, left, right)


def choose(condition: ArrayLike, if_true: PyTree, if_false: PyTree) -> PyTree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def finite(tree: PyTree) -> Bool[Array, ""]:
    """Whether no entry is infinite or NaN."""
    return functools.reduce(operator.and_, [jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(tree)])
