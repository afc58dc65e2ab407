"""Certified regularised linear models, and an optimiser lab, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from regjax import losses, penalties, precision
from regjax.alerts import ConvergenceWarning, NotUniqueWarning
from regjax.fitting.functions import cost, fit, lam_max, path, problem
from regjax.fitting.results import Fit, Path
from regjax.losses import Loss
from regjax.penalties import Penalty
from regjax.selection.cross_validation import cross_validate
from regjax.selection.curve import CrossValidation
from regjax.solvers.base import Solver

if TYPE_CHECKING:
    from regjax import check, plot, solvers, textbook
    from regjax.cache import enable_cache
    from regjax.lab.hessian import curvature
    from regjax.lab.runs import minimize
    from regjax.lab.sweeps import sweep


# These bring in optax, matplotlib or scikit-learn, so they wait until they are used.
_LAZY_MODULES = {"check", "plot", "solvers", "textbook"}
_LAZY_NAMES = {
    "curvature": "lab.hessian",
    "enable_cache": "cache",
    "minimize": "lab.runs",
    "sweep": "lab.sweeps",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"regjax.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"regjax.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'regjax' has no attribute {name!r}")
