"""Choosing one strength, or thousands, by gradient descent on a cross-validated score."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import ArrayLike, Float, Int, ScalarLike

from regjax.alerts import ConvergenceWarning, warn
from regjax.arguments import require
from regjax.fitting.eager import require_concrete
from regjax.fitting.functions import path_of
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.results import Fit
from regjax.fitting.run import run
from regjax.fitting.scores import Score, Scorer, read_score
from regjax.penalties import Penalty, SparseGroupLasso
from regjax.penalties.factors import Factored
from regjax.progress import Progress
from regjax.selection.cross_validation import validate
from regjax.selection.folds import Folds, read_folds, read_labels
from regjax.selection.nesting import inner_folds
from regjax.selection.refits import each, under_penalty
from regjax.selection.strengths import Strengths, Trial, with_factors
from regjax.selection.strides import bisection, steepest_first

MOST_CHECKS = 5
PATIENCE = 8
REACH = 20.0
"""How far the logarithm of a strength may move from its start."""
_ONE, _MANY = bisection(), steepest_first()


class History(NamedTuple):
    """One entry for each step, from the start."""

    strengths: Float[np.ndarray, "S G"]
    score: Float[np.ndarray, "S"]
    """The cross-validated score that is descended. With many strengths it is optimistic."""
    nested: Float[np.ndarray, "S"] | None
    """The score of the same descent on rows that it never saw, if it was stopped early."""


@dataclasses.dataclass(frozen=True)
class Tuning:
    """`fit` is `rj.fit(X, y, lam, penalty=penalty, ...)` on all the rows, at the strengths after `step` steps."""

    fit: Fit
    penalty: Penalty
    labels: tuple[Any, ...]
    """What each strength belongs to."""
    step: int
    history: History
    score_name: str

    @property
    def lam(self) -> float:
        return float(self.fit.lam)

    @property
    def strengths(self) -> Float[np.ndarray, "G"]:
        return self.history.strengths[self.step]

    def __repr__(self) -> str:
        _, score, nested = self.history
        count = f"{len(self.labels)} strengths" if len(self.labels) > 1 else f"lam={self.lam:.4g}"
        checked = "" if nested is None else f", and on unseen rows from {nested[0]:.5g} to {nested[self.step]:.5g}"
        return (
            f"Tuning({count}, step {self.step} of {len(score) - 1}: "
            f"{self.score_name} from {score[0]:.5g} to {score[self.step]:.5g}{checked})"
        )


def tune(
    X: Any,
    y: Any,
    lam: ScalarLike | None = None,
    folds: Any = 5,
    *,
    by: Any = None,
    steps: int = 50,
    optimizer: optax.GradientTransformation | None = None,
    stop_early: bool = True,
    score: str | Scorer = "deviance",
    greater_is_better: bool | None = None,
    groups: ArrayLike | None = None,
    key: Any = None,
    **model: Unpack[Keywords],
) -> Tuning:
    """Descends a cross-validated score in the logarithms of the strengths. The rest is as in `cross_validate`.

    Args:
        lam: Where every strength starts. By default it is the best of the usual grid.
        by: None for one strength, "column" for one per column, or a label per column for one per label. Under a
            group penalty, the columns of a group must share a label.
        steps: The most steps to take.
        stop_early: Whether several strengths stop where nested cross-validation says that they start to fit the folds
            themselves. It costs about as many times more as there are folds.
        score: "deviance", "mse", "mae", or a function that JAX can differentiate.
    """
    task = read_task(X, y, model)
    require_concrete("tune", task, lam)
    labels, owners = _read_owners(by, task)
    _require_whole_groups(task.model.penalty, owners)
    if not isinstance(steps, int | np.integer) or steps < 0:
        raise ValueError(f"steps must be a whole number and not negative, but is {steps!r}")
    scorer = read_score(score, task.model.loss).directed(task.y, greater_is_better)
    if scorer.function is None and scorer.name in ("auc", "misclassification", "concordance"):
        raise ValueError(f'score {scorer.name!r} moves in jumps, so it has no gradient to follow. Use "deviance"')
    if optimizer is None:
        optimizer = _MANY if len(labels) > 1 else _ONE
    elif not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(f"optimizer must come from optax, such as optax.adam(0.1), but is {optimizer!r}")
    if lam is not None:
        lam = read_strengths("lam", lam, 0)[0]
        require("lam", lam, lam > 0, "be positive, because its logarithm is tuned")
    outer = read_folds(folds, groups, key, X, task)
    trials = [Trial.of(task, outer, k) for k in range(len(outer.held))]
    checks = _checks(trials, outer) if stop_early and len(labels) > 1 else []
    shares, sign = [trial.weights.sum() for trial, _ in checks], -1 if scorer.greater_is_better else 1

    with Progress("tuning", steps + 2) as progress:
        start = float(validate(task, None, outer, scorer).lam_min if lam is None else lam)
        descents = [_descend(own, start, owners, scorer, optimizer) for own in [trials, *(own for _, own in checks)]]
        visited, scores, nested = [], [], []
        for now in range(steps + 1):
            progress.report(now + 1)
            (strengths, value), *others = map(next, descents)
            visited.append(strengths)
            scores.append(value)
            pairs = list(zip((trial for trial, _ in checks), (own for own, _ in others), strict=True))
            nested.append(
                each("tuning", lambda pair: pair[0].evaluate(pair[1], scorer, False)[0], pairs, task) if pairs else []
            )
            moved = np.ptp(np.log([own.lam * own.multipliers for own in visited[-4:]]), axis=0).max()
            if (checks and now >= _best_step(nested, shares, sign, margin=0) + PATIENCE) or (now >= 3 and moved < 1e-4):
                break

    step = _best_step(nested, shares, sign, margin=1) if checks else int(np.argmin(sign * np.array(scores)))
    if not all(trial.converged for trial in trials + [trial for _, own in checks for trial in own]):
        warn("Some fits did not converge while tuning. Raise max_steps, or use the default solver.", ConvergenceWarning)
    penalty: Any = task.model.penalty
    if len(labels) > 1:
        penalty = with_factors(penalty, visited[step].multipliers)
    final = under_penalty(task, penalty)
    fit = path_of(final, run(final, np.array([visited[step].lam])))[0]
    firsts = np.unique(owners, return_index=True)[1]
    history = History(
        np.array([own.lam * own.multipliers[firsts] for own in visited]),
        np.array(scores),
        np.average(nested, 1, shares) if checks else None,
    )
    return Tuning(fit, penalty, labels, step, history, scorer.name)


def _read_owners(by: Any, task: Task) -> tuple[tuple[Any, ...], Int[np.ndarray, "p"]]:
    """The strengths' labels, and the strength of each column."""
    columns = task.schema.columns
    if by is None:
        return ("all",), np.zeros(columns.count, int)
    if not isinstance(task.model.penalty, Factored):
        raise ValueError(f"by needs a penalty with factors, and {type(task.model.penalty).__name__} has none")
    if isinstance(by, str) and by == "column":
        return columns.variables or tuple(range(columns.count)), columns.owners
    count = columns.owners[-1] + 1
    if np.shape(by) not in ((count,), (columns.count,)):
        raise ValueError(f'by must be None, "column", or one label for each of X\'s {count} columns, but is {by!r}')
    labels, owners = read_labels("by", by, len(by))
    return tuple(labels.tolist()), owners if len(by) == columns.count else owners[columns.owners]


