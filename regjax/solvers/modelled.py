"""What the proximal Newton methods share, however each minimises its quadratic model."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ScalarLike

from regjax.objective.problem import Problem
from regjax.objective.risk import Point
from regjax.solvers.base import Solver


class Modelled(Solver):
    """A solver whose state is a named tuple with the risk's `gradient`, and the fields of `afresh`."""

    max_steps = 500
    curved = True

    def resume(self, problem: Problem, x: Point, state: Any) -> Any:
        return state._replace(**afresh(x))

    def finished(self, problem: Problem, x: Point, state: Any, tol: ScalarLike) -> tuple[Array, Array]:
        optimal, settled = problem.judged(x, state.gradient, state.remaining, tol)
        return optimal, settled | state.stuck | jnp.isnan(x.ravel()[0])  # bad input under a trace starts at NaN


def afresh(x: Point) -> dict[str, Any]:
    """The part of a state that each strength starts anew.

    `decrease` is what the model promised in the last step, `remaining` estimates the next step's length, and `taken`
    counts the steps.
    """
    infinity, zero = jnp.full((), jnp.inf, x.dtype), jnp.zeros((), jnp.int32)
    return {"decrease": infinity, "remaining": infinity, "stuck": zero > 0, "taken": zero}
