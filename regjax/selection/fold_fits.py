"""One fold: its path on the training rows, and how that does on the held-out rows."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.design.sharded import Sharded
from regjax.design.streamed import Streamed
from regjax.fitting.model import Model, Task
from regjax.fitting.report import differentiable
from regjax.fitting.route import has_zero
from regjax.fitting.run import Solved, certified, run
from regjax.fitting.sample import Sample
from regjax.fitting.scores import Score, added_deviance
from regjax.objective.units import Units
from regjax.precision import compiled, epsilon
from regjax.selection.refits import held_out, reweighted, training_weights

SCORE_ROUNDING = 1e-10
"""The relative error allowed in a score that comes from cross products. Past it, the rows are read."""


class Fold(NamedTuple):
    held: Int[Array, "m"]
    trained: Float[Array, "n"] | None
    products: Float[Array, "2+p 2+p"] | None
    """The training rows' cross products, if they are at hand."""
    held_products: Float[Array, "2+p 2+p"] | None
    """The held-out rows', if the score is to come from them."""


class Plan(NamedTuple):
    """What is wanted of each fold."""

    score: Score | None
    """None for a user's function, which is applied outside compiled code."""
    keeps_rows: bool
    traced: bool
    keeps_path: bool = False


class Outcome(NamedTuple):
    scores: Float[Array, "L"] | None
    weight: Float[Array, ""]
    converged: Bool[Array, "L"]
    rows: tuple[Float[Array, "m ..."], Float[Array, "L m ..."], Float[Array, "m"]] | None
    """The held-out target, predictors and weights, if the plan keeps them."""
    solved: Solved | None = None


def fit_fold(plan: Plan, task: Task, lams: Any, fold: Fold) -> Outcome:
    training = reweighted(task, training_weights(task.sample.row_weights, fold.held, fold.trained))
    solved = run(training, lams, fold.products)
    outcome = _outcome(plan, task.sample, training.sample.weights, task.y, task.model, solved, fold)
    if task.model.loss.can_separate and (has_zero(lams) or task.model.free > 1):
        outcome = outcome._replace(converged=certified(training, solved)[0].converged)
    return outcome._replace(solved=solved) if plan.keeps_path else outcome


def fold_products(sample: Sample, held: Int[np.ndarray, "K m"]) -> tuple[Array, Array]:
    """From one pass over X: each fold's training rows' cross products and its own, then those of all rows and none."""
    return _fold_products(sample, sample.X.local_rows(held) if isinstance(sample.X, Sharded) else held)


@compiled
def _fold_products(sample: Sample, rows: Array) -> tuple[Array, Array]:
    X, y, weights = sample.X, sample.y, sample.row_weights
    if isinstance(X, Sharded | Streamed):
        parts = X.products_of(y, weights, rows)
    else:
        parts = lax.map(lambda some: X.cross_products(y, weights, some), rows)
    # Adding up the other folds is safer than subtracting from the total, which a held-out outlier would swamp.
    training = jnp.tensordot(1 - jnp.eye(len(parts) + 1, len(parts)), parts, 1)
    return training, jnp.pad(parts, ((0, 1), (0, 0), (0, 0)))


@functools.partial(compiled, static_argnames="plan")
def _outcome(plan: Plan, sample: Sample, trained: Array, y: Array, model: Model, solved: Solved, fold: Fold) -> Outcome:
    points, units, loss, score = solved.trail.points, solved.setup.shell.units, model.loss, plan.score
    if plan.traced:
        points = differentiable(sample, model, solved.setup, solved.lams, points)
    order = solved.as_given
    weights = sample.row_weights.at[fold.held].get(mode="fill", fill_value=0)
    total = jnp.sum(weights)

    def on_rows() -> tuple[Array, Array, Array]:
        target, eta = held_out(sample, y, loss, units, points, fold.held, not plan.keeps_rows)
        return target, eta[order], weights / total

    rows = on_rows() if plan.keeps_rows else None
    if score is None:
        scores = None
    elif score.needs_training_rows(loss):
        target, eta = held_out(sample, y, loss, units, points, jnp.arange(len(y)), True)
        held = jnp.zeros_like(trained).at[fold.held].set(weights, mode="drop")
        scores = added_deviance(loss, target, eta[order], trained, held)
    elif fold.held_products is None:
        scores = score.of(loss, *(rows or on_rows()))
    else:
        squares, precise = _mean_squares(fold.held_products, units, points[order])
        scores = lax.cond(precise | (total == 0), lambda: squares, lambda: score.of(loss, *on_rows()))
    return Outcome(scores, total, solved.trail.optimal[order], rows)


def _mean_squares(products: Array, units: Units, points: Float[Array, "L 1+p"]) -> tuple[Array, Bool[Array, ""]]:
    """Each point's mean squared residual, and whether enough digits have survived the terms that cancel in it."""
    coef = points[:, 1:] / units.scale
    terms = jnp.column_stack([points[:, 0] - coef @ units.centre, coef, -jnp.ones(len(points), points.dtype)])
    sums = jnp.sum((terms @ products) * terms, axis=1)
    rounding = epsilon() * jnp.square(jnp.abs(terms) @ jnp.sqrt(jnp.diag(products)))
    return sums / products[0, 0], jnp.all(rounding <= SCORE_ROUNDING * sums)
