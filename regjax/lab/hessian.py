"""The curvature of a cost, and what it predicts about gradient descent."""

from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from regjax.alerts import ConvergenceWarning, warn
from regjax.arguments import is_traced
from regjax.lab.eigenvalues import Product, Scalar, Vector, dense_extremes, iterative_extremes
from regjax.lab.flat import Flat
from regjax.precision import compiled

SMALL = 1024
"""Up to this many parameters the Hessian is formed."""
AFFORDABLE = 6000
"""Up to this many it is formed after all if iteration fails."""


class Curvature(eqx.Module):
    """The extreme eigenvalues of a Hessian."""

    largest: Scalar
    """L."""
    smallest: Scalar
    """μ: zero if the Hessian is singular to rounding, and negative where the cost is not convex."""
    converged: Bool[Array, ""]
    """If false, iteration ran out of steps: the true L is no smaller, and the true μ no larger."""

    @property
    def condition(self) -> Scalar:
        """κ = L/μ, or infinity unless μ is positive."""
        return jnp.where(self.smallest <= 0, jnp.inf, self.largest / self.smallest)

    @property
    def safe_step(self) -> Scalar:
        """1/L, the step with the best guaranteed decrease. Descent on a quadratic diverges beyond twice this."""
        return 1 / jnp.maximum(self.largest, 0)

    @property
    def rate(self) -> Scalar:
        """1 − 1/κ, the factor by which each safe step shrinks the slowest part of the error."""
        return 1 - 1 / self.condition

    @property
    def steps_per_decade(self) -> Scalar:
        """The safe steps that shrink the error tenfold: about 2.3κ when κ is large."""
        return jnp.log(10.0) / jnp.abs(jnp.log1p(-1 / self.condition))

    def __repr__(self) -> str:
        if is_traced(self) or jnp.ndim(self.largest):
            return f"Curvature(shape={jnp.shape(self.largest)})"
        names = ("largest", "smallest", "condition", "safe_step", "steps_per_decade")
        shown = ", ".join(f"{name}={float(getattr(self, name)):.4g}" for name in names)
        return f"Curvature({shown}{'' if self.converged else ', converged=False'})"


def curvature(
    f: Callable[[PyTree], Any],
    x: PyTree,
    *,
    method: Literal["auto", "exact", "matrix-free"] = "auto",
    max_steps: int = 5000,
) -> Curvature:
    """L, μ and κ of a pure function or a problem at x, with the step and the rate that they predict.

    "exact" forms the Hessian. "matrix-free" uses only its products, for at most `max_steps` iterations at each end of
    the spectrum. "auto" is exact up to 1,024 parameters. It works under `jit` and `vmap`.

    >>> import jax.numpy as jnp, regjax as rj
    >>> rj.curvature(lambda w: 0.5 * w[0] ** 2 + 2 * w[1] ** 2, jnp.zeros(2))
    Curvature(largest=4, smallest=1, condition=4, safe_step=0.25, steps_per_decade=8.004)
    """
    if method not in ("auto", "exact", "matrix-free"):
        raise ValueError(f"method must be 'auto', 'exact' or 'matrix-free', but is {method!r}")
    flat = Flat.of(f, x)
    size = flat.x.size

    @compiled
    def exact(at: Vector) -> Curvature:
        smallest, largest = dense_extremes(as_matrix(free_product(flat, at), size))
        return Curvature(largest, smallest, jnp.isfinite(largest))

    @compiled
    def matrix_free(at: Vector) -> Curvature:
        smallest, largest, converged = iterative_extremes(free_product(flat, at), size, max_steps)
        return Curvature(largest, smallest, converged)

    result = (exact if method == "exact" or (method == "auto" and size <= SMALL) else matrix_free)(flat.x)
    if is_traced(result) or result.converged:
        return result
    if not jnp.isfinite(result.largest):
        raise ValueError("the Hessian of f at x is not finite")
    if method == "auto" and size <= AFFORDABLE:
        return exact(flat.x)
    warn(
        f"curvature did not converge in {max_steps} steps, so the true condition number is larger than the one "
        "returned. Raise max_steps, or use method='exact'",
        ConvergenceWarning,
    )
    return result


def hessian_product(flat: Flat, at: Vector) -> Product:
    return jax.linearize(jax.grad(flat), at)[1]


def free_product(flat: Flat, at: Vector) -> Product:
    """The Hessian over the free entries. Pinned ones get an eigenvalue from within its range, to keep shapes fixed."""
    whole, free = hessian_product(flat, at), flat.free
    first = jax.nn.one_hot(jnp.argmax(free), len(free), dtype=at.dtype)
    inside = first @ whole(first)
    return lambda vector: jnp.where(free, whole(jnp.where(free, vector, 0)), inside * vector)


def as_matrix(product: Product, size: int) -> Float[Array, "p p"]:
    # In batches, because each product holds a copy of f's intermediate values.
    return lax.map(product, jnp.eye(size), batch_size=min(size, 32))
