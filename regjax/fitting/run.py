"""One checked task, from its set-up to its estimates."""

import math
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from regjax.arguments import as_floats, frozen, is_traced, require_finite
from regjax.design import Dense
from regjax.design.compact import Compact
from regjax.design.memory import require_memory
from regjax.fitting.factorising import (
    diagonalises,
    first_order,
    has_spectrum,
    precise_spectrum,
    spectrum_for,
)
from regjax.fitting.grid import LENGTH, default_grid, null_model
from regjax.fitting.model import Task
from regjax.fitting.packing import Packed, spread
from regjax.fitting.report import conclude, warn_not_unique, warn_unconverged
from regjax.fitting.results import Estimates, Fit
from regjax.fitting.route import has_zero, is_usual, uses_gram
from regjax.fitting.setup import Setup, set_up
from regjax.fitting.sizes import FEW, MAX_WHOLE
from regjax.fitting.stages import solve
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point
from regjax.objective.spectrum import Spectrum
from regjax.precision import accelerated, working_dtype
from regjax.solvers.slots import Slots
from regjax.solvers.verdicts import announce
from regjax.solvers.walk import Trail

VECTORS = 40
"""About how many arrays as long as a row or a column of X a fit works with."""


class Solved(NamedTuple):
    """The minimisers of a task in working units, at descending strengths. `order` puts them back as they were given."""

    setup: Setup
    lams: Float[Array, "L"]
    trail: Trail
    spectrum: Spectrum | None
    order: Int[Array, "L"] | None

    @property
    def as_given(self) -> Any:
        """The index that takes values at the descending strengths to the order in which those were given."""
        return slice(None) if self.order is None else self.order


def run(
    task: Task,
    lams: Any,
    products: Float[Array, "2+p 2+p"] | None = None,
    budget: int | None = None,
    packs: bool = False,
    single: bool = False,
) -> Solved:
    """Solves at `lams`, or on the default grid, stopping after the first strength that keeps over `budget` columns.

    `products` are the sample's cross products, if they are at hand. With `packs` the result is `packed`.
    With `single` it need serve only the estimates at its one strength.
    """
    _require_room(task, lams)
    X, plain = task.sample.X, single and task.y.ndim == 1 and is_usual(task)
    sifts = plain and type(X) in (Dense, Compact) and task.model.may_keep_few(X.shape[1])
    setup = set_up(task.sample, task.model, uses_gram(task, lams) and not sifts, products)
    spectrum = order = None
    start = _start(task, setup, LENGTH if lams is None else len(lams))
    if diagonalises(task, lams, single):
        quick = first_order(task, lams) if single else None
        if quick and np.all((trail := solve(quick, setup, lams, None, start)).optimal):
            return Solved(setup, lams, trail, None, None)
        spectrum = spectrum_for(task, setup, lams, single)
    if lams is None:
        lams = default_grid(task, setup, spectrum, start if task.init is None else None)
    elif is_traced(lams):
        lams = jnp.where(lams >= 0, lams, jnp.nan)
        if len(lams) > 1:
            lams, order = _descending(lams)
    elif (lams[1:] > lams[:-1]).any():
        lams, order = _descending(lams)
    trail = solve(task, setup, lams, spectrum, start, budget, slots=packs, few=sifts and _few_pull(setup, lams[0]))
    solved = Solved(setup, lams, trail, spectrum, order)
    return packed(task, solved) if packs else solved


def certified(task: Task, solved: Solved, single: bool = False) -> tuple[Estimates, Array]:
    """The results, and which of them are separated."""
    zeros, traced = has_zero(solved.lams) or is_traced(solved.lams), is_traced(task.sample, solved.setup, solved.lams)
    solved = solved if single else packed(task, solved)
    estimates, separated = conclude(task.sample, task.model, *solved, zeros=zeros, traced=traced, single=single)
    if isinstance(points := solved.trail.points, Packed):
        coef = spread(estimates.coef, np.asarray(points.index)[1:] - 1, points.width - 1)
        estimates = estimates._replace(coef=jax.device_put(coef))
    return estimates, separated


