"""Ridge on linear combinations of the coefficients."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from regjax.arguments import as_floats, require_finite
from regjax.penalties.base import Layout, Penalty
from regjax.precision import matmul


class Tikhonov(Penalty):
    """lam·½‖matrix·w‖², for a matrix with one column per column of X (Tikhonov, 1963).

    The identity gives ridge, and rows of differences give coefficients that vary smoothly. Like every penalty it acts
    on standardised columns unless `standardize=False`.

    >>> import jax.numpy as jnp, numpy as np, regjax as rj
    >>> float(rj.penalties.Tikhonov(np.diff(np.eye(3), axis=0)).value(jnp.array([1.0, 1.0, 3.0]), 1.0))
    2.0
    """

    matrix: Any

    def __init__(self, matrix: Any) -> None:
        matrix = as_floats("Tikhonov's matrix", matrix.toarray() if hasattr(matrix, "toarray") else matrix)
        if matrix.ndim != 2 or not matrix.size:
            raise ValueError(f"Tikhonov's matrix must have rows and columns, but has shape {matrix.shape}")
        require_finite("Tikhonov's matrix", matrix)
        self.matrix = matrix

    def matched(self, columns: Layout) -> Self:
        if self.matrix.shape[1] != columns.count:
            raise ValueError(f"Tikhonov's matrix has {self.matrix.shape[1]} columns, but X has {columns.count}")
        return self

    def value(self, coef: Float[Array, "p ..."], lam: ScalarLike) -> Float[Array, ""]:
        return lam * jnp.sum(matmul(self.matrix, coef) ** 2) / 2
