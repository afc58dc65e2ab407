"""The proximal gradient step, shortened until the curvature along it allows it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree, ScalarLike

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, General
from regjax.objective.risk import GramRisk, RowRisk, Scalar
from regjax.solvers.step_sizes import InverseCurvature
from regjax.solvers.trees import difference, finite, inner, moved

MAX_TRIES = 200


class Probe(NamedTuple):
    """A point, with the value and gradient of the smooth part there."""

    x: PyTree
    value: Scalar
    gradient: PyTree


class Stride(NamedTuple):
    """Where a step landed, how long it was, and how many tries it took to find."""

    probe: Probe
    length: Scalar
    strain: Scalar
    """The length times the curvature along the step. A step is safe up to 1."""
    tries: Scalar

    def grown(self, factor: float) -> Scalar:
        """A length for the next step, longer if this one had room to spare."""
        room = (factor * self.strain < 1) & (self.length < jnp.finfo(self.length.dtype).max ** 0.25)
        return jnp.where(room, factor * self.length, self.length)


def probe(problem: Any, x: PyTree) -> Probe:
    return Probe(x, *problem.smooth_value_and_grad(x))


def is_quadratic(problem: Any) -> bool:
    """Whether the gradient of the smooth part is known to be affine."""
    if not isinstance(problem, Problem) or not isinstance(problem.regulariser, Elastic | General):
        return False
    return isinstance(problem.risk, GramRisk) or (isinstance(problem.risk, RowRisk) and problem.risk.loss.quadratic)


def verdict(problem: Any, at: Probe, tol: ScalarLike) -> tuple[Bool[Array, ""], Bool[Array, ""]]:
    """`Solver.finished`, from a gradient that is already known."""
    gradient = at.gradient
    if isinstance(problem, Problem):
        gradient -= problem.regulariser.pull(at.x, problem.lam)
    optimal = problem.optimal(at.x, tol, gradient)
    return optimal, optimal | ~finite(at)


def scaled(tree: PyTree, scale: ArrayLike) -> PyTree:
    return jax.tree.map(lambda leaf: (scale * leaf).astype(leaf.dtype), tree)


def proximal_step(problem: Any, origin: Probe, length: ArrayLike) -> PyTree:
    return problem.prox(moved(origin.x, -jnp.asarray(length), origin.gradient), length)


def first_length(step_size: Any, problem: Any, start: Probe, scale: ArrayLike = 1.0) -> Scalar:
    """The length of the first step.

    Backtracking starts from the inverse of the curvature along the gradient, which is at least 1/L in any units.
    """
    if isinstance(step_size, InverseCurvature):
        length = step_size.measure(problem, start.x)
    elif step_size is not None:
        length = step_size
    else:
        direction = scaled(start.gradient, scale)
        bent = jax.jvp(lambda x: problem.smooth_value_and_grad(x)[1], (start.x,), (direction,))[1]
        length = inner(direction, start.gradient) / jnp.abs(inner(direction, bent))
        length = jnp.where((length > 0) & jnp.isfinite(length), length, 1)
    return jnp.asarray(length, float)


def bend(problem: Any, origin: Probe, new: Probe) -> Scalar:
    """A number b with smooth(new) ≤ smooth(origin) + gradient·move + b/2, and at most L‖move‖².

    The usual test compares values, which stop resolving progress at the root of the rounding error. The change of
    gradient along the move measures the same curvature down to the rounding error itself.
    """
    move = difference(new.x, origin.x)
    by_gradients = inner(difference(new.gradient, origin.gradient), move)
    if is_quadratic(problem):
        return by_gradients
    by_values = 2 * (new.value - origin.value - inner(origin.gradient, move))
    # Convexity caps it at twice the gradients' measure, so a problem's values can be above that only by noise.
    noise = jnp.inf if isinstance(problem, Problem) else problem.noise
    return jnp.maximum(by_gradients, jnp.where(by_values > noise, by_values, jnp.minimum(by_values, 2 * by_gradients)))


def backtrack(problem: Any, origin: Probe, length: Scalar, scale: Float[ArrayLike, "..."] = 1.0) -> Stride:
    """The proximal gradient step from `origin`, of at most length·scale, under which the quadratic bound holds."""

    def attempt(length: Scalar, tries: Scalar) -> Stride:
        new = probe(problem, proximal_step(problem, origin, length * scale))
        move = difference(new.x, origin.x)
        square = inner(move, scaled(move, 1 / scale))
        strain = length * bend(problem, origin, new) / jnp.where(square > 0, square, 1)
        return Stride(new, length, jnp.where(finite((new.value, strain)), strain, jnp.inf), tries + 1)

    def too_long(stride: Stride) -> Bool[Array, ""]:
        return (stride.strain > 1 + 1e-9) & (stride.tries < MAX_TRIES) & jnp.isfinite(origin.value)

    def shorten(stride: Stride) -> Stride:
        factor = jnp.where(stride.tries > 0, jnp.clip(1 / stride.strain, 0.1, 0.9), 1)
        return attempt(factor * stride.length, stride.tries)

    # Entering the loop with no try made compiles the gradient once.
    return lax.while_loop(too_long, shorten, Stride(origin, length, jnp.full_like(length, 2), jnp.zeros_like(length)))
