"""K-fold cross-validation, with everything learnt from the data learnt again in each fold."""

import functools
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from regjax.arguments import is_traced
from regjax.design import Dense
from regjax.design.streamed import Streamed
from regjax.devices import spare_bytes
from regjax.fitting.functions import path_of
from regjax.fitting.grid import default_grid
from regjax.fitting.hosts import require_same_rows
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.placement import at_any_scale
from regjax.fitting.report import warn_unconverged
from regjax.fitting.results import Path
from regjax.fitting.route import uses_gram
from regjax.fitting.run import Solved, run
from regjax.fitting.scores import Score, Scorer, read_score
from regjax.fitting.setup import set_up
from regjax.selection.curve import CrossValidation
from regjax.selection.fold_fits import Fold, Outcome, Plan, fit_fold, fold_products
from regjax.selection.folds import Folds, read_folds
from regjax.selection.refits import at_once, batches, each, reweighted
from regjax.solvers.verdicts import announce

FEW_COLUMNS = 32
"""A Gram matrix this small is solved in less time than it takes to hand a fold to a thread."""
FEW_ENTRIES = 2**17
MOST_PRODUCTS = 64


@at_any_scale
def cross_validate(
    X: Any,
    y: Any,
    lams: ArrayLike | None = None,
    folds: Any = 5,
    *,
    score: str | Scorer = "deviance",
    greater_is_better: bool | None = None,
    groups: ArrayLike | None = None,
    key: Any = None,
    keep_predictions: bool = False,
    **model: Unpack[Keywords],
) -> CrossValidation:
    """Scores each strength on rows that its fit has not seen. Each fold is standardised from its own training rows.

    Args:
        folds: A count, one label per row, or a scikit-learn splitter. Counted folds are shuffled, stratified for
            classes, and the same on every run unless `key` (a JAX key or a seed) is given.
        score: "deviance" (the MSE for the squared loss), "mse", "mae", "auc", "misclassification", "concordance" (for
            Cox), or a function of (y, prediction) that takes weights as well if the rows are weighted.
        greater_is_better: Whether a function's score is to be maximised. By default it is whichever way the
            function moves from poor predictions to perfect ones.
        groups: One label per row. Rows with the same label are held out together.
        keep_predictions: Whether the result holds the out-of-fold predictions. A row that no fold holds out,
            such as one of weight zero, gets NaN.
    """
    task = read_task(X, y, model, path=True)
    lams = None if lams is None else read_strengths("lams", lams, 1)
    scorer = read_score(score, task.model.loss).directed(task.y, greater_is_better)
    folds = read_folds(folds, groups, key, X, task)
    require_same_rows(X, "folds", (folds.held, folds.trained))  # a splitter with no seed shuffles anew on each host
    return validate(task, lams, folds, scorer, keep_predictions)


def validate(task: Task, lams: Any, folds: Folds, score: Score, keep_predictions: bool = False) -> CrossValidation:
    """`cross_validate` for arguments that have been read."""
    X, loss = task.sample.X, task.model.loss
    n, p = X.shape
    task = reweighted(task, np.ones(n) if task.sample.weights is None else task.sample.weights)
    traced = is_traced(task.sample, task.model, task.solver, task.tol, task.max_steps, task.init, lams)
    plan = Plan(None if score.function else score, keep_predictions or not score.shift_invariant, traced)
    products, own = _products(task, lams, folds, plan)
    if lams is None:
        whole = None if products is None else _last(products)
        lams = default_grid(task, set_up(task.sample, task.model, uses_gram(task, lams), whole), None)
        lams = lams if is_traced(lams) else np.asarray(lams, float)

    plain = isinstance(X, Dense) and task.solver is None and task.model.elastic
    small = plain and products is not None and p <= FEW_COLUMNS
    together = not traced and not is_traced(products) and (small or batches(task, lams))
    stacked = Fold(folds.held, folds.trained, products, own)  # type: ignore[arg-type]
    path, outcome = (_together if together else _one_by_one)(plan, task, lams, stacked, score)
    announce(outcome.converged)
    if not is_traced(outcome):
        _check(folds, score, lams, *jax.device_get((outcome.scores, outcome.converged)))
    kept = _out_of_fold(loss.mean(outcome.rows[1]), folds.held, n) if keep_predictions and outcome.rows else None
    assert outcome.scores is not None
    return CrossValidation(
        path, outcome.scores, outcome.weight, outcome.converged, kept, score.name, score.greater_is_better
    )


