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


# These bring in optax, matplotlib or scikit-learn, so they wait until they are used.
_LAZY_MODULES = {"bayes", "scalings", "check", "plot", "solvers", "textbook"}
_LAZY_NAMES = {
    "curvature": "lab.hessian",
    "adaptive_lasso": "selection.adaptive",
    "adaptive_lasso_cv": "selection.adaptive",
    "AlreadyOpenedError": "selection.holdout",
    "fit_within": "fitting.budget",
    "hold_out": "selection.holdout",
    "lasso_knots": "fitting.knots",
    "relaxed_lasso": "selection.relaxed",
    "relaxed_lasso_cv": "selection.relaxed",
    "tune": "selection.tuning",
    "enable_cache": "cache",
    "leave_one_out": "selection.left_out",
    "minimize": "lab.runs",
    "stability_selection": "selection.stability",
    "StabilitySelection": "selection.stability",
    "sweep": "lab.sweeps",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"regjax.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"regjax.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'regjax' has no attribute {name!r}")
