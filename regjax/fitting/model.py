"""The keywords that every fitting function shares, checked and gathered."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from jaxtyping import ArrayLike, ScalarLike

from regjax.arguments import as_floats, frozen, is_traced, require
from regjax.fitting.columns import Columns
from regjax.fitting.sample import Kept, Sample, read_sample
from regjax.fitting.sizes import FEW, gram_serves
from regjax.fitting.target import read_target
from regjax.losses import Loss, Squared
from regjax.node import Node
from regjax.objective.certificate import DEFAULT_TOL
from regjax.penalties import ElasticNet, Lasso, Penalty
from regjax.penalties.factors import Factored
from regjax.penalties.folded import FoldedConcave
from regjax.precision import accelerated, untransformed
from regjax.solvers.base import Solver


class Keywords(TypedDict, total=False):
    """The keywords of `fit`, `path` and every function built on them."""

    loss: Loss
    """`Squared()` by default."""
    penalty: Penalty
    """`Lasso()` by default."""
    weights: ArrayLike | None
    """One per row. Only their ratios matter to the fit."""
    offset: ArrayLike | None
    """A known term of the linear predictor, one per row."""
    intercept: bool
    """True by default. It is never penalised."""
    standardize: ArrayLike | Mapping[str, bool]
    """Whether the penalty acts on columns scaled by their weighted deviation: True by default, or a flag per column.
    True leaves a categorical column's levels unscaled."""
    bounds: tuple[Any, Any] | Mapping[str, tuple[Any, Any]] | None
    """(lower, upper) in the user's units, each a number or one per column. For a frame, also pairs by name."""
    solver: Solver | None
    """By default chosen from the problem's shape and penalty."""
    tol: ScalarLike
    """How nearly the optimality conditions must hold, relative to lam."""
    max_steps: int | None
    """The solver's steps for each strength."""
    init: Any
    """Where to start: an earlier fit, or coefficients."""


class Model(Node):
    """What is minimised, apart from the data and the strength."""

    loss: Loss
    penalty: Penalty
    standardize: Any
    lower: Any
    upper: Any
    intercept: bool = dataclasses.field(metadata={"static": True})
    free: int = dataclasses.field(metadata={"static": True})
    """The most columns, the intercept's among them, that the penalty is known to leave alone."""

    @property
    def bounded(self) -> bool:
        return self.lower is not None

    @property
    def elastic(self) -> bool:
        return isinstance(self.penalty, ElasticNet)

    @property
    def kinked(self) -> bool:
        return isinstance(self.penalty, ElasticNet | FoldedConcave) or self.penalty.smooth

    @property
    def screens(self) -> bool:
        """Whether the solution is sparse, and can be sought among a few columns at a time."""
        return self.penalty.screens or (self.kinked and not self.penalty.smooth)

    @property
    def lasso(self) -> bool:
        return isinstance(self.penalty, ElasticNet) and not self.penalty.has_l2

    @property
    def ridge(self) -> bool:
        return self.elastic and self.penalty.smooth

    def may_keep_few(self, p: int) -> bool:
        """Whether one fit on p columns in memory should see how many might enter, before it builds their Hessian."""
        return p > 3 * FEW and self.elastic and self.screens and untransformed() and not accelerated()

    @property
    def abilities(self) -> frozenset[str]:
        holds = {"smooth": self.penalty.smooth and not self.bounded, "elastic": self.elastic, "rows": self.loss.by_row}
        return frozenset(name for name, held in holds.items() if held)


@dataclasses.dataclass(frozen=True)
class Schema:
    """What a result remembers of its data, in order to read new data the same way."""

    columns: Columns
    classes: tuple[Any, ...] | None
    """The labels of the classes, or the names of several targets."""
    has_offset: bool


@dataclasses.dataclass(frozen=True)
class Task:
    """A call's arguments, checked."""

    sample: Sample
    model: Model
    schema: Schema
    y: Any
    """The target as it was read, before the sample shifted it."""
    solver: Solver | None
    tol: Any
    max_steps: int | None
    init: Any


PATH_TOL = 1e-4
"""Newton's method also watches the length of its next step, so this is enough for the promised accuracy."""
UNKNOWN_FREE = 8
"""The unpenalised columns to make room for when the factors are traced. More are handled too, but iteratively."""
_SQUARED, _LASSO = Squared(), Lasso()


