"""Other people's strengths as regjax's, and back.

Each `from_` function returns keywords for `rj.fit`, the strength among them. `rows` is the number of training rows or,
if they are weighted, their weights.
"""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, ScalarLike

from regjax.arguments import as_floats, require
from regjax.fitting.model import read_strengths
from regjax.fitting.target import read_offset, read_target, read_weights
from regjax.losses import Logistic, Loss, Poisson, Squared
from regjax.penalties import ElasticNet, Lasso, Penalty, Ridge

__all__ = ["from_glmnet", "from_sklearn", "from_textbook", "to_glmnet", "to_sklearn", "to_textbook"]

_FAMILIES: dict[str, type[Loss]] = {"gaussian": Squared, "binomial": Logistic, "poisson": Poisson}
_SQUARED, _LASSO = Squared(), Lasso()


def total_weight(rows: ArrayLike) -> Any:
    """W: a count of rows as it is, or the sum of their weights."""
    weights = as_floats("rows", rows)
    if weights.ndim > 1:
        raise ValueError(f"rows must be the number of rows or their weights, but has shape {weights.shape}")
    require("rows", weights, (weights >= 0) & (weights < np.inf), "be finite and not negative")
    require("rows", weights.sum(), weights.sum() > 0, "add up to more than 0")
    return weights.sum()


def from_textbook(lambda_: ScalarLike, rows: ArrayLike) -> dict[str, Any]:
    """The ridge of (1/2m)Σe² + (λ/2m)Σw², which is also that of ‖y − Xβ‖² + λ‖β‖².

    >>> import regjax as rj
    >>> float(rj.scalings.from_textbook(4.0, 16)["lam"])
    0.25
    """
    return {"lam": _strength("lambda_", lambda_) / total_weight(rows), "penalty": Ridge(), "standardize": False}


def to_textbook(lam: ScalarLike, rows: ArrayLike) -> Any:
    """The λ of `from_textbook`, for the columns in the units that the fit penalised."""
    return _strength("lam", lam) * total_weight(rows)


def from_sklearn(estimator: Any, rows: ArrayLike) -> dict[str, Any]:
    """The model of scikit-learn's `Ridge`, `Lasso`, `ElasticNet`, `LogisticRegression` or `PoissonRegressor`."""
    from sklearn import linear_model as sk

    kind, total = type(estimator), total_weight(rows)
    loss: Loss
    if kind is sk.Ridge:
        loss, ratio, lam = Squared(), 0.0, _strength("alpha", estimator.alpha) / total
    elif kind in (sk.Lasso, sk.ElasticNet):
        loss, ratio, lam = Squared(), estimator.l1_ratio, estimator.alpha
    elif kind is sk.PoissonRegressor:
        loss, ratio, lam = Poisson(), 0.0, estimator.alpha
    elif kind is sk.LogisticRegression:
        if estimator.class_weight is not None:
            raise ValueError("estimator has a class_weight. Turn it into one weight per row instead")
        if estimator.solver == "liblinear" and estimator.fit_intercept:
            raise ValueError("estimator uses liblinear, which penalises the intercept, and regjax never does")
        named = getattr(estimator, "penalty", "elasticnet")  # newer versions go by l1_ratio alone
        ratio = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(named, estimator.l1_ratio or 0.0)
        alpha = estimator.alpha if getattr(estimator, "C", "deprecated") == "deprecated" else 1 / estimator.C
        loss, lam = Logistic(), 0.0 if named is None else alpha / total
    else:
        raise ValueError(
            "estimator must be scikit-learn's Ridge, Lasso, ElasticNet, LogisticRegression or PoissonRegressor, "
            f"but is {estimator!r}"
        )
    model = {"lam": float(lam), "loss": loss, "penalty": _elastic(ratio), "intercept": estimator.fit_intercept}
    return model | {"standardize": False} | ({"bounds": (0, None)} if getattr(estimator, "positive", False) else {})


