"""The adaptive lasso (Zou, 2006): a pilot fit decides how hard each column is penalised."""

import dataclasses
from typing import Any, Literal, Unpack

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, Float, ScalarLike

from regjax.fitting.eager import require_concrete
from regjax.fitting.functions import path_of
from regjax.fitting.grid import default_grid
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.report import warn_unconverged
from regjax.fitting.results import Path
from regjax.fitting.run import estimates_of, run
from regjax.fitting.scores import Scorer, read_score
from regjax.fitting.setup import set_up
from regjax.penalties import ElasticNet, Lasso, Ridge, SparseGroupLasso
from regjax.penalties.factors import Factored
from regjax.progress import Progress
from regjax.selection.cross_validation import validate
from regjax.selection.curve import CrossValidation
from regjax.selection.folds import Folds, read_folds
from regjax.selection.nesting import validate_procedure
from regjax.selection.refits import under_penalty

Pilot = Literal["ridge", "lasso"]


def adaptive_lasso(
    X: Any,
    y: Any,
    lams: ArrayLike | None = None,
    *,
    gamma: float = 1.0,
    pilot: Pilot = "ridge",
    pilot_lam: ScalarLike | None = None,
    folds: Any = 5,
    groups: ArrayLike | None = None,
    key: Any = None,
    **model: Unpack[Keywords],
) -> Path:
    """The lasso's path with each factor multiplied by (max|v|/|vⱼ|)^gamma, for the pilot's coefficients v.

    v is in the units that the penalty acts on. With several outputs or a group penalty, |vⱼ| is the root mean square
    over the column's row or group. `pilot_lam` is the pilot's strength: 0 gives least squares, and by default it is the
    one with the least held-out deviance over `folds`.
    """
    task = read_task(X, y, model)
    recipe = _Recipe.read(task, gamma, pilot, pilot_lam)
    adapted = recipe.adapt(task, read_folds(folds, groups, key, X, task) if pilot_lam is None else None)
    return path_of(adapted, run(adapted, recipe.grid(adapted, lams)))


def adaptive_lasso_cv(
    X: Any,
    y: Any,
    lams: ArrayLike | None = None,
    folds: Any = 5,
    *,
    gamma: float = 1.0,
    pilot: Pilot = "ridge",
    pilot_lam: ScalarLike | None = None,
    score: str | Scorer = "deviance",
    greater_is_better: bool | None = None,
    groups: ArrayLike | None = None,
    key: Any = None,
    **model: Unpack[Keywords],
) -> CrossValidation:
    """`cross_validate` for `adaptive_lasso`. Each fold fits its own pilot, at a strength chosen on its own rows."""
    task = read_task(X, y, model)
    recipe, outer = _Recipe.read(task, gamma, pilot, pilot_lam), read_folds(folds, groups, key, X, task)
    scorer = read_score(score, task.model.loss).directed(task.y, greater_is_better)

    def procedure(training: Task, inner: Folds | None) -> tuple[Any, ...]:
        if inner is None and pilot_lam is None:
            inner = read_folds(2, groups, key, X, training)
        solved = run(recipe.adapt(training, inner), grid)
        order = solved.as_given
        return solved.setup.shell.units, np.asarray(solved.trail.points)[order], np.asarray(solved.trail.optimal)[order]

    with Progress("cross-validating", 2) as progress:
        adapted = recipe.adapt(task, outer)
        grid = recipe.grid(adapted, lams)
        path = path_of(adapted, run(adapted, grid))
        progress.report(1)
        scores, totals, converged = validate_procedure(task, outer, scorer, procedure)
    warn_unconverged(grid, converged.all(axis=0), where=" in some folds")
    scores, totals, converged = jax.device_put((scores, totals, converged))
    return CrossValidation(path, scores, totals, converged, None, scorer.name, scorer.greater_is_better)


@dataclasses.dataclass(frozen=True)
class _Recipe:
    gamma: float
    pilot: ElasticNet
    lams: Float[np.ndarray, "1"] | None

    @classmethod
    def read(cls, task: Task, gamma: float, pilot: Pilot, pilot_lam: ScalarLike | None) -> "_Recipe":
        require_concrete("the adaptive lasso", task, gamma, pilot_lam)
        if not isinstance(penalty := task.model.penalty, Factored) or penalty.smooth:
            raise ValueError(
                "penalty must be Lasso, or another that has factors and drops columns, for the adaptive lasso, but is "
                f"{type(penalty).__name__}"
            )
        if not 0 < gamma < np.inf:
            raise ValueError(f"gamma must be positive and finite, but is {gamma!r}")
        if pilot not in ("ridge", "lasso"):
            raise ValueError(f'pilot must be "ridge" or "lasso", but is {pilot!r}')
        factors = np.ones(task.schema.columns.count) if penalty.factors is None else penalty.factors
        lams = None if pilot_lam is None else read_strengths("pilot_lam", pilot_lam, 0)
        return cls(gamma, (Ridge if pilot == "ridge" else Lasso)(factors=factors), lams)

    def adapt(self, task: Task, folds: Folds | None) -> Task:
        """The task with the factors that its own rows give."""
        first, lams = dataclasses.replace(under_penalty(task, self.pilot), solver=None, max_steps=None), self.lams
        if lams is None:
            assert folds is not None
            lams = np.array([validate(first, None, folds, read_score("deviance", task.model.loss)).lam_min], float)
        solved = run(first, lams)
        estimates_of(first, solved)  # for its warnings
        base = self.pilot.factors
        size = np.linalg.norm(np.asarray(solved.trail.points, float)[0, 1:].reshape(len(base), -1), axis=1) * (base > 0)
        if isinstance(penalty := task.model.penalty, SparseGroupLasso) and (groups := penalty.groups) is not None:
            size = np.sqrt(np.bincount(groups, size**2)[groups] / np.bincount(groups)[groups])
        # Dividing by the largest keeps a strength's meaning when the folds' pilots are shrunk by different amounts.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            factors = np.where(base > 0, base * np.where(size > 0, size.max() / size, np.inf) ** self.gamma, 0)
        return under_penalty(
            task, eqx.tree_at(lambda old: old.factors, task.model.penalty, factors, is_leaf=lambda x: x is None)
        )

    def grid(self, adapted: Task, lams: ArrayLike | None) -> Float[np.ndarray, "L"]:
        """The given strengths, or the lasso's default grid stretched, since weak columns now enter far later."""
        if lams is not None:
            return read_strengths("lams", lams, 1)
        usual = np.asarray(default_grid(adapted, set_up(adapted.sample, adapted.model, False), None), float)
        return usual[0] * (usual / usual[0]) ** (1 + self.gamma / 2)
