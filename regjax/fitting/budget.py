"""The constrained form of a penalty: the least loss among coefficients of a limited size."""

import functools
from typing import Any, Unpack

import jax.numpy as jnp
import numpy as np
from jaxtyping import ScalarLike

from regjax.arguments import as_number, require
from regjax.fitting.eager import require_concrete
from regjax.fitting.factorising import diagonalises, spectrum_of
from regjax.fitting.functions import path_of
from regjax.fitting.grid import default_grid
from regjax.fitting.model import Keywords, read_task
from regjax.fitting.results import Fit
from regjax.fitting.route import uses_gram
from regjax.fitting.run import Solved, run
from regjax.fitting.setup import set_up
from regjax.fitting.stages import solve
from regjax.objective.regulariser import Regulariser
from regjax.objective.risk import Point, Scalar
from regjax.penalties import SLOPE, ElasticNet, SparseGroupLasso, Tikhonov
from regjax.precision import compiled, epsilon, working_dtype
from regjax.progress import Progress


def fit_within(X: Any, y: Any, budget: ScalarLike, **model: Unpack[Keywords]) -> Fit:
    """The least loss with ‖w‖ ≤ budget. The fit's `lam` is the strength at which `rj.fit` gives the same model.

    The norm is the penalty at lam = 1 for the lasso, the group penalties and SLOPE, √(Σ factors·w²) for ridge, and
    ‖matrix·w‖ for Tikhonov. w is what the penalty acts on: the coefficients of the standardised columns, unless
    `standardize=False`. A budget that is not used up has lam = 0.

    >>> import regjax as rj
    >>> round(float(rj.fit_within([[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.7, 1.1, -1.3, -3.5], 1.6).lam), 6)
    1.0
    """
    from scipy.optimize import brentq

    task, limit = read_task(X, y, model), as_number("budget", budget)
    require_concrete("fit_within", task, limit)
    penalty = task.model.penalty
    mixed = isinstance(penalty, ElasticNet) and penalty.has_l1 and penalty.has_l2
    if mixed or not isinstance(penalty, ElasticNet | SparseGroupLasso | SLOPE | Tikhonov):
        raise ValueError(
            "penalty must be Lasso or Ridge, a group penalty, SLOPE or Tikhonov for a budget on its norm, but is "
            f"{type(penalty).__name__}"
        )
    kinked = not penalty.smooth
    require("budget", limit, limit >= 0, "not be negative or NaN")
    require("budget", limit, limit > 0 or kinked, "be positive for ridge and Tikhonov, which never shrink to zero")

    setup = set_up(task.sample, task.model, uses_gram(task, None))
    spectrum = spectrum_of(task.sample, task.model, setup, False) if diagonalises(task, None) else None
    box, latest = setup.shell.regulariser, None

    def norm(points: Any) -> float:
        price = float(_price(box, np.reshape(points, box.lower.shape)))
        return price if kinked else (2 * price) ** 0.5

    # Tikhonov's norm need not be least at the point of the box that is nearest to zero.
    least = norm(np.clip(0, np.asarray(box.lower), np.asarray(box.upper))) if task.model.elastic else 0.0
    if least > limit or (least == limit and not kinked):
        raise _too_small(limit, least)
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

        if kinked and (limit == least or excess(top) > 0):
            return path_of(task, at(top))[0]
        while excess(top) > 0:
            if top > np.finfo(working_dtype()).max / 1e4 or (
                not task.model.elastic and excess(1e3 * top) > excess(top) * 0.999
            ):
                raise _too_small(limit, limit + excess(top))
            top *= 1e3
        # The norm grows as the strength falls. Ridge's grid starts far above most of its spectrum.
        high, floor = top, top * epsilon() ** (0.75 if kinked else 1.5)
        while high > floor:
            if excess(high / 10) > 0:
                return path_of(task, at(brentq(excess, high / 10, high, xtol=high * 4 * epsilon())))[0]
            high /= 10
        unpenalised = run(task, np.zeros(1))
        # Where many models have the least loss, the solver's own may be over budget, and the limit of the path is not.
        return path_of(task, unpenalised if norm(unpenalised.trail.points) <= limit else at(high))[0]


@compiled
def _price(box: Regulariser, x: Point) -> Scalar:
    one = jnp.ones((), x.dtype)
    return box.smooth(x, one) + box.nonsmooth(x, one)


def _too_small(limit: float, least: float) -> ValueError:
    return ValueError(f"budget must exceed {least:g}, the least norm that the bounds allow, but is {limit:g}")
