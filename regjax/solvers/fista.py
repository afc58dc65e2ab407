"""Accelerated proximal gradient descent."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, PyTree, ScalarLike

from regjax.objective.problem import Problem
from regjax.objective.risk import Scalar
from regjax.solvers.backtracking import (
    Probe,
    backtrack,
    first_length,
    is_quadratic,
    probe,
    proximal_step,
    scaled,
    verdict,
)
from regjax.solvers.base import Solver
from regjax.solvers.step_sizes import as_step_size
from regjax.solvers.trees import choose, difference, finite, inner, moved


class State(NamedTuple):
    here: Probe
    """The iterate. A fixed step never needs its value and gradient, and leaves them stale."""
    before: Probe
    t: Scalar
    length: Scalar


class FISTA(Solver):
    """A proximal gradient step from a point extrapolated beyond the last (Beck and Teboulle, 2009).

    On a convex problem the excess after k steps is at most 2‖x₀ − x*‖² / (η(k + 1)²), for a step η ≤ 1/L.
    `step_size` is a number, "1/L" or "backtracking", which keeps the bound with η = 0.9/L.

    `restart` drops the momentum whenever it points uphill (O'Donoghue and Candès, 2015), and lets a backtracked step
    grow again. `precondition` gives each coordinate of a problem a step in its own units.
    Both are much faster, and neither keeps the bound above.

    >>> import regjax as rj
    >>> run = rj.minimize(lambda w: (w - 3) ** 2, 0.0, rj.solvers.FISTA(), steps=5)
    >>> float(run.x)
    3.0
    """

    step_size: Any
    restart: bool = eqx.field(static=True)
    precondition: bool = eqx.field(static=True)

    def __init__(
        self, step_size: ScalarLike | str = "backtracking", *, restart: bool = False, precondition: bool = False
    ) -> None:
        self.step_size = as_step_size(step_size, backtracking=True)
        self.restart, self.precondition = bool(restart), bool(precondition)
        if precondition and self.step_size is not None:
            raise ValueError('precondition chooses its own steps, so step_size must be "backtracking"')

    def _scale(self, problem: Any) -> ArrayLike:
        """Each coordinate's share of the step: nearly the inverse of the Hessian's diagonal."""
        return problem.steps() if self.precondition and isinstance(problem, Problem) else 1.0

    def init(self, problem: Any, x: PyTree) -> State:
        here = probe(problem, x)
        length = first_length(self.step_size, problem, here, self._scale(problem))
        return State(here, here, jnp.zeros_like(length), length)

    def step(self, problem: Any, x: PyTree, state: State) -> tuple[PyTree, State]:
        here, scale = state.here._replace(x=x), self._scale(problem)
        t = (1 + jnp.sqrt(1 + 4 * state.t**2)) / 2
        momentum = jnp.maximum(state.t - 1, 0) / t
        ahead = moved(x, momentum, difference(x, state.before.x))
        if self.step_size is not None:
            origin = probe(problem, ahead)
            new = here._replace(x=proximal_step(problem, origin, state.length))
            length = state.length
        else:
            if is_quadratic(problem):  # the gradient extrapolates with the point, which saves a pass
                gradient = moved(here.gradient, momentum, difference(here.gradient, state.before.gradient))
                origin = Probe(ahead, here.value, gradient)
            else:
                origin = probe(problem, ahead)
                usable = finite(origin)  # momentum can carry the point to where the loss overflows
                origin, t = choose(usable, origin, here), jnp.where(usable, t, 1)
            stride = backtrack(problem, origin, state.length, scale)
            new, length = stride.probe, stride.grown(1.1) if self.restart else stride.length
        if self.restart:
            uphill = inner(scaled(difference(origin.x, new.x), 1 / scale), difference(new.x, x)) > 0
            t = jnp.where(uphill, 1, t)
        return new.x, State(new, here, t, length)

    def finished(self, problem: Any, x: PyTree, state: State, tol: ScalarLike) -> tuple[Bool[Array, ""], Array]:
        return verdict(problem, state.here if self.step_size is None else probe(problem, x), tol)