def to_sklearn(
    lam: ScalarLike,
    rows: ArrayLike,
    *,
    loss: Loss = _SQUARED,
    penalty: Penalty = _LASSO,
    intercept: bool = True,
    standardize: bool = True,
) -> Any:
    """An unfitted scikit-learn estimator with the same minimiser. With `standardize` it is a pipeline that scales."""
    from sklearn import linear_model as sk
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    family, (ratio, factors) = _family(loss), _mixture(penalty)
    strength, total = float(_strength("lam", lam)), float(total_weight(rows))
    if factors is not None:
        raise ValueError("penalty has factors, which scikit-learn does not take")
    if family == "binomial":
        options: dict[str, Any] = {"l1_ratio": ratio, "solver": "saga"} if ratio else {}
        defaults = sk.LogisticRegression().get_params()  # its parameters differ between versions
        if ratio and defaults.get("penalty") == "l2":
            options["penalty"] = "elasticnet"
        if "alpha" in defaults:
            options["alpha"] = strength * total
        else:
            options["C"] = 1 / (strength * total) if strength else np.inf
        estimator = sk.LogisticRegression(**options)
    elif family == "poisson":
        if ratio:
            raise ValueError("penalty must be Ridge() with the Poisson loss, because scikit-learn has no other")
        estimator = sk.PoissonRegressor(alpha=strength)
    elif ratio == 0:
        estimator = sk.Ridge(strength * total)
    else:
        estimator = sk.Lasso(strength) if ratio == 1 else sk.ElasticNet(strength, l1_ratio=ratio)
    estimator.set_params(fit_intercept=intercept)
    return make_pipeline(StandardScaler(with_mean=intercept), estimator) if standardize else estimator


def from_glmnet(
    lambda_: ScalarLike,
    y: Any,
    *,
    alpha: float = 1.0,
    family: str = "gaussian",
    penalty_factor: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
) -> dict[str, Any]:
    """The model of a call to glmnet with these arguments. Both libraries standardise by default, and alike."""
    if family not in _FAMILIES:
        raise ValueError(f"family must be one of {', '.join(_FAMILIES)}, but is {family!r}")
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must lie between 0 and 1, but is {alpha!r}")
    factors = _mixture(Lasso(factors=penalty_factor))[1]
    factors = None if factors is None else factors / _mean_factor(factors)
    rate = alpha + (1 - alpha) / _ridge_divisor(family, alpha, y, weights, offset, intercept)
    model = {"lam": _strength("lambda_", lambda_) * rate, "penalty": _elastic(alpha / rate, factors)}
    return model | {"loss": _FAMILIES[family](), "weights": weights, "offset": offset, "intercept": intercept}


def to_glmnet(
    lam: ScalarLike,
    y: Any,
    *,
    loss: Loss = _SQUARED,
    penalty: Penalty = _LASSO,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
) -> dict[str, Any]:
    """glmnet's `lambda_`, `alpha`, `family` and `penalty_factor` for this model."""
    family, (ratio, factors) = _family(loss), _mixture(penalty)
    rate = ratio + (1 - ratio) * _ridge_divisor(family, ratio, y, weights, offset, intercept)
    mean = 1.0
    if factors is not None:
        # The finite factors get a mean of 1, which glmnet's own rescaling then leaves alone.
        mean = _mean_factor(factors[np.isfinite(factors)])
        factors = factors / mean
    strength = float(_strength("lam", lam) * rate * mean)
    return {"lambda_": strength, "alpha": ratio / rate, "family": family, "penalty_factor": factors}


def _strength(name: str, value: Any) -> Any:
    return read_strengths(name, value, 0)[0]


def _elastic(ratio: float, factors: Any = None) -> ElasticNet:
    if ratio in (0, 1):
        return Lasso(factors=factors) if ratio else Ridge(factors=factors)
    return ElasticNet(ratio, factors=factors)


def _mixture(penalty: Penalty) -> tuple[float, Any]:
    if not isinstance(penalty, ElasticNet):
        raise ValueError(f"penalty must be Ridge, Lasso or ElasticNet to be converted, but is {penalty!r}")
    if isinstance(penalty.factors, dict):
        raise ValueError("factors must be one number per column to be converted, and not given by name")
    return penalty.l1_ratio, penalty.factors


def _family(loss: Loss) -> str:
    for name, kind in _FAMILIES.items():
        if type(loss) is kind:
            return name
    raise ValueError(f"loss must be Squared(), Logistic() or Poisson() to be converted, but is {loss!r}")


def _mean_factor(factors: np.ndarray) -> float:
    """glmnet counts a column that an infinite factor leaves out as having the factor 1."""
    if not factors.any():
        raise ValueError("factors must penalise some column, because glmnet divides them by their mean")
    return float(np.where(np.isinf(factors), 1, factors).mean())


def _ridge_divisor(family: str, ratio: float, y: Any, weights: Any, offset: Any, intercept: bool) -> float:
    """glmnet's Gaussian family scales y and lambda by y's deviation, which cancels in the lasso's term alone."""
    if family != "gaussian" or ratio == 1:
        return 1.0
    y = read_target(y, len(y), _SQUARED)[0]
    y, weights = y - read_offset(0 if offset is None else offset, y.shape), read_weights(weights, len(y))
    spread = np.sqrt(np.average((y - intercept * np.average(y, weights=weights)) ** 2, weights=weights))
    if spread == 0:
        raise ValueError("y is constant, and glmnet divides by its deviation")
    return float(spread)
