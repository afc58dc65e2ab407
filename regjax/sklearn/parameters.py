"""The model's keywords as scikit-learn parameters, with those of the loss, penalty and solver nested inside."""

import dataclasses
import inspect
from typing import Any, Self

from sklearn.base import BaseEstimator

from regjax.losses import Loss
from regjax.penalties import Penalty
from regjax.solvers.base import Solver

_PARTS = ("loss", "penalty", "solver")


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Parameters(BaseEstimator):
    """The keywords of `rj.fit` that do not come with the rows. None leaves a keyword at its default."""

    loss: Loss | None = None
    penalty: Penalty | None = None
    intercept: bool = True
    standardize: Any = True
    bounds: Any = None
    solver: Solver | None = None
    tol: float | None = None
    max_steps: int | None = None

    def _keywords(self) -> dict[str, Any]:
        keywords = {field.name: getattr(self, field.name) for field in dataclasses.fields(Parameters)}
        return {name: value for name, value in keywords.items() if value is not None}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with `deep` also nested ones such as `penalty__l1_ratio`."""
        params = super().get_params(deep)
        for part in _PARTS if deep else ():
            params |= {f"{part}__{name}": value for name, value in _arguments(params[part]).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. A loss, penalty or solver is immutable, so a nested parameter builds a new one."""
        for part in _PARTS:
            nested = [key for key in params if key.startswith(f"{part}__")]
            if changes := {key.removeprefix(f"{part}__"): params.pop(key) for key in nested}:
                old = params.get(part, getattr(self, part))
                arguments = _arguments(old)
                if unknown := changes.keys() - arguments.keys():
                    known = f"whose parameters are {', '.join(arguments)}" if arguments else "which has no parameters"
                    raise ValueError(f"{part}__{min(unknown)} cannot be set, because {part} is {old!r}, {known}")
                params[part] = type(old)(**arguments | changes)
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        for part in _PARTS:  # a copy of a callable inside one would be a new function to JAX, and compile again
            setattr(clone, part, getattr(self, part))
        return clone


def _arguments(part: Any) -> dict[str, Any]:
    """The arguments that build this part again, or none unless it keeps each under its own name."""
    if not isinstance(part, Loss | Penalty | Solver):
        return {}
    names = list(inspect.signature(type(part).__init__).parameters)[1:]
    return {name: getattr(part, name) for name in names} if all(hasattr(part, name) for name in names) else {}
