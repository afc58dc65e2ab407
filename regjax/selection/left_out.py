"""Leave-one-out cross-validation from a single path."""

import functools
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from regjax.fitting.eager import require_concrete
from regjax.fitting.functions import path_of
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.run import run
from regjax.fitting.scores import Score, Scorer, read_score
from regjax.losses import Loss
from regjax.selection.curve import CrossValidation
from regjax.selection.folds import counted_rows, generator, shuffled
from regjax.selection.row_deletion import left_out_predictors

JACKKNIFE_GROUPS = 10


def leave_one_out(
    X: Any,
    y: Any,
    lams: ArrayLike | None = None,
    *,
    score: str | Scorer = "deviance",
    greater_is_better: bool | None = None,
    keep_predictions: bool = False,
    **model: Unpack[Keywords],
) -> CrossValidation:
    """`cross_validate` with one fold per row, from one path, and with the columns' scaling held fixed.

    It is exact for ridge with the squared loss and no bounds. Other models take one Newton step from the full fit
    towards each refit (Rad and Maleki, 2020). A strength whose fit interpolates the rows gets the worst score.

    "auc" and a score function need many rows, so they are taken over all the left-out predictions at once, and `scores`
    then holds the jackknife values of ten groups of rows, which give `se`.

    >>> import regjax as rj
    >>> X, y = [[0], [1], [2]], [0, 1, 4]
    >>> rj.leave_one_out(X, y, [0.0], penalty=rj.penalties.Ridge()).scores.round(6).tolist()
    [[4.0], [1.0], [4.0]]
    """
    task = read_task(X, y, model)
    lams, loss = None if lams is None else read_strengths("lams", lams, 1), task.model.loss
    require_concrete("leave_one_out", task, lams)
    if not loss.by_row or loss.outputs(task.y):
        raise ValueError(f"loss must be a sum over rows of one output each, and {type(loss).__name__} is not")
    if len(rows := counted_rows(task)) < 2:
        raise ValueError("X has one row that counts, and leaving it out leaves nothing to fit")
    scorer = read_score(score, loss).directed(task.y, greater_is_better)
    solved = run(task, lams)
    path, eta = path_of(task, solved), left_out_predictors(task, solved)
    eta = eta if solved.order is None else eta[solved.order]
    weights = np.ones(len(task.y)) if task.sample.weights is None else task.sample.weights

    pooled = scorer.function is not None or scorer.name == "auc"
    # The squared loss's target was shifted.
    whole = eta + (task.y - task.sample.y) if pooled or keep_predictions else eta
    if pooled:
        scores, weights = _jackknife(task, scorer, np.asarray(whole), weights)
    else:
        scores, weights = _by_row(scorer, loss, task.sample.y, eta, rows), weights[rows]
    converged = np.broadcast_to(np.asarray(path.converged), scores.shape)
    scores, weights, flags = jax.device_put((scores, weights, converged))
    kept = loss.mean(whole) if keep_predictions else None
    return CrossValidation(path, scores, weights, flags, kept, scorer.name, scorer.greater_is_better)


@functools.partial(jax.jit, static_argnames="score")
def _by_row(score: Score, loss: Loss, y: Array, eta: Float[Array, "L n"], rows: Array) -> Float[Array, "m L"]:
    eta = eta.T[rows]
    scores = jax.vmap(lambda y, eta: score.of(loss, y[None], eta[:, None], jnp.ones(1)))(y[rows], eta)
    return jnp.where(jnp.isnan(eta), -jnp.inf if score.greater_is_better else jnp.inf, scores)


def _jackknife(task: Task, score: Score, eta: Float[np.ndarray, "L n"], weights: Any) -> tuple[Any, Any]:
    """Scores for groups of rows, whose mean is the score of all the rows and whose spread is the jackknife's."""
    rows = shuffled(task, counted_rows(task), generator(None))
    groups = [rows[k::JACKKNIFE_GROUPS] for k in range(min(JACKKNIFE_GROUPS, len(rows)))]
    defined = ~np.isnan(eta[:, rows]).any(axis=1)
    y, etas = jax.device_put((task.y, np.where(np.isnan(eta), 0, eta)))

    def without(group: np.ndarray) -> np.ndarray:
        rest = weights.copy()
        rest[group] = 0
        return np.asarray(score.of(task.model.loss, y, etas, rest / rest.sum()))

    whole, parts = without(rows[:0]), np.array([without(group) for group in groups])
    if np.isnan(parts).all(axis=1).any():
        cause = " It needs at least two rows of each class." if score.name == "auc" else ""
        raise ValueError(f"score {score.name!r} is not defined once a tenth of the rows is set aside.{cause}")
    totals = np.array([weights[group].sum() for group in groups])
    influence = (totals.sum() / totals[:, None] - 1) * (whole - parts)
    scores = whole + influence - np.average(influence, axis=0, weights=totals)
    return np.where(defined, scores, -np.inf if score.greater_is_better else np.inf), totals
