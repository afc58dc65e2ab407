"""How long a step is: a number, a schedule, or the inverse of the largest curvature."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree, ScalarLike

from regjax.arguments import as_floats, is_traced, require
from regjax.objective.problem import Problem

LANCZOS_STEPS = 50


def setting(name: str, value: Any, valid: Callable[[Any], Any], rule: str) -> Any:
    """One checked number, as a leaf that can be traced."""
    number = as_floats(name, value)
    if number.ndim:
        raise ValueError(f"{name} must be one number, but has shape {number.shape}. Use rj.sweep or vmap for several.")
    require(name, number, valid(number), rule)
    return number if is_traced(number) else float(number)


def positive(name: str, value: Any) -> Any:
    return setting(name, value, lambda number: (number > 0) & (number < float("inf")), "be positive and finite")


def not_negative(name: str, value: Any) -> Any:
    return setting(name, value, lambda number: (number >= 0) & (number < float("inf")), "be finite and not negative")


def fraction(name: str, value: Any) -> Any:
    return setting(name, value, lambda number: (number >= 0) & (number < 1), "be at least 0 and below 1")


def count(name: str, value: Any, least: int) -> int:
    """A checked whole number that fixes a shape, and so cannot be traced."""
    if type(value) is int and value >= least:
        return value
    if is_traced(value):
        raise ValueError(f"{name} fixes a shape, so it cannot be traced. Loop over it, as rj.sweep does.")
    return int(setting(name, value, lambda n: (n >= least) & (n % 1 == 0), f"be a whole number, at least {least}"))


class RobbinsMonro(eqx.Module):
    """The schedule first / (1 + k/delay)^power at step k = 0, 1, 2 and so on (Robbins and Monro, 1951).

    For ½ < power ≤ 1 the steps sum to infinity and their squares do not, which is what SGD needs to converge.

    >>> import regjax as rj
    >>> float(rj.solvers.RobbinsMonro(0.5, delay=10)(30))
    0.125
    """

    first: Any
    power: Any
    delay: Any

    def __init__(self, first: ScalarLike, power: ScalarLike = 1.0, delay: ScalarLike = 1.0) -> None:
        self.first = positive("first", first)
        self.power = not_negative("power", power)
        self.delay = positive("delay", delay)

    def __call__(self, k: ScalarLike) -> Float[Array, ""]:
        return self.first / (1 + jnp.asarray(k, float) / self.delay) ** self.power


class InverseCurvature(eqx.Module):
    """The step "1/L", where L is the largest eigenvalue of the Hessian at the start."""

    def measure(self, problem: Any, x: PyTree) -> Float[Array, ""]:
        largest = largest_curvature(problem.smooth, x)
        if isinstance(problem, Problem):
            # The logistic loss curves most where every coefficient is zero, so L there holds everywhere.
            largest = jnp.fmax(largest, largest_curvature(problem.smooth, 0 * x))
        return 1 / largest


def as_step_size(value: Any, *, backtracking: bool = False, schedules: bool = False) -> Any:
    """A step size as a pytree, so that a new number does not recompile. None stands for backtracking."""
    if isinstance(value, str) or value is None or callable(value):
        if value == "1/L":
            return InverseCurvature()
        if backtracking and value in ("backtracking", None):
            return None
        if schedules and callable(value):
            return jax.tree_util.Partial(value) if jax.tree_util.all_leaves([value]) else value
        choices = "a positive number" + ", a schedule" * schedules + ', "backtracking"' * backtracking
        raise ValueError(f'step_size must be {choices} or "1/L", but is {value!r}')
    return positive("step_size", value)


def largest_curvature(function: Callable[[PyTree], Array], x: PyTree) -> Float[Array, ""]:
    """The Hessian's largest eigenvalue in magnitude, by Lanczos's iteration."""
    flat, unravel = ravel_pytree(x)
    gradient = jax.grad(lambda point: function(unravel(point)))

    def extend(state: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], tuple[Array, Array]]:
        previous, vector, coupling = state
        image = jax.jvp(gradient, (flat,), (vector,))[1] - coupling * previous
        diagonal = jnp.sum(image * vector)
        image -= diagonal * vector
        coupling = jnp.linalg.norm(image)
        return (vector, image / jnp.where(coupling > 0, coupling, 1), coupling), (diagonal, coupling)

    first = jax.random.normal(jax.random.key(0), flat.shape, flat.dtype)
    start = (jnp.zeros_like(flat), first / jnp.linalg.norm(first), jnp.zeros((), flat.dtype))
    diagonal, coupling = lax.scan(extend, start, length=min(len(flat), LANCZOS_STEPS))[1]
    matrix = jnp.diag(diagonal) + jnp.diag(coupling[:-1], 1) + jnp.diag(coupling[:-1], -1)
    return jnp.max(jnp.abs(jnp.linalg.eigvalsh(matrix)))
