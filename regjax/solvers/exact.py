"""The lasso on a quadratic risk, where Newton's model is the problem itself and one round of pivots solves it."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int, ScalarLike

from regjax.objective.problem import Problem, beyond_doubt
from regjax.objective.risk import Point
from regjax.solvers.base import Solver
from regjax.solvers.pivoting import minimise_model, most_rounds, tableau_at
from regjax.solvers.tableau import Tableau


class ExactState(NamedTuple):
    tableau: Tableau
    gradient: Point
    taken: Int[Array, ""]  # steps at this strength


class Exact(Solver):
    """`Newton` with one Hessian and no safeguards, which is a third of the operations to compile and to run.

    A further step repairs the pivots' rounding. Where a few do not, it gives up.
    """

    max_steps = 500
    provisional = True
    curved = True

    def init(self, problem: Problem, x: Point) -> ExactState:
        return ExactState(tableau_at(problem, x), problem.risk.value_and_grad(x)[1], jnp.zeros((), jnp.int32))

    def resume(self, problem: Problem, x: Point, state: ExactState) -> ExactState:
        return state._replace(taken=0 * state.taken)

    def step(self, problem: Problem, x: Point, state: ExactState) -> tuple[Point, ExactState]:
        tableau, x, *_ = minimise_model(problem, state.tableau, x, state.gradient, most_rounds(x))
        return x, ExactState(tableau, problem.risk.value_and_grad(x)[1], state.taken + 1)

    def finished(self, problem: Problem, x: Point, state: ExactState, tol: ScalarLike) -> tuple[Array, Array]:
        optimal = problem.optimal(x, beyond_doubt(tol), state.gradient)
        return optimal, optimal | (state.taken >= 4)
