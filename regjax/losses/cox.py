"""Cox's partial likelihood, for times that may be censored."""

from typing import Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from regjax.losses.base import Loss
from regjax.losses.families import Rows
from regjax.losses.risk_sets import RiskSets

Outcomes = Float[Array, "n 2"]


class Cox(Loss):
    """Minus the log partial likelihood of proportional hazards (Cox, 1972), less its least value.

    The target has the columns time and event, which is 1 if the event was seen and 0 if the row was censored.
    `ties` is the rule for events at one time: "efron" (1977) or "breslow" (1974). No intercept is fitted, and the
    mean response is the relative hazard exp(eta), of which only ratios between rows mean anything.
    """

    by_row = False
    shift_invariant = True
    can_separate = True
    rule = "have a time and then an event of 0 or 1 in each row, for the Cox loss"

    ties: str = eqx.field(static=True)

    def __init__(self, ties: Literal["efron", "breslow"] = "efron") -> None:
        if ties not in ("efron", "breslow"):
            raise ValueError(f'ties must be "efron" or "breslow", but is {ties!r}')
        self.ties = ties

    def value(self, y: Outcomes, eta: Rows) -> Rows:
        raise ValueError("the Cox loss has no value for one row, because it compares rows. Use its total")

    def total(self, y: Outcomes, eta: Rows, weights: Rows) -> Array:
        return self._risk_sets(y, weights).total(jnp.asarray(eta, float))

    def hessian(self, y: Outcomes, eta: Rows, weights: Rows, columns: Float[Array, "k n"]) -> Float[Array, "k k"]:
        return self._risk_sets(y, weights).hessian(eta, columns)

    def prepared(self, y: Outcomes, weights: Rows) -> "Cox":
        return _Prepared(self.ties, self._risk_sets(y, weights))

    def mean(self, eta: Rows) -> Rows:
        return jnp.exp(eta)

    def accepts(self, y: Outcomes) -> Bool[Array, "n 2"]:
        return (y == 0) | (y == 1) | ((np.arange(2) == 0) & (abs(y) < np.inf))

    def check_fittable(self, y: Outcomes) -> None:
        if not y[:, 1].any():
            raise ValueError("y has no events, only censored rows, and the Cox loss needs at least one")

    def strata(self, y: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n"]:
        return y[:, 1]

    def _risk_sets(self, y: Outcomes, weights: Rows) -> RiskSets:
        return RiskSets.of(jnp.asarray(y, float), jnp.asarray(weights, float), self.ties == "efron")


class _Prepared(Cox):
    """The loss of one sample, whose rows have been sorted."""

    sets: RiskSets

    def __init__(self, ties: str, sets: RiskSets) -> None:
        self.ties, self.sets = ties, sets

    def _risk_sets(self, y: Outcomes, weights: Rows) -> RiskSets:
        return self.sets
