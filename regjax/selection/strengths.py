"""A held-out score as a differentiable function of many strengths."""

import dataclasses
import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from regjax.arguments import is_traced
from regjax.devices import SPARE_BYTES
from regjax.fitting.factorising import diagonalises, spectrum_of
from regjax.fitting.model import Model, Task
from regjax.fitting.report import differentiable
from regjax.fitting.route import uses_gram
from regjax.fitting.sample import Sample
from regjax.fitting.scores import Score
from regjax.fitting.setup import Setup, set_up
from regjax.fitting.stages import solve
from regjax.objective.regulariser import Kinked
from regjax.objective.risk import Point, Scalar
from regjax.penalties.factors import Factored, by_column
from regjax.precision import compiled
from regjax.selection.folds import Folds
from regjax.selection.nesting import held_scores, row_weights, training_task


class Strengths(NamedTuple):
    """Column j has the strength lam·multipliers[j], times its own factor."""

    lam: Scalar
    multipliers: Float[Array, "p"]


@dataclasses.dataclass
class Trial:
    """One fold, set up once and fitted again and again, each time from its last solution."""

    task: Task
    held: Int[np.ndarray, "m"]
    weights: Float[np.ndarray, "m"]
    setup: Setup | None
    x: Point | None = None
    converged: bool = True

    @classmethod
    def of(cls, task: Task, folds: Folds, k: int) -> "Trial":
        training, p = training_task(task, folds, k), task.schema.columns.count
        roomy = not uses_gram(task, None) or 8 * p**2 * 6 * len(folds.held) <= SPARE_BYTES
        setup = set_up(training.sample, task.model, uses_gram(task, None)) if roomy else None
        return cls(training, folds.held[k], np.append(row_weights(task), 0)[folds.held[k]], setup)

    def evaluate(self, strengths: Strengths, score: Score, gradient: bool = True) -> tuple[float, Strengths | None]:
        """The held-out score, and its derivatives in the strengths."""
        task = self.task
        lams: Any = np.array([strengths.lam], float)
        setup = self.setup or set_up(task.sample, task.model, uses_gram(task, None))
        box = _multiplied(setup.shell.regulariser, strengths.multipliers)
        scaled = setup.under(box)
        spectrum = spectrum_of(task.sample, task.model, scaled, False) if diagonalises(task, lams) else None
        start: Any = np.asarray(setup.shell.start) if self.x is None else self.x  # one type, so one compilation
        trail = solve(task, scaled, lams, spectrum, start)
        self.x, self.converged = np.asarray(trail.points)[0], self.converged and bool(np.all(trail.optimal))
        rows = (task.y, self.held, self.weights)
        try:
            value, slope = _score(
                strengths, task.sample, task.model, setup, self.x, *rows, score=score, gradient=gradient
            )
        except jax.errors.JAXTypeError as error:
            raise ValueError(
                f"score {score.name!r} must be written with jax.numpy, so that it has a gradient"
            ) from error
        return float(value), jax.device_get(slope)


@compiled
def _multiplied(box: Any, multipliers: Float[Array, "p"]) -> Any:
    if isinstance(box, Kinked):
        by = by_column(jnp.pad(multipliers, (1, 0)), box.l1)
        return dataclasses.replace(box, l1=box.l1 * by, l2=box.l2 * by)
    return (
        dataclasses.replace(box, penalty=with_factors(box.penalty, multipliers))
        if isinstance(box.penalty, Factored)
        else box
    )


def with_factors(penalty: Any, multipliers: Any) -> Any:
    """The penalty with each column's factor multiplied."""
    xp, factors = jnp if is_traced(multipliers) else np, 1.0 if penalty.factors is None else penalty.factors
    # ∞·multiplier would put NaN into the derivative.
    product = xp.where(xp.isinf(factors), np.inf, xp.where(xp.isinf(factors), 1, factors) * multipliers)
    return eqx.tree_at(lambda old: old.factors, penalty, product, is_leaf=lambda node: node is None)


@functools.partial(compiled, static_argnames=("score", "gradient"))
def _score(
    strengths: Strengths,
    sample: Sample,
    model: Model,
    setup: Setup,
    x: Point,
    y: Array,
    held: Int[Array, "m"],
    weights: Float[Array, "m"],
    *,
    score: Score,
    gradient: bool,
) -> tuple[Scalar, Strengths | None]:
    def value(strengths: Strengths) -> Scalar:
        scaled = setup.under(_multiplied(setup.shell.regulariser, strengths.multipliers))
        points = differentiable(sample, model, scaled, strengths.lam[None], x[None])
        return held_scores(score, sample, y, model.loss, setup.shell.units, points, held, weights)[0]

    return jax.value_and_grad(value)(strengths) if gradient else (value(strengths), None)
