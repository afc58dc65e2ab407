"""Solvers: iterative methods with an `init` and a `step`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regjax.solvers.adam import Adam, AdamW
    from regjax.solvers.base import Solver
    from regjax.solvers.coordinate_descent import CoordinateDescent
    from regjax.solvers.fista import FISTA
    from regjax.solvers.gradient_descent import GradientDescent
    from regjax.solvers.ista import ISTA
    from regjax.solvers.lbfgs import LBFGS
    from regjax.solvers.momentum import Momentum
    from regjax.solvers.newton import Newton
    from regjax.solvers.sgd import SGD
    from regjax.solvers.step_sizes import RobbinsMonro
    from regjax.solvers.transformation import Optax

__all__ = [
    "FISTA",
    "ISTA",
    "LBFGS",
    "SGD",
    "Adam",
    "AdamW",
    "CoordinateDescent",
    "GradientDescent",
    "Momentum",
    "Newton",
    "Optax",
    "RobbinsMonro",
    "Solver",
]

# Each is imported when it is first used, so that fitting does not wait for optax.
_MODULES = {
    "Adam": "adam",
    "AdamW": "adam",
    "CoordinateDescent": "coordinate_descent",
    "FISTA": "fista",
    "GradientDescent": "gradient_descent",
    "ISTA": "ista",
    "LBFGS": "lbfgs",
    "Momentum": "momentum",
    "Newton": "newton",
    "Optax": "transformation",
    "RobbinsMonro": "step_sizes",
    "SGD": "sgd",
    "Solver": "base",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