def packed(task: Task, solved: Solved) -> Solved:
    """A path on wide data with `Packed` points, which only its results can be made from.

    They are certified sooner, and a caller that lets go of `solved` never holds its points and the results together.
    """
    (n, p), trail = task.sample.X.shape, solved.trail
    points: Any = trail.points
    wide = 4 * n <= p and task.model.screens and not (accelerated() or isinstance(points, Packed))
    if wide and not (has_zero(solved.lams) or is_traced(task.sample, solved)) and trail.x.is_fully_addressable:
        measured = bool(np.isfinite(np.asarray(trail.pressure)).all())
        points = Packed.of(points, max(n, min(2 * n, 1024)), measured) or points
    points = points.take() if isinstance(points, Slots) else points
    return solved._replace(trail=trail._replace(points=points))


def estimates_of(task: Task, solved: Solved, single: bool = False) -> Estimates:
    """The results. Outside a trace, this is where a fit warns."""
    estimates, separated = certified(task, solved, single)
    report_doubts(task, solved, estimates, separated)
    return estimates


def report_doubts(task: Task, solved: Solved, estimates: Estimates, separated: Array) -> None:
    """Warns of estimates that have not converged, or are not unique."""
    setup, lams, trail, spectrum, _ = solved
    announce(estimates.converged)
    if not is_traced(estimates.converged):
        warn_unconverged(frozen(estimates.lam), estimates.converged, separated)
    if has_zero(lams) and not is_traced(setup, trail) and not (task.model.ridge and spectrum is not None):
        if spectrum is None and has_spectrum(task.sample.X):
            spectrum = precise_spectrum(task.sample, task.model, setup)
        warn_not_unique(spectrum, setup, task.sample.row_weights)


def _require_room(task: Task, lams: Any) -> None:
    """Refuses a job whose largest arrays do not fit: the points, the results, and any factorisation of the rows."""
    X, length = task.sample.X, LENGTH if lams is None else len(lams)
    (n, p), outputs = X.shape, math.prod(task.model.loss.outputs(task.sample.y))
    rows = 0 if uses_gram(task, lams) else n
    numbers = outputs * (p * length * (1 if task.model.screens and 4 * n <= p else 2) + VECTORS * (rows + p))
    if X.factorised and p > min(n, MAX_WHOLE) and (task.model.penalty.smooth or has_zero(lams)):
        numbers += 4 * n * p * (has_zero(lams) or not task.model.ridge) + 6 * min(n, p) ** 2
    job = f"fitting {n:,} rows and {p:,} columns at {length:,} strength{'s' * (length > 1)}"
    require_memory(numbers * working_dtype().itemsize, job, "Use fewer strengths, columns or rows")


def _few_pull(setup: Setup, lam: float) -> bool:
    """Whether the columns that violate their optimality conditions at the null model leave room in `FEW`."""
    gradient, rates = np.asarray(setup.null_gradient), np.asarray(cast(Elastic, setup.shell.regulariser).l1)
    return int(np.count_nonzero(np.abs(gradient) > lam * rates)) < 0.75 * FEW


def _descending(lams: Any) -> tuple[Any, Any]:
    order = (-lams).argsort(stable=True)
    return lams[order], order.argsort()


def _start(task: Task, setup: Setup, length: int) -> Point | None:
    if task.init is None:
        # From anywhere but the null model, a fit at λmax would keep a coefficient of the size of `tol`.
        sparse = task.model.free > 1 and task.solver is None and not task.model.penalty.smooth
        return null_model(task, setup, length) if sparse and not is_traced(setup) else None
    problem = setup.shell
    coef = as_floats("init", task.init.coef if isinstance(task.init, Fit) else task.init)
    if coef.shape != (shape := problem.start[1:].shape):
        raise ValueError(f"init must be a fit, or coefficients of shape {shape}, but has shape {coef.shape}")
    require_finite("init", coef)
    start = problem.join(coef, task.init.intercept if isinstance(task.init, Fit) else 0.0)
    return problem.regulariser.clip(start if isinstance(task.init, Fit) else start.at[0].set(problem.start[0]))
