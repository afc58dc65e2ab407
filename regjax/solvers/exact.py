"""The lasso on a quadratic risk, where Newton's model is the problem itself and pivoting alone follows the path."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, ScalarLike

from regjax.objective.problem import Problem, beyond_doubt
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point
from regjax.solvers.base import Solver
from regjax.solvers.pivoting import COPY_MARGIN, Search, most_rounds, pivot, tableau_at
from regjax.solvers.tableau import Tableau

RUN = 25
Points = Float[Array, "B 1+p"]


class ExactState(NamedTuple):
    tableau: Tableau
    gradient: Point
    length: Int[Array, ""]  # of the next run
    failures: Int[Array, ""]  # in a row, at its first strength


class Run(NamedTuple):
    """What was found at each strength, and whether to give up on the first."""

    points: Points
    optimal: Bool[Array, "B"]
    hopeless: Bool[Array, ""]


class Exact(Solver):
    """`Newton` with one Hessian and no safeguards, which pivots through a run of strengths before it checks them.

    One product gives all their true gradients. Where the pivots' rounding has spoilt one, a shorter run starts there.
    Where a few of those do not repair it, it gives up.
    """

    max_steps = 500
    provisional = True
    curved = True

    def init(self, problem: Problem, x: Point) -> ExactState:
        none = jnp.zeros((), jnp.int32)
        return ExactState(tableau_at(problem, x), problem.risk.value_and_grad(x)[1], none + RUN, none)

    def step(self, problem: Problem, x: Point, state: ExactState) -> tuple[Point, ExactState]:
        run, state = self.run(problem, problem.lam[None], x, state, 0.0)
        return run.points[0], state

    def run(
        self, problem: Problem, lams: Float[Array, "B"], x: Point, state: ExactState, tol: ScalarLike
    ) -> tuple[Run, ExactState]:
        """A step at each of these strengths in turn. The state goes with the last point."""
        lanes = jnp.arange(len(lams), dtype=jnp.int32)
        lams, tol = lams[jnp.minimum(lanes, state.length - 1)], beyond_doubt(tol)
        tableau, points = _follow(problem, lams, x, state, jnp.where(state.failures > 0, 1e-3 * tol, COPY_MARGIN))
        gradients = jax.vmap(lambda x: problem.risk.value_and_grad(x)[1])(points)
        optimal = jax.vmap(lambda lam, x, gradient: problem.at(lam).optimal(x, tol, gradient))(lams, points, gradients)
        length = jnp.where(optimal.all(), jnp.minimum(2 * state.length, RUN), 1)
        failures = jnp.where(optimal[0], 0, state.failures + 1)
        run = Run(points, optimal & (lanes < state.length), failures > 4)
        return run, ExactState(tableau, gradients[-1], length, failures)


def _follow(
    problem: Problem, lams: Float[Array, "B"], x: Point, state: ExactState, share: Array
) -> tuple[Tableau, Points]:
    """The model's minimisers, with the last repeated. A variable comes on past this `share` of its rate."""
    penalty, tableau, floor, count = problem.regulariser, state.tableau, 0.5 * problem.gauge.floor(x), len(lams)
    assert isinstance(penalty, Elastic)

    def onward(tableau: Tableau, carry: tuple[Search, Array, Points]) -> tuple[Tableau, tuple[Search, Array, Points]]:
        search, i, points = carry
        lam = lams[i]
        tableau, search = pivot(tableau, search, penalty, lam, jnp.maximum(floor, share * lam * penalty.l1))
        solved = ~search.unfinished | (search.pivots > most_rounds(x))
        if search.heading is not None:
            turn = (lams.at[i + 1].get(mode="clip") - lam) * search.heading
            search = search._replace(move=jnp.where(solved, turn, search.move))
        return tableau, (search, i + solved, lax.dynamic_update_index_in_dim(points, search.x, i, 0))

    search = Search.begin(tableau, penalty, lams[0], x, state.gradient)
    if count > 1:
        search = search._replace(heading=tableau.times(jnp.where(tableau.on, penalty.l1 * search.sign, 0)))
    length = jnp.minimum(state.length, count)
    start = (search, search.pivots, jnp.zeros((count, len(x)), x.dtype))
    tableau, (_, _, points) = tableau.repeat(onward, lambda carry: carry[1] < length, start)
    return tableau, penalty.clip(points[jnp.minimum(jnp.arange(count), length - 1)])
