"""What every estimator does: read scikit-learn's arguments, call a function, and show its result in NumPy."""

import abc
import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import jax
import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from regjax.alerts import ConvergenceWarning
from regjax.fitting.columns import is_frame
from regjax.fitting.functions import fit
from regjax.fitting.results import Fit
from regjax.selection.cross_validation import cross_validate
from regjax.sklearn.parameters import Parameters

_FINAL_TOL = 1e-9
"""scikit-learn asks that weights and repeated rows predict alike to seven digits, which a path is not solved to."""
_SCORES = {
    "accuracy": "misclassification",
    "neg_log_loss": "deviance",
    "neg_mean_absolute_error": "mae",
    "neg_mean_squared_error": "mse",
    "roc_auc": "auc",
}


class Estimator(Parameters, abc.ABC):
    result_: Fit
    """The fit itself, with its certificate, summary and names. `rj.save` takes it."""
    coef_: np.ndarray
    """A coefficient per column, or per level of a categorical one, with a row for each class or target."""
    intercept_: Any
    n_iter_: int

    @abc.abstractmethod
    def _read_target(self, y: Any, weights: Any) -> tuple[Any, dict[str, Any]]:
        """The target for the functions, and the keywords that depend on it."""

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any, least_rows: int = 1) -> tuple[Any, Any, Any]:
        """X, y and the keywords for one of the functions."""
        self.__dict__.pop("result_", None)  # if this fit fails, the last one must not answer for it
        X, y = validate_data(self, self._matrix(X, least_rows), y, skip_check_array=True)
        y, keywords = self._read_target(y, None if sample_weight is None else np.asarray(sample_weight))
        return X, y, self._keywords() | keywords | {"offset": offset}

    def _matrix(self, X: Any, least_rows: int = 1) -> Any:
        """Frames keep their categories, and X on a device or in a file stays there. The functions check the values."""
        if is_frame(X) or (isinstance(X, jax.Array | np.memmap) and X.ndim == 2):
            return X
        return check_array(
            X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=least_rows, estimator=self
        )

    def _keep(self, result: Fit) -> Self:
        self.result_ = result.holding(None)  # searches and ensembles keep many estimators, so none may keep X
        self.coef_ = np.array(result.coef).T
        self.intercept_ = np.array(result.intercept)[()]
        self.n_iter_ = int(result.steps)
        return self

    def _predict(self, X: Any, offset: Any, kind: Literal["mean", "link"]) -> np.ndarray:
        check_is_fitted(self)
        X = self._matrix(X)
        if not is_frame(X) or self.result_.names is None:  # or else columns are matched by name, in any order
            validate_data(self, X, reset=False, skip_check_array=True)
        return np.array(self.result_.predict(X, offset, kind))

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, the sum of its coefficients' sizes over its levels and the outputs."""
        check_is_fitted(self)
        return np.bincount(self.result_.schema.columns.owners, np.abs(np.atleast_2d(self.coef_)).sum(axis=0))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclasses.dataclass(repr=False, eq=False)
class AtOneStrength(Estimator):
    lam: float = 0.01

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fits the model at `lam`."""
        X, y, keywords = self._read(X, y, sample_weight, offset)
        return self._keep(fit(X, y, self.lam, **keywords))


@dataclasses.dataclass(repr=False, eq=False)
class CrossValidated(Estimator):
    lams: Any = None
    _: dataclasses.KW_ONLY
    cv: Any = 5
    rule: Literal["1se", "min"] = "1se"
    scoring: Any = "deviance"
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Cross-validates the grid, and keeps the model on all the rows at the strength that `rule` chooses."""
        X, y, keywords = self._read(X, y, sample_weight, offset, least_rows=2)
        score = _SCORES.get(self.scoring, self.scoring) if isinstance(self.scoring, str) else self.scoring
        curve = cross_validate(X, y, self.lams, self._folds(), score=score, groups=groups, key=self._key(), **keywords)
        curve.path.holding(None)
        best = curve.best(self.rule)
        self.cv_, self.lams_, self.lam_ = curve, np.array(curve.lams), float(best.lam)
        if not best.loss.quadratic and self.tol is None and self.solver is None and self.max_steps is None:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                refined = fit(X, y, self.lam_, tol=_FINAL_TOL, init=best, **keywords)
            best = refined if refined.converged else best  # which has already warned, if it fell short itself
        return self._keep(best)

    def _folds(self) -> Any:
        """`cv` as `folds`, which takes all of scikit-learn's forms but None and a list of splits."""
        if not isinstance(self.cv, Iterable) or hasattr(self.cv, "split"):
            return 5 if self.cv is None else self.cv
        entries = list(self.cv)
        return check_cv(entries) if entries and not np.isscalar(entries[0]) else entries

    def _key(self) -> Any:
        if isinstance(self.random_state, np.random.RandomState):
            return self.random_state.randint(2**31 - 1)
        return self.random_state
