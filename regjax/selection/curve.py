"""The held-out score along a grid, and the strengths that it chooses."""

import functools
from typing import TYPE_CHECKING, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from regjax.arguments import is_traced
from regjax.fitting.results import Fit, Path
from regjax.fitting.summary import curve_frame

if TYPE_CHECKING:
    import pandas as pd


class CrossValidation(eqx.Module):
    """Held-out scores for each fold and strength, beside the path on all the rows."""

    path: Path
    scores: Float[Array, "K L"]
    fold_weights: Float[Array, "K"]
    converged: Bool[Array, "K L"]
    """Whether each fold's fits converged. `path.converged` says the same of the fits on all the rows."""
    predictions: Float[Array, "L n ..."] | None
    """Each row's mean response from the fold that held it out, if `keep_predictions` was set."""
    score_name: str = eqx.field(static=True)
    greater_is_better: bool = eqx.field(static=True, default=False)

    @property
    def lams(self) -> Float[Array, "L"]:
        return self.path.lams

    @property
    def mean(self) -> Float[Array, "L"]:
        """The mean of the folds' scores, each weighted by its fold's total weight."""
        return self._summary()[0]

    @property
    def se(self) -> Float[Array, "L"]:
        """The standard error of `mean`: the root of the weighted variance of the folds' scores, over K − 1."""
        return self._summary()[1]

    @property
    def lam_min(self) -> Float[Array, ""]:
        """The strength with the best mean score."""
        return self._summary()[3]["min"]

    @property
    def lam_1se(self) -> Float[Array, ""]:
        """The largest strength whose mean score is within one standard error of the best."""
        return self._summary()[3]["1se"]

    def index(self, rule: Literal["1se", "min"] = "1se") -> Int[Array, ""]:
        """Where in the grid the rule's strength is."""
        if rule not in ("1se", "min"):
            raise ValueError(f'rule must be "1se" or "min", but is {rule!r}')
        return self._summary()[2][rule]

    def best(self, rule: Literal["1se", "min"] = "1se") -> Fit:
        """The model on all the rows at `lam_1se` or `lam_min`."""
        return self.path[self.index(rule)]

    def to_frame(self) -> "pd.DataFrame":
        """A row per strength: the mean score, its standard error, the model's size, and which rule chooses it."""
        return curve_frame(self)

    def _summary(self) -> tuple[Array, Array, dict[str, Array], dict[str, Array]]:
        return _summarise(self.scores, self.fold_weights, self.lams, -1.0 if self.greater_is_better else 1.0)

    def __repr__(self) -> str:
        if is_traced(self) or np.ndim(self.scores) != 2:
            return f"CrossValidation({self.score_name}, scores of shape {np.shape(self.scores)})"
        mean, se, index, lam = jax.device_get(self._summary())
        kept = np.asarray(self.path.nonzero)
        lines = (
            f"\n  lam_{rule}={lam[rule]:.4g}: {self.score_name} {mean[i]:.5g} ± {se[i]:.2g}, {kept[i]} columns kept"
            for rule, i in (("min", index["min"]), ("1se", index["1se"]))
        )
        shape = f"{self.scores.shape[0]} folds, {self.scores.shape[1]} strengths"
        return f"CrossValidation({shape}; best() takes lam_1se, by the one-standard-error rule{''.join(lines)})"


@functools.partial(jnp.vectorize, signature="(k,l),(k),(l),()->(l),(l),(),()")
def _statistics(scores: Array, weights: Array, lams: Array, sign: Array) -> tuple[Array, Array, Array, Array]:
    weights = (weights / jnp.sum(weights))[:, None]
    mean = jnp.sum(weights * scores, axis=0)
    se = jnp.sqrt(jnp.sum(weights * (scores - mean) ** 2, axis=0) / (len(scores) - 1))
    cost = jnp.where(jnp.isnan(mean), jnp.inf, sign * mean)
    best = jnp.argmax(jnp.where(cost <= jnp.min(cost), lams, -1))
    return mean, se, best, jnp.argmax(jnp.where(cost <= cost[best] + se[best], lams, -1))


@jax.jit
def _summarise(scores: Array, weights: Array, lams: Array, sign: Array) -> tuple[Array, Array, dict, dict]:
    mean, se, best, sparing = _statistics(scores, weights, lams, sign)
    index = {"min": best, "1se": sparing}
    return mean, se, index, {rule: jnp.take_along_axis(lams, i[..., None], -1)[..., 0] for rule, i in index.items()}
