"""K-fold cross-validation, with everything learnt from the data learnt again in each fold."""

import functools
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from regjax.arguments import is_traced
from regjax.design.products import cross_products
from regjax.fitting.functions import path_of
from regjax.fitting.grid import default_grid
from regjax.fitting.model import Keywords, Model, Task, read_strengths, read_task
from regjax.fitting.report import differentiable, warn_unconverged
from regjax.fitting.route import has_zero, uses_gram
from regjax.fitting.run import Solved, certified, run
from regjax.fitting.sample import Sample
from regjax.fitting.scores import Score, Scorer, read_score
from regjax.fitting.setup import set_up
from regjax.precision import compiled
from regjax.selection.curve import CrossValidation
from regjax.selection.folds import Folds, read_folds
from regjax.selection.refits import SPARE_BYTES, each, held_out, reweighted, training_weights
from regjax.solvers.verdicts import announce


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
        score: "deviance" (the MSE for the squared loss), "mse", "mae", "auc", "misclassification", or a function of
            (y, prediction) that takes weights as well if the rows are weighted.
        greater_is_better: Whether a function's score is to be maximised. By default it is whichever way the
            function moves from poor predictions to perfect ones.
        groups: One label per row. Rows with the same label are held out together.
        keep_predictions: Whether the result holds the out-of-fold predictions. A row that no fold holds out,
            such as one of weight zero, gets NaN.
    """
    task = read_task(X, y, model, path=True)
    lams = None if lams is None else read_strengths("lams", lams, 1)
    scorer = read_score(score, task.model.loss).directed(task.y, greater_is_better)
    return validate(task, lams, read_folds(folds, groups, key, X, task), scorer, keep_predictions)


def validate(task: Task, lams: Any, folds: Folds, score: Score, keep_predictions: bool = False) -> CrossValidation:
    """`cross_validate` for arguments that have been read."""
    n, p = task.sample.X.shape
    count, loss, shifted = len(folds.held), task.model.loss, score.shift_invariant and not keep_predictions
    task = reweighted(task, np.ones(n) if task.sample.weights is None else task.sample.weights)
    products: list[Any] = [None] * (count + 1)
    if uses_gram(task, lams) and folds.trained is None and count * p**2 <= SPARE_BYTES // 16 and count <= 32:
        products = _training_products(task.sample, folds.held)
    if lams is None:
        lams = default_grid(task, set_up(task.sample, task.model, uses_gram(task, lams), products[-1]), None)
        lams = lams if is_traced(lams) else np.asarray(lams, float)

    def hold_out(item: tuple[Array, Array | None, Array | None]) -> tuple[Any, ...]:
        held, trained, products = item
        fold = reweighted(task, training_weights(task.sample.row_weights, held, trained))
        solved = run(fold, lams, products)
        y, eta, weights, total, converged = _predict(
            task.sample, task.y, task.model, solved, held, shifted, is_traced(solved)
        )
        if loss.can_separate and (has_zero(lams) or task.model.free > 1):
            converged = certified(fold, solved)[0].converged
        return score.of(loss, y, eta, weights), total, converged, loss.mean(eta) if keep_predictions else None

    items = [(folds.held[k], None if folds.trained is None else folds.trained[k], products[k]) for k in range(count)]
    scores, totals, converged, predictions = zip(*each("cross-validating", hold_out, items, task, lams), strict=True)
    path = path_of(task, run(task, lams, products[-1]))
    scores, totals, converged = _stack((scores, totals, converged))
    announce(converged)
    if not is_traced(scores, converged):
        _check(folds, score, lams, np.asarray(scores), np.asarray(converged))
    kept = _out_of_fold(jnp.stack(predictions), folds.held, n) if keep_predictions else None
    return CrossValidation(path, scores, totals, converged, kept, score.name, score.greater_is_better)


@compiled
def _training_products(sample: Sample, held: Int[Array, "K m"]) -> list[Float[Array, "2+p 2+p"]]:
    """The cross products of each fold's training rows, then of all rows, from one pass over X.

    Adding up the other folds is safer than subtracting from the total, which a held-out outlier would swamp.
    """
    parts = jax.lax.map(lambda rows: cross_products(sample.X, sample.y, sample.row_weights, rows), held)
    return list(jnp.tensordot(1 - jnp.eye(len(held) + 1, len(held)), parts, 1))


@functools.partial(compiled, static_argnames=("shifted", "traced"))
def _predict(
    sample: Sample, y: Array, model: Model, solved: Solved, held: Int[Array, "m"], shifted: bool, traced: bool
) -> tuple[Array, ...]:
    """A fold's held-out target, predictors and weights, its total weight, and whether its fits converged."""
    points = solved.trail.points
    if traced:
        points = differentiable(sample, model, solved.setup, solved.lams, points)
    y, eta = held_out(sample, y, model.loss, solved.setup.shell.units, points, held, shifted)
    weights = sample.row_weights.at[held].get(mode="fill", fill_value=0)
    order = slice(None) if solved.order is None else solved.order
    return y, eta[order], weights / jnp.sum(weights), jnp.sum(weights), solved.trail.optimal[order]


@jax.jit
def _stack(groups: tuple[tuple[Array, ...], ...]) -> tuple[Array, ...]:
    return tuple(jnp.stack(group) for group in groups)


@functools.partial(jax.jit, static_argnames="n")
def _out_of_fold(predictions: Float[Array, "K L m ..."], held: Int[Array, "K m"], n: int) -> Float[Array, "L n ..."]:
    """Each row's mean prediction over the folds that held it out, or NaN if none did."""
    predictions = jnp.moveaxis(predictions, 1, -1)
    sums = jnp.zeros((n, *predictions.shape[2:])).at[held].add(predictions, mode="drop")
    return jnp.moveaxis((sums.T / jnp.zeros(n).at[held].add(1, mode="drop")).T, -1, 0)


def _check(folds: Folds, score: Score, lams: Any, scores: np.ndarray, converged: np.ndarray) -> None:
    for label, row, flags in zip(folds.labels, scores, converged, strict=True):
        if np.isnan(row).all() and flags.any():
            cause = " It needs both classes among the held-out rows, so use fewer folds." if score.name == "auc" else ""
            raise ValueError(f"score {score.name!r} is not defined on fold {label!r}.{cause}")
    failed = [repr(label) for label, flags in zip(folds.labels, converged, strict=True) if not flags.all()]
    warn_unconverged(lams, converged.all(axis=0), where=f" in fold{'s' * (len(failed) > 1)} {', '.join(failed[:10])}")
