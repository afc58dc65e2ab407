"""The limited-memory BFGS method."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, PyTree, ScalarLike

from regjax.solvers.backtracking import Probe, probe, verdict
from regjax.solvers.step_sizes import count
from regjax.solvers.transformation import State, Transformed


class LBFGS(Transformed):
    """Newton-like steps from the last `memory` changes of gradient, with a Wolfe line search (Liu and Nocedal, 1989).

    >>> import jax.numpy as jnp, regjax as rj
    >>> rosenbrock = lambda w: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2
    >>> rj.minimize(rosenbrock, jnp.array([-1.2, 1.0]), rj.solvers.LBFGS(), tol=1e-9).x.round(6).tolist()
    [1.0, 1.0]
    """

    max_steps = 10_000

    memory: int = eqx.field(static=True)

    def __init__(self, memory: int = 10) -> None:
        self.step_size, self.batches, self.memory = None, None, count("memory", memory, 1)

    def transformation(self, step_size: None) -> optax.GradientTransformation:
        search = optax.scale_by_zoom_linesearch(max_linesearch_steps=60, initial_guess_strategy="one")
        return optax.lbfgs(memory_size=self.memory, linesearch=search)

    def init(self, problem: Any, x: PyTree) -> State:
        # The line search leaves the value and gradient of each later iterate here, so no step computes them again.
        state, start = super().init(problem, x), probe(problem, x)
        *others, search = state.optax
        search = search._replace(value=jnp.asarray(start.value, search.value.dtype), grad=start.gradient)
        return state._replace(optax=(*others, search))

    def step(self, problem: Any, x: PyTree, state: State) -> tuple[PyTree, State]:
        return self.update(problem, problem.smooth, _held(x, state), state)

    def finished(self, problem: Any, x: PyTree, state: State, tol: ScalarLike) -> tuple[Bool[Array, ""], Array]:
        return verdict(problem, _held(x, state), tol)


def _held(x: PyTree, state: Any) -> Probe:
    return Probe(x, state.optax[-1].value, state.optax[-1].grad)
