"""Proximal gradient descent."""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, PyTree, ScalarLike

from regjax.objective.risk import Scalar
from regjax.solvers.backtracking import Probe, backtrack, first_length, probe, proximal_step, verdict
from regjax.solvers.base import Solver
from regjax.solvers.step_sizes import as_step_size


class State(NamedTuple):
    here: Probe
    length: Scalar


class ISTA(Solver):
    """x ← prox(x − η·∇smooth(x), η), which for the lasso is a gradient step and a soft threshold.

    On a convex problem the excess after k steps is at most ‖x₀ − x*‖² / (2ηk), for a step η ≤ 1/L (Beck and
    Teboulle, 2009). `step_size` is a number, "1/L" or "backtracking", which keeps the bound with η = 0.9/L.

    >>> import regjax as rj
    >>> rj.minimize(lambda w: (w - 3) ** 2, 0.0, rj.solvers.ISTA(0.25), steps=2).iterates.tolist()
    [0.0, 1.5, 2.25]
    """

    step_size: Any

    def __init__(self, step_size: ScalarLike | str = "backtracking") -> None:
        self.step_size = as_step_size(step_size, backtracking=True)

    def init(self, problem: Any, x: PyTree) -> State:
        here = probe(problem, x)
        return State(here, first_length(self.step_size, problem, here))

    def step(self, problem: Any, x: PyTree, state: State) -> tuple[PyTree, State]:
        if self.step_size is not None:
            new = probe(problem, proximal_step(problem, state.here, state.length))
            return new.x, State(new, state.length)
        stride = backtrack(problem, state.here, state.length)
        return stride.probe.x, State(stride.probe, stride.grown(1.5))

    def finished(self, problem: Any, x: PyTree, state: State, tol: ScalarLike) -> tuple[Bool[Array, ""], Array]:
        return verdict(problem, state.here, tol)
