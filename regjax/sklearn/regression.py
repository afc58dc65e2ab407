"""The estimators of a number, a count, several targets or a time to an event."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from regjax.fitting.columns import is_frame
from regjax.losses import Cox, Loss
from regjax.sklearn.estimator import AtOneStrength, CrossValidated, Estimator


class Regression(RegressorMixin, Estimator):
    def _read_target(self, y: Any, weights: Any) -> tuple[Any, dict[str, Any]]:
        return y if is_frame(y) or isinstance(y, tuple) else np.asarray(y), {"weights": weights}

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The mean response, or for the Cox loss the relative hazard."""
        return self._predict(X, offset, "mean")

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², or for the Cox loss the concordance."""
        predictions = self.predict(X, offset)
        if isinstance(self.result_.loss, Cox):
            return float(self.result_.score(X, y, sample_weight, offset, "concordance"))
        return r2_score(y, predictions, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.loss, Loss):
            two_negative_targets: Any = -np.ones((1, 2))
            tags.target_tags.multi_output = bool(self.loss.outputs(two_negative_targets))
            tags.target_tags.positive_only = not np.all(self.loss.accepts(two_negative_targets))
        else:
            tags.target_tags.multi_output = True
        return tags


@dataclasses.dataclass(repr=False, eq=False)
class Regressor(Regression, AtOneStrength):
    """`rj.fit` as a scikit-learn regressor: by default the lasso on standardised columns, at `lam=0.01`.

    The other parameters are the keywords of `rj.fit`.

    >>> from regjax.sklearn import Regressor
    >>> Regressor(lam=1.0).fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.7, 1.1, -1.3, -3.5]).coef_
    array([1.4, 0.2])
    """


@dataclasses.dataclass(repr=False, eq=False)
class RegressorCV(Regression, CrossValidated):
    """`rj.cross_validate` as a scikit-learn regressor. After `fit`, `lam_` is the strength and `cv_` the curve.

    `cv`, `scoring` and `random_state` are the function's `folds`, `score` and `key`, and `rule` is "1se" or "min".
    The other parameters are the keywords of `rj.fit`.
    """
