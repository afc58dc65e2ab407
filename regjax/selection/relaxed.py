"""The relaxed lasso (Meinshausen, 2007): one strength chooses the columns, and a smaller one shrinks them."""

import dataclasses
from typing import Any, Literal, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from regjax.arguments import as_floats, require
from regjax.fitting.eager import require_concrete
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.report import warn_unconverged
from regjax.fitting.results import Estimates, Fit, Path
from regjax.fitting.run import Solved, certified, run
from regjax.fitting.scores import Scorer, read_score
from regjax.fitting.stages import solve
from regjax.objective.regulariser import Elastic, General, Regulariser
from regjax.objective.risk import Point
from regjax.precision import compiled
from regjax.progress import Progress
from regjax.selection.curve import CrossValidation
from regjax.selection.folds import read_folds
from regjax.selection.nesting import validate_procedure


@dataclasses.dataclass(frozen=True)
class RelaxedCrossValidation:
    """One cross-validation curve over the strengths for each of `phis`."""

    phis: Float[np.ndarray, "F"]
    curves: tuple[CrossValidation, ...]

    @property
    def lams(self) -> Float[Array, "L"]:
        return self.curves[0].lams

    @property
    def mean(self) -> Float[np.ndarray, "F L"]:
        return np.array([curve.mean for curve in self.curves])

    @property
    def se(self) -> Float[np.ndarray, "F L"]:
        return np.array([curve.se for curve in self.curves])

    def index(self, rule: Literal["1se", "min"] = "1se") -> tuple[int, int]:
        """The best phi and strength or, for "1se", the best phi at the largest strength within a standard error."""
        if rule not in ("1se", "min"):
            raise ValueError(f'rule must be "1se" or "min", but is {rule!r}')
        cost = np.nan_to_num(-self.mean if self.curves[0].greater_is_better else self.mean, nan=np.inf)
        margin = self.se.flat[cost.argmin()] if rule == "1se" else 0
        column = int(np.argmax(np.where(cost.min(axis=0) <= cost.min() + margin, np.asarray(self.lams), -1)))
        return int(cost[:, column].argmin()), column

    def phi(self, rule: Literal["1se", "min"] = "1se") -> float:
        return float(self.phis[self.index(rule)[0]])

    def best(self, rule: Literal["1se", "min"] = "1se") -> Fit:
        """The model on all the rows that the rule chooses."""
        row, column = self.index(rule)
        return self.curves[row].path[column]

    def __repr__(self) -> str:
        lines = (
            f"\n  {rule}: lam={self.best(rule).lam:.4g}, phi={self.phi(rule):g}: {self.curves[0].score_name} "
            f"{self.mean[self.index(rule)]:.5g} ± {self.se[self.index(rule)]:.2g}, "
            f"{self.best(rule).nonzero} columns kept"
            for rule in ("min", "1se")
        )
        shape = f"{len(self.phis)} phis, {len(self.lams)} strengths"
        return f"RelaxedCrossValidation({shape}; best() takes the one-standard-error rule{''.join(lines)})"


def relaxed_lasso(
    X: Any, y: Any, lams: ArrayLike | None = None, *, phi: float | None = None, **model: Unpack[Keywords]
) -> Path:
    """At each strength lam, the fit at phi·lam on just the columns that the lasso keeps at lam.

    phi = 1 is the lasso, and phi = 0 refits its columns with no penalty. The default is 0, or 0.05 for a loss that may
    have no minimiser, such as the logistic. Any built-in penalty that drops columns may take the lasso's place. The
    path's `lams` are the choosing strengths, and its objectives and certificates are the refits'.
    """
    task = read_task(X, y, model)
    return _paths(task, _first_stage(task, lams), _read_phis("phi", [_least_phi(task) if phi is None else phi]))[0]