def _products(task: Task, lams: Any, folds: Folds, plan: Plan) -> tuple[Array | None, Array | None]:
    """The training rows' cross products if one pass can serve every fold, and the held-out rows' if they score it."""
    (n, p), count, streamed = task.sample.X.shape, len(folds.held), isinstance(task.sample.X, Streamed)
    fits = count <= MOST_PRODUCTS and 16 * count * p**2 <= spare_bytes() * (4 if streamed else 1)
    if not (uses_gram(task, lams) and task.y.ndim == 1 and folds.trained is None and fits):
        return None, None
    training, own = fold_products(task.sample, folds.held)
    squares = plan.score is not None and plan.score.name in ("deviance", "mse") and not (plan.keeps_rows or plan.traced)
    quicker = streamed or (n > 2 * count * p and n * p > FEW_ENTRIES)
    return training, own if squares and quicker else None


def _one_by_one(plan: Plan, task: Task, lams: Any, stacked: Fold, score: Score) -> tuple[Path, Outcome]:
    """The path on all the rows and the folds' outcomes, each from calls of its own."""
    count = len(stacked.held)
    columns: list[Any] = [[None] * (count + 1) if values is None else list(values) for values in stacked]

    def whole() -> Path | Solved:
        solved = run(task, lams, columns[2][count], packs=True)
        # A sparse X's coefficients can outweigh it, so they are not spread out while the folds need the room.
        return solved if task.sample.X.sparse else path_of(task, solved)

    def hold_out(fold: Fold) -> Outcome:
        outcome = fit_fold(plan, task, lams, fold)
        return outcome if plan.score else outcome._replace(scores=score.of(task.model.loss, *outcome.rows))  # type: ignore[misc]

    items = [Fold(*(column[k] for column in columns)) for k in range(count)]
    path, *outcomes = each("cross-validating", hold_out, items, task, lams, first=whole)
    return path_of(task, path) if isinstance(path, Solved) else path, _stack(outcomes)


def _together(plan: Plan, task: Task, lams: Any, stacked: Fold, score: Score) -> tuple[Path, Outcome]:
    """The same from one call. Where nothing on its route needs a decision, all the rows are one more fold in it."""
    count, n = len(stacked.held), len(task.y)
    if stacked.products is not None and task.model.free == 1 and task.init is None and task.model.elastic:
        stacked = stacked._replace(held=np.pad(stacked.held, ((0, 1), (0, 0)), constant_values=n))  # type: ignore[arg-type]
        outcome, solved = _apart(at_once(fit_fold, plan._replace(keeps_path=True), task, lams, stacked))
        order = np.asarray(solved.order) if (lams[1:] > lams[:-1]).any() else None
        solved = solved._replace(lams=-np.sort(-lams), order=order)
    else:
        solved = run(task, lams, None if stacked.products is None else _last(stacked.products))
        outcome = at_once(fit_fold, plan, task, lams, jax.tree.map(lambda values: values[:count], stacked))
    if plan.score is None:
        scores = [score.of(task.model.loss, *rows) for rows in zip(*jax.device_get(outcome.rows), strict=True)]
        outcome = outcome._replace(scores=_stack(scores))
    return path_of(task, solved), outcome


@jax.jit
def _last(values: Array) -> Array:
    return values[-1]


@jax.jit
def _apart(outcome: Outcome) -> tuple[Any, Any]:
    """The outcomes of all but the last fold, and the last one's path."""
    folds = jax.tree.map(lambda values: values[:-1], outcome._replace(solved=None))
    return folds, jax.tree.map(_last, outcome.solved)


@jax.jit
def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@functools.partial(jax.jit, static_argnames="n")
def _out_of_fold(predictions: Float[Array, "K L m ..."], held: Int[Array, "K m"], n: int) -> Float[Array, "L n ..."]:
    """Each row's mean prediction over the folds that held it out, or NaN if none did."""
    predictions = jnp.moveaxis(predictions, 1, -1)
    sums = jnp.zeros((n, *predictions.shape[2:])).at[held].add(predictions, mode="drop")
    return jnp.moveaxis((sums.T / jnp.zeros(n).at[held].add(1, mode="drop")).T, -1, 0)


def _check(folds: Folds, score: Score, lams: Any, scores: np.ndarray, converged: np.ndarray) -> None:
    for label, row, flags in zip(folds.labels, scores, converged, strict=True):
        if np.isnan(row).all() and flags.any():
            needs = {"auc": "both classes", "concordance": "an event that another row outlives"}.get(score.name)
            cause = f" It needs {needs} among the held-out rows, so use fewer folds." if needs else ""
            raise ValueError(f"score {score.name!r} is not defined on fold {label!r}.{cause}")
    failed = [repr(label) for label, flags in zip(folds.labels, converged, strict=True) if not flags.all()]
    warn_unconverged(lams, converged.all(axis=0), where=f" in fold{'s' * (len(failed) > 1)} {', '.join(failed[:10])}")
