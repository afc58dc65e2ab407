"""Ways to score predictions against a target."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.fitting.concordance import concordance
from regjax.losses import Cox, Loss

Rows = Float[Array, "n ..."]
Weights = Float[Array, "n"]
Scorer = Callable[..., Any]
"""A function of (y, prediction) or (y, prediction, weights), where the prediction is the mean response."""


@dataclasses.dataclass(frozen=True)
class Score:
    name: str
    of: Callable[[Loss, Rows, Float[Array, "L n ..."], Weights], Float[Array, "L"]]
    """The score of each linear predictor, under weights that sum to one. Rows of weight zero do not count."""
    greater_is_better: bool = False
    function: Scorer | None = None
    predicts_target: bool = True
    """Whether a prediction is of y itself, so that y can stand for a perfect one."""

    @property
    def shift_invariant(self) -> bool:
        """Whether, for the squared loss, the score depends on the residuals alone."""
        return self.function is None

    def needs_training_rows(self, loss: Loss) -> bool:
        """Whether a fold is scored by `added_deviance`, because the loss compares rows with each other."""
        return self.of is _NAMED["deviance"].of and not loss.by_row

    def directed(self, y: Rows, greater_is_better: bool | None) -> "Score":
        """The score with its direction settled, so that R² or a correlation is never minimised by mistake."""
        if greater_is_better is None and self.function is not None:
            if is_traced(y) or not self.predicts_target:
                cause = "y is traced" if is_traced(y) else "the predictions are relative hazards"
                raise ValueError(f"greater_is_better must be given with a score function when {cause}")
            weights = np.full(len(y), 1 / len(y))
            perfect, poor = (
                0.999 * y + 0.001 * y.mean(axis=0),
                0.5 * (y.max(axis=0) + y.min(axis=0) - y + y.mean(axis=0)),
            )
            if y.ndim == 2 and np.allclose(y.sum(axis=1), 1):  # probabilities of classes
                poor = poor / poor.sum(axis=1, keepdims=True)
            with jax.ensure_compile_time_eval():
                values = np.asarray(_apply(self.function, y, np.stack([perfect, poor]), weights))
            if np.isnan(values).any():
                raise ValueError(f"greater_is_better must be given, since the direction of {self.name} is not clear")
            greater_is_better = bool(values[0] > values[1])
        return self if greater_is_better is None else dataclasses.replace(self, greater_is_better=greater_is_better)


def _mean(rows: Rows, weights: Weights) -> Array:
    return jnp.sum(jnp.where(weights > 0, rows.T, 0) * weights)


def deviance(loss: Loss, y: Rows, eta: Rows, weights: Weights) -> Array:
    return 2 * loss.total(y, jnp.where(weights > 0, eta.T, 0).T, weights)


@jax.jit
def added_deviance(
    loss: Loss, y: Rows, etas: Float[Array, "L n"], trained: Weights, held: Weights
) -> Float[Array, "L"]:
    """The deviance of the training and the held-out rows less that of the training rows, per unit of held-out weight.

    A small fold's own risk sets would hold too few rows to say anything (Verweij and van Houwelingen, 1993).
    """

    def summed(weights: Weights) -> Array:
        return weights.sum() * jax.vmap(deviance, (None, None, 0, None))(loss, y, etas, weights / weights.sum())

    return (summed(trained + held) - summed(trained)) / held.sum()


def mse(loss: Loss, y: Rows, eta: Rows, weights: Weights) -> Array:
    return _mean((y - loss.mean(eta)) ** 2, weights)


def mae(loss: Loss, y: Rows, eta: Rows, weights: Weights) -> Array:
    return _mean(jnp.abs(y - loss.mean(eta)), weights)


def misclassification(loss: Loss, y: Rows, eta: Rows, weights: Weights) -> Array:
    if eta.ndim == 2:
        return _mean(1 - jnp.take_along_axis(y, eta.argmax(axis=1, keepdims=True), axis=1), weights)
    return _mean(jnp.where(eta > 0, 1 - y, y), weights)


def auc(loss: Loss, y: Rows, eta: Rows, weights: Weights) -> Array:
    """The chance that a positive row is ranked above a negative one, with a tie counted as half."""
    eta, positive, negative = jax.lax.sort((eta, weights * y, weights * (1 - y)), num_keys=1)
    through = jnp.cumsum(negative)
    differs = eta[1:] != eta[:-1]
    first, last = jnp.pad(differs, (1, 0), constant_values=True), jnp.pad(differs, (0, 1), constant_values=True)
    below = jax.lax.cummax(jnp.where(first, through - negative, 0))
    up_to = jax.lax.cummin(jnp.where(last, through, jnp.inf), reverse=True)
    return jnp.sum(positive * (below + up_to) / 2) / (jnp.sum(positive) * through[-1])


_NAMED = {
    score.__name__: Score(score.__name__, jax.jit(jax.vmap(score, (None, None, 0, None))), score in (auc, concordance))
    for score in (deviance, mse, mae, misclassification, auc, concordance)
}


def read_score(score: str | Scorer, loss: Loss) -> Score:
    if callable(score):
        name = getattr(score, "__name__", "score").replace("<lambda>", "score")
        return Score(
            name,
            lambda loss, y, etas, weights: _apply(score, y, loss.mean(etas), weights),
            function=score,
            predicts_target=not isinstance(loss, Cox),
        )
    name = str(score).lower()
    if name not in _NAMED:
        raise ValueError(f"score must be a function or one of {', '.join(_NAMED)}, but is {score!r}")
    if name in ("auc", "misclassification") and not loss.classifies:
        raise ValueError(f"score {name!r} needs a loss that classifies, and {type(loss).__name__} does not")
    if name == "auc" and loss.contrasts:
        raise ValueError(f"score 'auc' needs the logistic loss. For {type(loss).__name__}, use 'misclassification'")
    if name == "concordance" and not isinstance(loss, Cox):
        raise ValueError(f"score 'concordance' needs the Cox loss, but the loss is {type(loss).__name__}")
    if name in ("mse", "mae") and isinstance(loss, Cox):
        raise ValueError(f"score {name!r} needs a prediction of y, and Cox gives none. Use 'deviance' or 'concordance'")
    return _NAMED[name]


def _apply(function: Scorer, y: Any, means: Any, weights: Any) -> Float[Array, "L"]:
    """A user's score. Outside a trace it gets NumPy arrays, so that it need not be written in JAX."""
    parameters = inspect.signature(function).parameters
    required = [
        p for p in parameters.values() if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    keyword = next((name for name in ("weights", "sample_weight") if name in parameters), None)

    def one(y: Rows, mean: Rows, weights: Weights) -> Any:
        if keyword is not None:
            return function(y, mean, **{keyword: weights})
        if len(required) == 3:
            return function(y, mean, weights)
        if not is_traced(weights) and np.ptp(weights) > 0:
            raise ValueError("score must take weights as a third argument, because the rows are weighted")
        return function(y, mean)

    if is_traced(y, means, weights):
        return jax.vmap(one, (None, 0, None))(y, means, weights)
    kept = np.asarray(weights) > 0
    y, means, weights = np.asarray(y)[kept], np.asarray(means)[:, kept], np.asarray(weights)[kept]
    scores = np.array([one(y, mean, weights) for mean in means], float)
    if scores.ndim != 1:
        raise ValueError(f"score must return one number, but returned shape {scores.shape[1:]}")
    return jnp.asarray(scores)