def relaxed_lasso_cv(
    X: Any,
    y: Any,
    lams: ArrayLike | None = None,
    folds: Any = 5,
    *,
    phis: ArrayLike | None = None,
    score: str | Scorer = "deviance",
    greater_is_better: bool | None = None,
    groups: ArrayLike | None = None,
    key: Any = None,
    **model: Unpack[Keywords],
) -> RelaxedCrossValidation:
    """`cross_validate` for `relaxed_lasso`, over strengths and `phis`. Each fold chooses its own columns.

    The default `phis` are 1, 0.75, 0.5, 0.25 and `relaxed_lasso`'s default.
    """
    task = read_task(X, y, model)
    loss, outer = task.model.loss, read_folds(folds, groups, key, X, task)
    shares = _read_phis("phis", [1, 0.75, 0.5, 0.25, _least_phi(task)] if phis is None else phis)
    scorer = read_score(score, loss).directed(task.y, greater_is_better)

    def procedure(training: Task, _: Any) -> tuple[Any, ...]:
        first = _first_stage(training, grid)
        refits = _refits(training, first, shares)
        points, converged = (
            np.stack([getattr(refit.trail, name) for refit in refits]) for name in ("points", "optimal")
        )
        if loss.can_separate and (task.model.free > 1 or not (shares.all() and grid.all())):
            converged = np.stack([certified(training, refit)[0].converged for refit in refits])
        converged &= _in_given_order(first, first.trail.optimal)[:, None]
        return first.setup.shell.units, points.reshape(-1, *points.shape[2:]), converged.ravel()

    with Progress("cross-validating", 2) as progress:
        whole = _first_stage(task, lams)
        grid, paths = _in_given_order(whole, whole.lams), _paths(task, whole, shares)
        progress.report(1)
        scores, totals, converged = validate_procedure(task, outer, scorer, procedure)
    descending = np.argsort(-shares, stable=True).argsort()
    scores, converged = (table.reshape(len(totals), len(grid), -1)[..., descending] for table in (scores, converged))
    warn_unconverged(grid, converged.all(axis=(0, 2)), where=" in some folds")
    curves = []
    for i, path in enumerate(paths):
        own, weights, flags = jax.device_put((scores[..., i], totals, converged[..., i]))
        curves.append(CrossValidation(path, own, weights, flags, None, scorer.name, scorer.greater_is_better))
    return RelaxedCrossValidation(shares, tuple(curves))


def _least_phi(task: Task) -> float:
    """With no penalty, a loss such as the logistic has no minimiser once the chosen columns separate the rows."""
    return 0.05 if task.model.loss.can_separate else 0.0


def _read_phis(name: str, phis: Any) -> Float[np.ndarray, "F"]:
    shares = as_floats(name, phis)
    if shares.ndim != 1 or not len(shares):
        raise ValueError(f"{name} must be {'one number' if name == 'phi' else 'a list that is not empty'}")
    require(name, shares.squeeze(), ((shares >= 0) & (shares <= 1)).squeeze(), "lie between 0 and 1")
    return shares


def _first_stage(task: Task, lams: ArrayLike | None) -> Solved:
    require_concrete("the relaxed lasso", task, lams)
    if not task.model.screens:
        raise ValueError(
            "penalty must drop columns, as Lasso and GroupLasso do, for there to be anything to relax, and "
            f"{type(task.model.penalty).__name__} is not known to"
        )
    return run(task, None if lams is None else read_strengths("lams", lams, 1))


def _in_given_order(solved: Solved, values: Any) -> np.ndarray:
    return np.asarray(values)[solved.as_given]


def _refits(task: Task, first: Solved, phis: Float[np.ndarray, "F"]) -> list[Solved]:
    """For each strength, the fits on its columns at descending `phis`."""
    refits, shares = [], -np.sort(-phis)
    with Progress("relaxing", len(first.lams)) as progress:
        for lam, x in zip(_in_given_order(first, first.lams), _in_given_order(first, first.trail.points), strict=True):
            setup = first.setup.under(_on_support(first.setup.shell.regulariser, x))
            refits.append(Solved(setup, lam * shares, solve(task, setup, lam * shares, None, x), None, None))
            progress.report(len(refits))
    return refits


@compiled
def _on_support(box: Regulariser, x: Point) -> Regulariser:
    dropped = box.penalised & (x == 0)
    if isinstance(box, General):  # so that a dropped coefficient has no part in its group's norm, or in a ranking
        box = dataclasses.replace(box, charged=box.charged & ~dropped)
    if isinstance(box, Elastic):  # it now has bounds, which its duality gap must mind
        box = dataclasses.replace(box, plain=False)
    return dataclasses.replace(box, lower=jnp.where(dropped, 0, box.lower), upper=jnp.where(dropped, 0, box.upper))


def _paths(task: Task, first: Solved, phis: Float[np.ndarray, "F"]) -> list[Path]:
    results = jax.device_get([certified(task, refit) for refit in _refits(task, first, phis)])
    table, separated = jax.tree.map(lambda *leaves: np.stack(leaves, axis=1), *results)
    lams, converged = _in_given_order(first, first.lams), table.converged & _in_given_order(first, first.trail.optimal)
    warn_unconverged(lams, converged.all(axis=0), separated)
    paths = []
    for i in np.argsort(-phis, stable=True).argsort():
        estimates: Estimates = jax.tree.map(lambda leaf, i=i: leaf[i], table)._replace(lam=lams, converged=converged[i])
        paths.append(Path(jax.device_put(estimates), task.model.loss, task.schema))
    return paths
