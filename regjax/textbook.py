"""Regularised linear regression as a first course writes it, with the gradient derived by hand.

    J(w, b) = (1/2m)·Σ (w·xᵢ + b − yᵢ)² + (λ/2m)·Σ wⱼ²

This is `rj.cost` with `Ridge()`, `lam=λ/m` and `standardize=False`. All three functions are compiled, and work under
`jax.grad` and `jax.vmap`.
"""

import functools
import numbers
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, ScalarLike

from regjax.alerts import ConvergenceWarning, warn
from regjax.arguments import as_floats, is_traced, require, require_finite
from regjax.precision import compiled

__all__ = ["compute_cost_regularized", "compute_gradients_regularized", "gradient_descent_regularized"]

RECORD_EVERY = 100

Weights = Float[Array, "p"]
Scalar = Float[Array, ""]


def compute_cost_regularized(X: ArrayLike, y: ArrayLike, w: ArrayLike, b: ScalarLike, lambda_: ScalarLike) -> Scalar:
    """J(w, b). The bias is not penalised.

    >>> import regjax as rj
    >>> float(rj.textbook.compute_cost_regularized([[1.0], [2.0]], [1.0, 2.0], [2.0], 0.0, 1.0))
    2.25
    """
    return _cost(*_checked(X, y, w, b, lambda_))


def compute_gradients_regularized(
    X: ArrayLike, y: ArrayLike, w: ArrayLike, b: ScalarLike, lambda_: ScalarLike
) -> tuple[Weights, Scalar]:
    """∂J/∂w = Xᵀe/m + (λ/m)·w and ∂J/∂b = Σe/m, where e = Xw + b − y."""
    return _gradients(*_checked(X, y, w, b, lambda_))


def gradient_descent_regularized(
    X: ArrayLike, y: ArrayLike, w: ArrayLike, b: ScalarLike, alpha: ScalarLike, lambda_: ScalarLike, iterations: int
) -> tuple[Weights, Scalar, Float[Array, "records"]]:
    """The weights and bias after `iterations` steps of size `alpha`, and the cost after steps 1, 101, 201 and so on.

    `iterations` sets the length of the history, so it cannot be traced. Outside a trace, an overflow warns.
    """
    if not isinstance(iterations, numbers.Integral) or int(iterations) < 0:
        raise ValueError(f"iterations must be a whole number, not negative and not traced, but is {iterations!r}")
    w, b, costs = _descend(*_checked(X, y, w, b, lambda_), _rate("alpha", alpha), iterations=int(iterations))
    if not is_traced(w, b, costs) and not all(jnp.isfinite(part).all() for part in (w, b, costs)):
        warn("gradient descent diverged. Lower alpha, or standardise the columns of X", ConvergenceWarning)
    return w, b, costs


@compiled
def _cost(X: Float[Array, "m p"], y: Float[Array, "m"], w: Weights, b: Scalar, lambda_: Scalar) -> Scalar:
    error = X @ w + b - y
    return (jnp.sum(error**2) + lambda_ * jnp.sum(w**2)) / (2 * len(y))


@compiled
def _gradients(
    X: Float[Array, "m p"], y: Float[Array, "m"], w: Weights, b: Scalar, lambda_: Scalar
) -> tuple[Weights, Scalar]:
    error = X @ w + b - y
    return (error @ X + lambda_ * w) / len(y), jnp.mean(error)


@functools.partial(compiled, static_argnames="iterations")
def _descend(
    X: Float[Array, "m p"], y: Float[Array, "m"], w: Weights, b: Scalar, lambda_: Scalar, alpha: Scalar, iterations: int
) -> tuple[Weights, Scalar, Float[Array, "records"]]:
    def advance(point: tuple[Weights, Scalar], steps: int) -> tuple[Weights, Scalar]:
        def step(_: Array, point: tuple[Weights, Scalar]) -> tuple[Weights, Scalar]:
            dw, db = _gradients(X, y, *point, lambda_)  # both at the old point
            return point[0] - alpha * dw, point[1] - alpha * db

        return lax.fori_loop(0, steps, step, point)

    def block(point: tuple[Weights, Scalar], _: None) -> tuple[tuple[Weights, Scalar], Scalar]:
        return advance(point, RECORD_EVERY), _cost(X, y, *point, lambda_)

    if iterations == 0:
        return w, b, jnp.zeros(0, w.dtype)
    blocks, rest = divmod(iterations - 1, RECORD_EVERY)
    point, costs = lax.scan(block, advance((w, b), 1), length=blocks)
    return *advance(point, rest), jnp.append(costs, _cost(X, y, *point, lambda_))


def _checked(X: Any, y: Any, w: Any, b: Any, lambda_: Any) -> tuple[Any, ...]:
    X, y, w = as_floats("X", X), as_floats("y", y), as_floats("w", w)
    if X.ndim != 2 or not len(X):
        raise ValueError(f"X must be a matrix with at least one row, but has shape {X.shape}")
    if y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"y must have one value for each of X's {len(X)} rows, but has shape {y.shape}")
    if w.shape != X.shape[1:]:
        raise ValueError(f"w must have one weight for each of X's {X.shape[1]} columns, but has shape {w.shape}")
    for name, values in (("X", X), ("y", y), ("w", w)):
        require_finite(name, values)
    return X, y.ravel(), w, _number("b", b), _rate("lambda_", lambda_)


def _number(name: str, value: Any) -> Any:
    value = as_floats(name, value)
    if value.size != 1:
        raise ValueError(f"{name} must be one number, but has shape {value.shape}. Use jax.vmap for several")
    require_finite(name, value)
    return value.reshape(())


def _rate(name: str, value: Any) -> Any:
    value = _number(name, value)
    require(name, value, value >= 0, "not be negative")
    return value