def read_task(
    X: Any, y: Any, keywords: Keywords, fitting: bool = True, path: bool = False, kept: Kept = "device"
) -> Task:
    """Checks a call. Unless it is for `fitting`, the target may be one with no minimiser, such as a single class.

    `kept` is the least that the caller needs of X.
    """
    if unknown := keywords.keys() - Keywords.__annotations__.keys():
        raise TypeError(f"unknown keyword {min(unknown)!r}. The keywords are {', '.join(Keywords.__annotations__)}")
    columns, X = Columns.learn(X)
    if 0 in X.shape:
        raise ValueError(f"X has no {'columns' if X.shape[0] else 'rows'}")
    model = _read_model(columns, keywords)
    y, classes = read_target(y, X.shape[0], model.loss)
    solver, max_steps = keywords.get("solver"), keywords.get("max_steps")
    sifts = not (path or hasattr(X, "shifted")) and model.may_keep_few(X.shape[1])
    if solver is not None:
        kept = "device"
    elif kept == "products" and (sifts or y.ndim > 1 or not gram_serves(model.loss, X.shape, y.shape)):
        kept = "rows"
    weights, offset = keywords.get("weights"), keywords.get("offset")
    sample = read_sample(X, columns, y, weights, offset, model.loss, model.intercept, kept)
    if fitting and not is_traced(y, sample.weights):
        model.loss.check_fittable(y if sample.weights is None else y[sample.weights > 0])
    if solver is not None:
        _instance("solver", solver, Solver, "rj.solvers.FISTA()").check(model.abilities)
    tol = PATH_TOL if path and solver is None else DEFAULT_TOL
    if "tol" in keywords:
        tol = as_floats("tol", keywords["tol"])
        require("tol", tol, (tol >= 0) & (tol < 1), "be at least 0 and under 1")
        tol = tol if is_traced(tol) else float(tol)
    if max_steps is not None and not is_traced(max_steps) and not 0 <= max_steps == int(max_steps):
        raise ValueError(f"max_steps must be a whole number and not negative, but is {max_steps!r}")
    schema = Schema(columns, classes, keywords.get("offset") is not None)
    return Task(sample, model, schema, y, solver, tol, max_steps, keywords.get("init"))


def read_strengths(name: str, lams: Any, ndim: int) -> Any:
    """One strength or a grid of them, as a grid."""
    lams = as_floats(name, lams)
    if lams.ndim != ndim or lams.size == 0:
        wanted = "one number (rj.path takes a grid)" if ndim == 0 else "a list of strengths that is not empty"
        raise ValueError(f"{name} must be {wanted}, but has shape {lams.shape}")
    require(name, lams, (lams >= 0) & (lams < np.inf), "be finite and not negative")
    return lams.reshape(-1)


def _instance(name: str, value: Any, kind: type, example: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be an instance of rj.{kind.__name__}, such as {example}, but is {value!r}")
    return value


def _read_model(columns: Columns, keywords: Keywords) -> Model:
    p = columns.count
    loss = _instance("loss", keywords.get("loss", _SQUARED), Loss, "rj.losses.Logistic()")
    penalty = _instance("penalty", keywords.get("penalty", _LASSO), Penalty, "rj.penalties.Ridge()").matched(columns)
    intercept = keywords.get("intercept", True)
    standardize = np.array(columns.spread("standardize", keywords.get("standardize", True), columns.numeric))
    if not isinstance(intercept, bool | np.bool_):
        raise ValueError(f"intercept must be True or False, but is {intercept!r}")
    intercept = intercept or loss.shift_invariant  # which fits none either way, and so may centre its columns
    if standardize.dtype != bool and not np.isin(standardize, (0, 1)).all():
        raise ValueError("standardize must be True, False or one such flag per column")
    if columns.levels is not None and standardize.ndim == 0:
        standardize = standardize * columns.numeric  # scaling an indicator would let the rarest levels shrink least
    lower, upper = _read_bounds(keywords.get("bounds"), columns)

    # Without an intercept, a constant column has no deviation to be penalised by, and takes the intercept's place.
    free = 1 + int(not intercept and standardize.any())
    factors = penalty.factors if isinstance(penalty, Factored) else None
    if factors is not None:
        if is_traced(known := frozen(factors)):
            free = min(UNKNOWN_FREE, p + 1)
        else:
            free = min(free + int(np.sum(known == 0)), p + 1)
            if lower is not None and not is_traced(lower, upper):
                allowed = np.isfinite(known) | ((lower <= 0) & (upper >= 0))
                require("factors", known, allowed, "be finite where the bounds exclude zero")
    flags = _by_column("standardize", standardize.astype(bool), p)
    model = Model(loss, penalty, flags, lower, upper, bool(intercept), free)
    if model.bounded and not model.kinked:
        raise ValueError(
            f"bounds need a penalty that is smooth or acts on each coefficient alone, and {type(penalty).__name__} "
            "is neither"
        )
    return model


def _read_bounds(bounds: Any, columns: Columns) -> tuple[Any, Any]:
    if bounds is None:
        return None, None
    pairs = bounds.values() if isinstance(bounds, Mapping) else [bounds]
    if any(not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
        raise ValueError("bounds must be a pair (lower, upper), each a number or one per column, or a dict of pairs")
    if isinstance(bounds, Mapping):
        bounds = [
            {name: default if pair[side] is None else pair[side] for name, pair in bounds.items()}
            for side, default in enumerate((-np.inf, np.inf))
        ]
    p, spread = columns.count, functools.partial(columns.spread, "bounds")
    lower, upper = (
        _by_column("bounds", as_floats("bounds", default if side is None else spread(side, default)), p)
        for side, default in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    require("the lower bounds", lower, lower < np.inf, "be numbers below infinity")
    require("the upper bounds", upper, upper > -np.inf, "be numbers above -infinity")
    require("the lower bounds", lower, upper >= lower, "not exceed the upper bounds")
    if not is_traced(lower, upper) and np.isinf(lower).all() and np.isinf(upper).all():
        return None, None
    return lower, upper


def _by_column(name: str, values: Any, p: int) -> Any:
    if values.shape not in ((), (p,)):
        raise ValueError(f"{name} must be one value, or one for each of X's {p} columns, but has shape {values.shape}")
    return values | np.zeros(p, bool) if values.dtype == bool else values + np.zeros(p)
