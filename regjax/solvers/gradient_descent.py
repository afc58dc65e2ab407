"""Steepest descent."""

from typing import Any

import optax
from jaxtyping import Array, Bool, PyTree, ScalarLike

from regjax.solvers.ista import ISTA
from regjax.solvers.step_sizes import as_step_size
from regjax.solvers.transformation import Transformed


class GradientDescent(Transformed):
    """x ← x − η·∇f(x).

    `step_size` is a number, a schedule (a function of the step's number, from 0), "1/L" or "backtracking". L is the
    largest curvature at the start. Backtracking lowers f by at least η‖∇f‖²/2 in every step.

    >>> import regjax as rj
    >>> rj.minimize(lambda w: (w - 3) ** 2 + 1, 0.0, rj.solvers.GradientDescent(0.25), steps=3).iterates.tolist()
    [0.0, 1.5, 2.25, 2.625]
    """

    def __init__(self, step_size: Any = "backtracking") -> None:
        self.step_size, self.batches = as_step_size(step_size, backtracking=True, schedules=True), None

    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        return optax.sgd(step_size)

    @property
    def _method(self) -> Any:
        # On a smooth objective ISTA is gradient descent. Optax's backtracking compares values alone, and stalls sooner.
        return ISTA() if self.step_size is None else super()

    def init(self, problem: Any, x: PyTree) -> Any:
        return self._method.init(problem, x)

    def step(self, problem: Any, x: PyTree, state: Any) -> tuple[PyTree, Any]:
        return self._method.step(problem, x, state)

    def finished(self, problem: Any, x: PyTree, state: Any, tol: ScalarLike) -> tuple[Bool[Array, ""], Array]:
        return self._method.finished(problem, x, state, tol)
