"""Certified regularised linear models, and an optimiser lab, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from regjax import losses, penalties
from regjax.alerts import ConvergenceWarning, NotUniqueWarning
from regjax.fitting.functions import cost, fit, lam_max, path, problem
from regjax.fitting.results import Fit, Path
from regjax.losses import Loss
from regjax.penalties import Penalty
from regjax.selection.cross_validation import cross_validate
from regjax.selection.curve import CrossValidation
from regjax.solvers.base import Solver

if TYPE_CHECKING:
    from regjax import bayes, check, plot, scalings, solvers, textbook
    from regjax.cache import enable_cache
    from regjax.fitting.budget import fit_within
    from regjax.fitting.knots import lasso_knots
    from regjax.lab.hessian import curvature
    from regjax.lab.runs import minimize
    from regjax.lab.sweeps import sweep
    from regjax.selection.adaptive import adaptive_lasso, adaptive_lasso_cv
    from regjax.selection.holdout import AlreadyOpenedError, hold_out
    from regjax.selection.left_out import leave_one_out
    from regjax.selection.relaxed import relaxed_lasso, relaxed_lasso_cv
    from regjax.selection.stability import StabilitySelection, stability_selection
    from regjax.selection.tuning import tune


__all__ = [
    "AlreadyOpenedError",
    "ConvergenceWarning",
    "CrossValidation",
    "Fit",
    "Loss",
    "NotUniqueWarning",
    "Path",
    "Penalty",
    "Solver",
    "StabilitySelection",
    "adaptive_lasso",
    "adaptive_lasso_cv",
    "bayes",
    "check",
    "cost",
    "cross_validate",
    "curvature",
    "enable_cache",
    "fit",
    "fit_within",
    "hold_out",
    "lam_max",
    "lasso_knots",
    "leave_one_out",
    "losses",
    "minimize",
    "path",
    "penalties",
    "plot",
    "problem",
    "relaxed_lasso",
    "relaxed_lasso_cv",
    "scalings",
    "solvers",
    "stability_selection",
    "sweep",
    "textbook",
    "tune",
]

# Fitting needs none of these, and several bring in optax, matplotlib or scikit-learn, so they wait until they are used.
_LAZY_MODULES = {"bayes", "check", "plot", "scalings", "solvers", "textbook"}
_LAZY_NAMES = {
    "AlreadyOpenedError": "selection.holdout",
    "StabilitySelection": "selection.stability",
    "adaptive_lasso": "selection.adaptive",
    "adaptive_lasso_cv": "selection.adaptive",
    "curvature": "lab.hessian",
    "enable_cache": "cache",
    "fit_within": "fitting.budget",
    "hold_out": "selection.holdout",
    "lasso_knots": "fitting.knots",
    "leave_one_out": "selection.left_out",
    "minimize": "lab.runs",
    "relaxed_lasso": "selection.relaxed",
    "relaxed_lasso_cv": "selection.relaxed",
    "stability_selection": "selection.stability",
    "sweep": "lab.sweeps",
    "tune": "selection.tuning",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"regjax.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"regjax.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'regjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
