"""The estimators of a class."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import label_binarize
from sklearn.utils import column_or_1d, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from regjax.fitting.results import Fit
from regjax.fitting.target import read_weights
from regjax.losses import Logistic, Loss, Multinomial
from regjax.sklearn.estimator import AtOneStrength, CrossValidated, Estimator


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Classification(ClassifierMixin, Estimator):
    class_weight: Any = None

    def _gives_probabilities(self) -> bool:
        return not isinstance(self.loss, Loss) or self.loss.classifies

    def _read_target(self, y: Any, weights: Any) -> tuple[Any, dict[str, Any]]:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, and {type(self).__name__} needs at least two")
        if self.class_weight is not None:
            weights = read_weights(weights, len(y))
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y, sample_weight=weights)
            weights = by_class[codes] * (1 if weights is None else weights)
        if not self._gives_probabilities():
            y = label_binarize(y, classes=self.classes_, neg_label=-1)
        default = Logistic() if len(self.classes_) == 2 else Multinomial()
        return y, {"weights": weights, "loss": default if self.loss is None else self.loss}

    def _keep(self, result: Fit) -> Self:
        super()._keep(result)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        if isinstance(result.loss, Multinomial):  # which may have been given its classes, in an order of its own
            self.classes_ = np.array(result.classes, self.classes_.dtype)
        return self

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The linear predictor of each class. With two classes, that of the second less that of the first."""
        eta = self._predict(X, offset, "link")
        return eta[:, 1] - eta[:, 0] if eta.shape[1:] == (2,) else eta

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The likeliest label."""
        eta = self.decision_function(X, offset)
        return self.classes_[(eta > 0).astype(int) if eta.ndim == 1 else eta.argmax(axis=1)]

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The probability of each of `classes_`."""
        mean = self._predict(X, offset, "mean")
        return np.column_stack([1 - mean, mean]) if mean.ndim == 1 else mean

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of labels that are predicted right."""
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)


@dataclasses.dataclass(repr=False, eq=False)
class Classifier(Classification, AtOneStrength):
    """`rj.fit` as a scikit-learn classifier: by default the logistic or multinomial lasso, at `lam=0.01`.

    `class_weight` is a dict or "balanced", and multiplies the rows' weights. The other parameters are the keywords of
    `rj.fit`. A loss that is not for classes, such as `Squared`, is fitted to targets of −1 and 1, and gives no
    probabilities.
    """


@dataclasses.dataclass(repr=False, eq=False)
class ClassifierCV(Classification, CrossValidated):
    """`rj.cross_validate` as a scikit-learn classifier, with the parameters of `Classifier` and `RegressorCV`."""
