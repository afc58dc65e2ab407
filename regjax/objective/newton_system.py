"""Linear systems in the Hessian over a subset of the coordinates."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array

from regjax.objective.gauge import Gauge
from regjax.objective.regulariser import Mask
from regjax.objective.risk import Point, Risk
from regjax.precision import epsilon

Operator = Callable[[Point], Point]
MAX_DENSE = 512


def preconditioner(risk: Risk, gauge: Gauge, x: Point, on: Mask, ridge: Point, capacity: int) -> Operator:
    """Nearly the inverse of Hessian + diag(ridge) over `on`: factorised within `capacity` columns, else diagonal."""
    capacity = min(capacity, len(x))
    used = on.reshape(len(x), -1).any(axis=1)
    index = jnp.arange(len(x)) if capacity == len(x) else jnp.argsort(~used, stable=True)[:capacity]
    kept = on[index].ravel()
    matrix = risk.hessian(x, None if capacity == len(x) else index)
    diagonal = jnp.diag(matrix) + ridge[index].ravel()
    # The nudge keeps the factor finite where columns are dependent. Conjugate gradients then undo it.
    nudged = jnp.where(kept & (diagonal > 0), diagonal * (1 + epsilon() ** 0.7), 1)
    eye = jnp.eye(len(kept), dtype=bool)
    factor = jnp.linalg.cholesky(jnp.where(eye, nudged, jnp.where(kept[:, None] & kept, matrix, 0)))

    def apply(residual: Point) -> Point:
        rough = residual / (gauge.diagonal + ridge)
        exact = cho_solve((factor, True), residual[index].ravel()).reshape(residual[index].shape)
        return jnp.where(on, jnp.where(jnp.sum(used) <= capacity, rough.at[index].set(exact), rough), 0)

    return apply


def dense_preconditioner(product: Operator, steps: Point) -> Operator:
    """Nearly the inverse of a product whose diagonal is about 1/steps: factorised if it is small, else diagonal."""
    if steps.size > MAX_DENSE:
        return lambda residual: steps * residual
    matrix = jax.vmap(product)(jnp.eye(steps.size, dtype=steps.dtype).reshape(-1, *steps.shape))
    nudge = jnp.diag(epsilon() ** 0.5 / steps.ravel())
    factor = jnp.linalg.cholesky(lax.stop_gradient(matrix).reshape(nudge.shape) + nudge)
    return lambda residual: cho_solve((factor, True), residual.ravel()).reshape(steps.shape)


def conjugate_gradients(product: Operator, precondition: Operator, target: Point, max_steps: int) -> Point:
    """Solves product(x) = target for a positive semidefinite product, down to rounding.

    JAX's own version measures the residual in the data's units, and carries on into the null space of a singular
    system. This one measures it through the preconditioner, and stops where the curvature runs out.
    """

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, residual, direction, square, count = state
        moved = product(direction)
        curvature = jnp.sum(direction * moved)
        useful = curvature > 0
        length = jnp.where(useful, square / jnp.where(useful, curvature, 1), 0)
        x, residual = x + length * direction, residual - length * moved
        search = precondition(residual)
        new = jnp.where(useful, jnp.sum(residual * search), 0)
        return x, residual, search + new / square * direction, new, count + 1

    search = precondition(target)
    first = jnp.sum(target * search)
    start: tuple[Array, ...] = (jnp.zeros_like(target), target, search, first, jnp.zeros((), int))
    return lax.while_loop(lambda s: (s[3] > epsilon() ** 1.2 * first) & (s[4] < max_steps), step, start)[0]
