"""The strengths at which the lasso's path bends."""

import dataclasses
from typing import Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, ScalarLike

from regjax.alerts import ConvergenceWarning, warn
from regjax.fitting.eager import require_concrete
from regjax.fitting.homotopy import follow
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.results import Path
from regjax.fitting.run import Solved, certified
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup, set_up
from regjax.penalties import ElasticNet
from regjax.precision import compiled, epsilon
from regjax.progress import Progress
from regjax.solvers.walk import Trail


class Event(NamedTuple):
    """Just below `lam`, a column enters the model or has left it. `column` is a frame's name, or else a position."""

    lam: float
    column: int | str
    enters: bool


@dataclasses.dataclass(frozen=True)
class Knots:
    """The whole lasso path: between two neighbouring fits of `path`, it is the straight line that joins them."""

    path: Path
    events: tuple[Event, ...]

    @property
    def lams(self) -> Float[Array, "L"]:
        return self.path.lams

    @property
    def coef(self) -> Float[Array, "L p"]:
        return self.path.coef

    def __repr__(self) -> str:
        lams, entries = np.asarray(self.lams), sum(event.enters for event in self.events)
        return (
            f"Knots({len(lams)} strengths from {lams[0]:.4g} to {lams[-1]:.4g}, "
            f"{entries} entries and {len(self.events) - entries} exits)"
        )


def lasso_knots(X: Any, y: Any, *, smallest: ScalarLike = 0.0, **model: Unpack[Keywords]) -> Knots:
    """Every strength at which a column enters or leaves the lasso, from λmax down, and last the fit at `smallest`.

    Of duplicate columns, the first takes the whole coefficient.

    >>> import regjax as rj
    >>> rj.lasso_knots([[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.7, 1.1, -1.3, -3.5]).lams.round(6).tolist()
    [2.4, 1.2, 0.0]
    """
    task, end = read_task(X, y, model), read_strengths("smallest", smallest, 0)[0]
    sample, penalty = task.sample, task.model.penalty
    require_concrete("lasso_knots", task, end)
    if not (task.model.loss.quadratic and isinstance(penalty, ElasticNet)) or penalty.has_l2:
        raise ValueError(
            "loss must be Squared() and penalty a Lasso for lasso_knots, but they are "
            f"{type(task.model.loss).__name__} and {type(penalty).__name__}. rj.path takes any"
        )
    if sample.y.ndim > 1:
        raise ValueError("y must be one target for lasso_knots, because Squared gives each its own. Pass them in turn")
    if not sample.X.factorised:
        raise ValueError("X must be small or dense for lasso_knots. Pass it as an array, or use rj.path")
    if refused := [name for name in ("bounds", "solver", "init", "max_steps") if model.get(name) is not None]:
        raise ValueError(f"{refused[0]} does not apply to lasso_knots. rj.path takes it")
    setup = set_up(sample, task.model, False)
    lams, points = _trace(task, setup, float(end))

    # Repeating the last knot up to a power of two lets paths of many lengths share one compilation.
    lanes = np.minimum(np.arange(max(2 ** (len(lams) - 1).bit_length(), 32)), len(lams) - 1)
    trail = _as_trail(sample, setup, lams[lanes], points[lanes], task.tol)
    padded = certified(task, Solved(setup, lams[lanes], trail, None, None))[0]
    estimates = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[: len(lams)], padded))
    if len(doubtful := lams[~np.asarray(estimates.converged)]):
        message = f"Nearly dependent columns let rounding spoil the knot at lam={doubtful[0]:.3g}."
        warn(f"{message} Set smallest above that.", ConvergenceWarning)

    shrunk = (points != 0)[:, 1:] & np.asarray(setup.shell.regulariser.penalised)[1:]
    changes = np.diff((shrunk[:-1] | shrunk[1:]).astype(int), axis=0, prepend=0)
    names = task.schema.columns.names or range(shrunk.shape[1])
    events = tuple(Event(float(lams[i]), names[j], bool(changes[i, j] > 0)) for i, j in np.argwhere(changes))
    return Knots(Path(estimates, task.model.loss, task.schema), events)


def _trace(task: Task, setup: Setup, smallest: float) -> tuple[Any, Float[np.ndarray, "L 1+p"]]:
    """The knots and their points. Unpenalised columns are regressed out first, and the factors scaled away."""
    table, rates, moves = jax.device_get(_weighted_table(task.sample, setup))
    table, rates = table.T.astype(float), rates.astype(float)
    table = np.linalg.qr(table, mode="r") if len(table) > table.shape[1] else table
    free, shrunk = np.flatnonzero(moves & (rates == 0)), np.flatnonzero(moves & (rates > 0))
    sizes, noise = np.linalg.norm(table, axis=0), 64 * epsilon()
    unit = table[:, free] / sizes[free]
    regression = np.linalg.lstsq(unit, table, rcond=noise)[0]
    rest, regression = table - unit @ regression, regression / sizes[free, None]
    shrunk = shrunk[np.linalg.norm(rest[:, shrunk], axis=0) > noise * sizes[shrunk]]

    lams, points = [], []
    with Progress("finding knots", min(table.shape)) as progress:
        Z = rest[:, shrunk] / rates[shrunk] if len(shrunk) else np.zeros((len(rest), 1))
        for lam, w in follow(Z, rest[:, -1], noise * sizes[-1], smallest):
            point = np.zeros(len(rates))
            point[shrunk] = w[: len(shrunk)] / rates[shrunk]
            point[free] = regression[:, -1] - regression[:, :-1] @ point
            lams.append(lam)
            points.append(point)
            progress.report(int(np.count_nonzero(w)))
    return np.array(lams), np.array(points)


@compiled
def _weighted_table(sample: Sample, setup: Setup) -> tuple[Float[Array, "2+p n"], Array, Array]:
    """The working columns and y, each times the root of the weights, with each column's rate and whether it moves."""
    problem: Any = setup.problem(sample)
    risk, penalty = problem.risk, problem.regulariser
    table = jnp.vstack([risk.design.columns(), risk.y]) * risk.weights**0.5
    return table, penalty.l1, penalty.lower < penalty.upper


@compiled
def _as_trail(sample: Sample, setup: Setup, lams: Float[Array, "L"], points: Array, tol: ScalarLike) -> Trail:
    optimal = jax.vmap(lambda x, lam: setup.problem(sample, lam).optimal(x, tol))(points, lams)
    return Trail.begin(points[-1], len(lams))._replace(points=points, optimal=optimal)