def _require_whole_groups(penalty: Penalty, owners: Int[np.ndarray, "p"]) -> None:
    if isinstance(penalty, SparseGroupLasso) and (groups := penalty.groups) is not None:
        shared = np.zeros_like(owners)
        shared[groups] = owners
        if (shared[groups] != owners).any():
            raise ValueError(f"by must not split a group of {type(penalty).__name__}. Pass the groups' labels as by")


def _checks(trials: list[Trial], folds: Folds) -> list[tuple[Trial, list[Trial]]]:
    """Some folds, each with the folds inside its training rows."""
    checks: list[tuple[Trial, list[Trial]]] = []
    for k in reversed(range(len(trials))):
        training = trials[k].task
        if len(checks) < MOST_CHECKS and (inner := inner_folds(training, folds, k)) is not None:
            checks.append(
                (dataclasses.replace(trials[k]), [Trial.of(training, inner, j) for j in range(len(inner.held))])
            )
    if len(checks) < 2:
        raise ValueError("folds are too few to hold folds of their own. Use more, or pass stop_early=False")
    return checks


def _descend(
    trials: list[Trial],
    start: float,
    owners: Int[np.ndarray, "p"],
    score: Score,
    optimizer: optax.GradientTransformation,
) -> Iterator[tuple[Strengths, float]]:
    """The strengths at each step, with their mean score. The parameters are a shared logarithm and each one's own."""
    shares = np.array([trial.weights.sum() for trial in trials])
    logs = {"shared": np.zeros(()), "own": np.zeros(owners.max() + 1)}
    state, unit = optimizer.init(logs), None
    while True:
        strengths = Strengths(start * np.exp(logs["shared"]), np.exp(logs["own"])[owners])
        results = each("tuning", lambda trial, at=strengths: trial.evaluate(at, score), trials, trials[0].task)  # type: ignore[misc]
        value, slope = jax.tree.map(lambda *leaves: np.average(leaves, 0, shares), *results)
        if not all(np.isfinite(part).all() for part in (value, *slope)):
            raise ValueError(f"score {score.name!r} or its gradient is not finite at lam={strengths.lam:.3g}")
        yield strengths, float(value)
        # Relative to the first score, so that no optimiser's steps depend on y's units.
        unit = unit or (abs(value) or 1.0) * (-1 if score.greater_is_better else 1)
        own = np.bincount(owners, slope.multipliers * strengths.multipliers) * (len(logs["own"]) > 1)
        gradient = {"shared": np.asarray(slope.lam * strengths.lam / unit), "own": own / unit}
        updates, state = jax.device_get(_update(optimizer, gradient, state, logs))
        logs = {name: np.asarray(np.clip(logs[name] + updates[name], -REACH, REACH)) for name in logs}


@eqx.filter_jit
def _update(optimizer: optax.GradientTransformation, gradient: Any, state: Any, logs: Any) -> Any:
    return optimizer.update(gradient, state, logs)


def _best_step(nested: list[list[float]], shares: list[float], sign: int, margin: float) -> int:
    """The step whose gain over the start is greatest, once `margin` standard errors are taken off it."""
    change = sign * (np.array(nested) - nested[0])
    mean = np.average(change, 1, shares)
    return int(np.argmin(mean + margin * np.sqrt(np.average((change.T - mean) ** 2, 0, shares) / (len(shares) - 1))))
