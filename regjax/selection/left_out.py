"""Leave-one-out cross-validation from a single path, with refits where that is not enough."""

import functools
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from regjax.fitting.eager import require_concrete
from regjax.fitting.functions import path_of
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.report import warn_unconverged
from regjax.fitting.run import run
from regjax.fitting.scores import Score, Scorer, read_score
from regjax.losses import Loss
from regjax.selection.curve import CrossValidation
from regjax.selection.folds import counted_rows, generator, shuffled
from regjax.selection.nesting import held_scores, row_weights
from regjax.selection.refits import each, held_out, reweighted, training_weights
from regjax.selection.row_deletion import has_formula, left_out_predictors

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
    towards each refit (Rad and Maleki, 2020). A lasso that interpolates the rows gets the worst score.
    Where no such step holds, each row gets a path of its own, as in `cross_validate`: under the losses Cox, Huber and
    Custom, and the penalties MCP and SCAD.

    "auc", "concordance" and a score function need many rows, so they are taken over all the left-out predictions at
    once, and `scores` then holds the jackknife values of ten groups of rows, which give `se`.

    >>> import regjax as rj
    >>> X, y = [[0], [1], [2]], [0, 1, 4]
    >>> rj.leave_one_out(X, y, [0.0], penalty=rj.penalties.Ridge()).scores.round(6).tolist()
    [[4.0], [1.0], [4.0]]
    """
    task = read_task(X, y, model)
    lams, loss = None if lams is None else read_strengths("lams", lams, 1), task.model.loss
    require_concrete("leave_one_out", task, lams)
    if len(rows := counted_rows(task)) < 2:
        raise ValueError("X has one row that counts, and leaving it out leaves nothing to fit")
    scorer = read_score(score, loss).directed(task.y, greater_is_better)
    _require_company(task, rows)
    solved, weights = run(task, lams), row_weights(task)
    path, order = path_of(task, solved), solved.as_given
    converged = np.tile(np.asarray(path.converged), (len(weights), 1))
    if has_formula(task.model):
        stepped, doubtful = left_out_predictors(task, solved)
        eta, again = np.array(stepped), rows[doubtful[rows]]
    else:
        outputs = loss.outputs(task.y)
        eta, again = np.full((len(solved.lams), len(weights), *outputs), np.nan), rows
    eta, added = eta[order], None
    if len(again):
        refitted, added, converged[again] = _refits(task, np.asarray(path.lams, float), again, scorer)
        eta[:, again] = refitted.swapaxes(0, 1)
        warn_unconverged(path.lams, converged[again].all(axis=0), where=" without some rows")

    pooled = scorer.function is not None or scorer.name in ("auc", "concordance")
    # The squared loss's target was shifted.
    whole = eta + (task.y - task.sample.y) if loss.quadratic and (pooled or keep_predictions) else eta
    if pooled:
        scores, weights = _jackknife(task, scorer, np.asarray(whole), weights)
        converged = np.broadcast_to(converged.all(axis=0), scores.shape)
    else:
        scores = added if scorer.needs_training_rows(loss) else _by_row(scorer, loss, task.sample.y, eta, rows)
        weights, converged = weights[rows], converged[rows]
    scores, weights, flags = jax.device_put((scores, weights, converged))
    kept = loss.mean(jnp.asarray(whole)) if keep_predictions else None
    return CrossValidation(path, scores, weights, flags, kept, scorer.name, scorer.greater_is_better)


def _require_company(task: Task, rows: Int[np.ndarray, "m"]) -> None:
    """Refuses a row without which the rest cannot be fitted, such as the only one of its class."""
    loss, y = task.model.loss, np.asarray(task.y)[rows]
    if (strata := loss.strata(y)) is None:
        return
    _, first, counts = np.unique(strata, return_index=True, return_counts=True)
    for place in first[counts == 1]:
        try:
            loss.check_fittable(np.delete(y, place, axis=0))
        except ValueError as error:
            raise ValueError(f"leaving out row {rows[place]} leaves rows that cannot be fitted: {error}") from None


def _refits(task: Task, lams: Any, rows: Int[np.ndarray, "m"], score: Score) -> tuple[np.ndarray, ...]:
    """For each row, from a path without it: its predictor, its score if that needs the others, and convergence."""
    loss, weights = task.model.loss, row_weights(task)

    def without(held: Int[np.ndarray, "1"]) -> tuple[Any, ...]:
        training = reweighted(task, training_weights(weights, held, None))
        solved = run(training, lams)
        order = solved.as_given
        fits = training.sample, task.y, loss, solved.setup.shell.units, np.asarray(solved.trail.points)[order], held
        added = held_scores(score, *fits, weights[held]) if score.needs_training_rows(loss) else np.nan
        return np.asarray(held_out(*fits, True)[1])[:, 0], added, np.asarray(solved.trail.optimal)[order]

    return tuple(map(np.array, zip(*each("leaving rows out", without, list(rows[:, None]), task), strict=True)))


@functools.partial(jax.jit, static_argnames="score")
def _by_row(score: Score, loss: Loss, y: Array, eta: Float[Array, "L n ..."], rows: Array) -> Float[Array, "m L"]:
    eta = eta.swapaxes(0, 1)[rows]
    scores = jax.vmap(lambda y, eta: score.of(loss, y[None], eta[:, None], jnp.ones(1)))(y[rows], eta)
    undefined = jnp.isnan(eta).reshape(*scores.shape, -1).any(axis=2)
    return jnp.where(undefined, -jnp.inf if score.greater_is_better else jnp.inf, scores)


def _jackknife(task: Task, score: Score, eta: Float[np.ndarray, "L n ..."], weights: Any) -> tuple[Any, Any]:
    """Scores for groups of rows, whose mean is the score of all the rows and whose spread is the jackknife's."""
    rows = shuffled(task, counted_rows(task), generator(None))
    groups = [rows[k::JACKKNIFE_GROUPS] for k in range(min(JACKKNIFE_GROUPS, len(rows)))]
    defined = ~np.isnan(eta[:, rows]).reshape(len(eta), -1).any(axis=1)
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
