"""What a solver has to state, and what it may."""

import abc
from typing import Any, ClassVar

import equinox as eqx
from jaxtyping import Array, Bool, PyTree, ScalarLike

from regjax.solvers.trees import finite

REMEDIES = {
    "smooth": "a smooth objective, with no kinks and no bounds. Use FISTA or the default solver",
    "elastic": "a ridge, lasso or elastic-net penalty. Use FISTA or the default solver",
    "rows": "a cost that is a mean over rows. Give a function its rows=, or use FISTA",
}


class Solver(eqx.Module):
    """An iterative method: an `init` that makes its state, and a `step` that moves the point."""

    needs: ClassVar[frozenset[str]] = frozenset()
    """The abilities, from `Problem.abilities`, without which the method does not work."""
    max_steps: ClassVar[int] = 100_000
    """The steps allowed for each strength when the caller sets no limit."""
    provisional: ClassVar[bool] = False
    """Whether a strength that it cannot finish is left to another solver."""
    curved: ClassVar[bool] = False
    """Whether it builds Hessians, and so takes few steps."""

    @property
    def lays_out(self) -> bool:
        """Whether it should be given a copy of X with its columns first."""
        return self.curved

    @property
    def abreast(self) -> int:
        """How many strengths it takes side by side, which only a provisional solver may."""
        return 1

    @abc.abstractmethod
    def init(self, problem: Any, x: PyTree) -> PyTree:
        """The state before the first step from x."""

    @abc.abstractmethod
    def step(self, problem: Any, x: PyTree, state: PyTree) -> tuple[PyTree, PyTree]:
        """The next point and state."""

    def resume(self, problem: Any, x: PyTree, state: PyTree) -> PyTree:
        """The state for the next strength of a path, given the last one's."""
        return self.init(problem, x)

    def finished(self, problem: Any, x: PyTree, state: PyTree, tol: ScalarLike) -> tuple[Bool[Array, ""], Array]:
        """Whether x is optimal to `tol`, and whether to stop. A solver that holds the gradient can save a pass here."""
        optimal = problem.optimal(x, tol)
        return optimal, optimal | ~finite(x)

    def check(self, abilities: frozenset[str]) -> None:
        """Raises a ValueError that names another solver if this one cannot take a problem with these abilities."""
        for missing in sorted(self.needs - abilities):
            raise ValueError(f"solver {type(self).__name__} needs {REMEDIES[missing]}.")
