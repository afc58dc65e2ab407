"""Symmetric factorisations. On a CPU, SciPy takes the large ones, in a half to a quarter of JAX's time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from regjax import precision

LARGE = 700
Matrix = Float[Array, "k k"]


def eigh(matrix: Matrix) -> tuple[Float[Array, "k"], Matrix]:
    """The eigenvalues in ascending order, and their vectors as columns."""
    return _quickest(
        lambda matrix: tuple(jnp.linalg.eigh(matrix)), lambda matrix: tuple(np.linalg.eigh(matrix)), matrix
    )


def inverse_factor(matrix: Matrix) -> Matrix:
    """The inverse of the lower Cholesky factor, or NaN if the matrix is not positive definite."""

    def by_jax(matrix: Matrix) -> Matrix:
        return solve_triangular(jnp.linalg.cholesky(matrix), jnp.eye(len(matrix), dtype=matrix.dtype), lower=True)

    def by_scipy(matrix: np.ndarray) -> np.ndarray:
        from scipy.linalg import get_lapack_funcs

        factorise, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))
        upper, failed = factorise(matrix.T)  # LAPACK's columns are NumPy's rows
        return np.full_like(matrix, np.nan) if failed else invert(upper, overwrite_c=True)[0].T

    return _quickest(by_jax, by_scipy, matrix)


def _quickest(by_jax: Callable[[Matrix], Any], on_host: Callable[[np.ndarray], Any], matrix: Matrix) -> Any:
    if len(matrix) < LARGE or precision.accelerated() or jax.device_count() > 1:
        return by_jax(matrix)
    shapes = jax.eval_shape(by_jax, matrix)

    def answer(matrix: Matrix) -> Any:
        if np.isfinite(values := np.asarray(matrix)).all():
            return on_host(values)
        return jax.tree.map(lambda leaf: np.full(leaf.shape, np.nan, leaf.dtype), shapes)

    call = jax.custom_jvp(lambda matrix: jax.pure_callback(answer, shapes, matrix, vmap_method="sequential"))
    call.defjvp(functools.partial(jax.jvp, by_jax))
    return call(matrix)
