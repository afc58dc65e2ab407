"""Folds within a fold, and cross-validation of a procedure that does more than fit a path."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from regjax.fitting.model import Task
from regjax.fitting.sample import Sample
from regjax.fitting.scores import Score, added_deviance
from regjax.losses import Loss
from regjax.objective.units import Units
from regjax.selection.folds import Folds, counted_rows
from regjax.selection.refits import each, held_out, reweighted, training_weights

Procedure = Callable[[Task, Folds | None], tuple[Units, Float[Array, "L 1+p ..."], Bool[Array, "L"]]]
"""From training rows, and the folds among them: models in working units, and whether each converged."""


def row_weights(task: Task) -> Float[np.ndarray, "n"]:
    return np.ones(len(task.y)) if task.sample.weights is None else np.asarray(task.sample.weights)


def training_task(task: Task, folds: Folds, k: int) -> Task:
    """The task on the rows that fold k trains on."""
    trained = None if folds.trained is None else folds.trained[k]
    return reweighted(task, training_weights(row_weights(task), folds.held[k], trained))


def inner_folds(training: Task, folds: Folds, k: int) -> Folds | None:
    """The other folds, cut down to fold k's training rows, or None if fewer than two of them can be fitted."""
    n, loss = len(training.y), training.model.loss
    held = np.where(np.isin(folds.held, counted_rows(training)), folds.held, n)
    usable = []
    for j in np.flatnonzero((held < n).any(axis=1) & (np.arange(len(held)) != k)).tolist():
        rows = counted_rows(training_task(training, folds, j))
        try:
            if len(rows):
                loss.check_fittable(training.y[rows])
                usable.append(j)
        except ValueError:
            return None
    trained = None if folds.trained is None else folds.trained[usable]
    return Folds([folds.labels[j] for j in usable], held[usable], trained) if len(usable) > 1 else None


def held_scores(
    score: Score, training: Sample, y: Any, loss: Loss, units: Units, points: Any, held: Int[Any, "m"], weights: Any
) -> Float[Array, "L"]:
    """Each point's score on the `held` rows, whose `weights` are on the scale of the training sample's."""
    if not score.needs_training_rows(loss):
        y, eta = held_out(training, y, loss, units, points, held, score.shift_invariant)
        return score.of(loss, y, eta, weights / weights.sum())
    y, eta = held_out(training, y, loss, units, points, np.arange(len(y)), True)
    return added_deviance(loss, y, eta, training.row_weights, jnp.zeros(len(y)).at[held].set(weights, mode="drop"))


def validate_procedure(
    task: Task, folds: Folds, score: Score, procedure: Procedure
) -> tuple[Float[np.ndarray, "K L"], Float[np.ndarray, "K"], Bool[np.ndarray, "K L"]]:
    """Each fold's scores, total weight and convergence. The procedure meets held-out rows only with weight zero."""
    weights = np.append(row_weights(task), 0)

    def hold_out(k: int) -> tuple[Any, ...]:
        training = training_task(task, folds, k)
        units, points, converged = procedure(training, inner_folds(training, folds, k))
        held = folds.held[k]
        scores = held_scores(score, training.sample, task.y, task.model.loss, units, points, held, weights[held])
        return scores, weights[held].sum(), converged

    scores, totals, converged = map(
        np.array, zip(*each("cross-validating", hold_out, range(len(folds.held)), task), strict=True)
    )
    for label, row in zip(folds.labels, scores, strict=True):
        if np.isnan(row).all():
            raise ValueError(f"score {score.name!r} is not defined on fold {label!r}. Use fewer folds")
    return scores, totals, converged
