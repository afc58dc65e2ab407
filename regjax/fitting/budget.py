"""The constrained form of ridge and the lasso: the least loss among coefficients of a limited size."""

import functools
from typing import Any, Unpack

import numpy as np
from jaxtyping import ScalarLike

from regjax.arguments import as_floats, require
from regjax.fitting.eager import require_concrete
from regjax.fitting.functions import path_of
from regjax.fitting.grid import default_grid
from regjax.fitting.model import Keywords, read_task
from regjax.fitting.results import Fit
from regjax.fitting.route import diagonalises, spectrum_of, uses_gram
from regjax.fitting.run import Solved, run
from regjax.fitting.setup import set_up
from regjax.fitting.stages import solve
from regjax.penalties import ElasticNet
from regjax.precision import epsilon, working_dtype
from regjax.progress import Progress


def fit_within(X: Any, y: Any, budget: ScalarLike, **model: Unpack[Keywords]) -> Fit:
    """The least loss with ‖w‖ ≤ budget. The fit's `lam` is the strength at which `rj.fit` gives the same model.

    The norm is Σ factors·|w| for the lasso and √(Σ factors·w²) for ridge, where w is what the penalty acts on: the
    coefficients of the standardised columns, unless `standardize=False`. A budget that is not used up has lam = 0.

    >>> import regjax as rj
    >>> round(float(rj.fit_within([[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.7, 1.1, -1.3, -3.5], 1.6).lam), 6)
    1.0
    """
    from scipy.optimize import brentq

    task, limit = read_task(X, y, model), as_floats("budget", budget)
    require_concrete("fit_within", task, limit)
    if not isinstance(penalty := task.model.penalty, ElasticNet) or (penalty.has_l1 and penalty.has_l2):
        raise ValueError(f"penalty must be Lasso or Ridge for a budget on its norm, but is {penalty!r}")
    if limit.ndim:
        raise ValueError(f"budget must be one number, but has shape {limit.shape}")
    require("budget", limit, limit >= 0, "not be negative or NaN")
    require("budget", limit, limit > 0 or penalty.has_l1, "be positive for ridge, which no strength shrinks to zero")

    setup = set_up(task.sample, task.model, uses_gram(task, None))
    spectrum = spectrum_of(task.sample, task.model, setup, False) if diagonalises(task, None) else None
    rates: Any = setup.shell.regulariser
    l1, l2, latest = np.asarray(rates.l1), np.asarray(rates.l2), None

    def norm(points: Any) -> float:
        x = np.asarray(points, float)
        return float(np.sum(l1 * np.abs(x)) + np.sqrt(np.sum(l2 * x**2)))

    least = norm(np.clip(0, np.asarray(rates.lower), np.asarray(rates.upper)))
    if least > limit or (least == limit and penalty.has_l2):
        raise ValueError(f"budget must exceed {least:g}, the least norm that the bounds allow, but is {limit:g}")
    top = float(np.asarray(default_grid(task, setup, spectrum))[0])

    with Progress("fitting", 20) as progress:

        @functools.cache
        def at(lam: float) -> Solved:
            nonlocal latest
            lams: Any = np.array([lam])
            trail = solve(task, setup, lams, spectrum, latest)
            latest = np.asarray(trail.points)[0]
            progress.report(at.cache_info().currsize)
            return Solved(setup, lams, trail, spectrum, None)

        def excess(lam: float) -> float:
            return norm(at(lam).trail.points) - limit

        if penalty.has_l1 and (limit == least or excess(top) > 0):
            return path_of(task, at(top))[0]
        while excess(top) > 0 and top < np.finfo(working_dtype()).max / 1e4:
            top *= 1e3
        # The norm grows as the strength falls. Ridge's grid starts far above most of its spectrum.
        high, floor = top, top * epsilon() ** (0.75 if penalty.has_l1 else 1.5)
        while high > floor:
            if excess(high / 10) > 0:
                return path_of(task, at(brentq(excess, high / 10, high, xtol=high * 4 * epsilon())))[0]
            high /= 10
        unpenalised = run(task, np.zeros(1))
        # Where many models have the least loss, the solver's own may be over budget, and the limit of the path is not.
        return path_of(task, unpenalised if norm(unpenalised.trail.points) <= limit else at(high))[0]
