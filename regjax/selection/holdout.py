"""Rows set aside before any choice is made, to score the final model once."""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Array, ArrayLike, Float, Int

from regjax.fitting.levels import learn_levels
from regjax.fitting.results import Fit
from regjax.fitting.scores import Score, Scorer, read_score
from regjax.fitting.target import read_offset, read_target, read_weights
from regjax.losses import Cox, Loss
from regjax.precision import compiled
from regjax.selection.folds import generator, read_labels

RESAMPLES = 400


class Part(NamedTuple):
    """Some rows of the data, of the types that were given. `rows` holds their positions."""

    X: Any
    y: Any
    weights: Any
    offset: Any
    groups: Any
    rows: Int[np.ndarray, "m"]

    def __repr__(self) -> str:
        return f"Part({len(self.rows)} rows)"


@dataclasses.dataclass(frozen=True)
class FinalScore:
    """A score on the test rows. `look` is 1 if they had never been used before."""

    name: str
    value: float
    se: float
    rows: int
    look: int

    def __repr__(self) -> str:
        caveat = f"; look {self.look} at these rows, so optimistic" if self.look > 1 else ""
        return f"FinalScore({self.name} {self.value:.5g} ± {self.se:.2g} on {self.rows} test rows{caveat})"


class AlreadyOpenedError(RuntimeError):
    """The test rows have scored a model already."""


class SealedRows:
    """The test rows, which give a score and nothing else."""

    def __init__(self, part: Part) -> None:
        self._part, self._results = part, list[Any]()

    def __len__(self) -> int:
        return len(self._part.rows)

    @property
    def results(self) -> tuple[Any, ...]:
        """What each look returned."""
        return tuple(self._results)

    def score(
        self,
        fit: Fit,
        score: str | Scorer | Sequence[str | Scorer] = "deviance",
        *,
        transform: Callable[[Any], Any] | None = None,
        i_accept_an_optimistic_score: bool = False,
    ) -> Any:
        """The `FinalScore` of one model or, for a list of scores, a list of them. A call that fails is not a look.

        Args:
            transform: What was done to the training X before the fit, as a function to apply to the test X.
            i_accept_an_optimistic_score: Allows another look. A model chosen after one look has learnt from these rows.
        """
        if self._results and i_accept_an_optimistic_score is not True:
            raise AlreadyOpenedError(
                f"the test rows have been used, and gave {self._results[0]}. Any model chosen since has learnt from "
                "them, so compare models by cross-validation. To look anyway, pass i_accept_an_optimistic_score=True"
            )
        if not isinstance(fit, Fit) or np.ndim(fit.lam):
            raise ValueError(f"fit must be one final model, such as cv.best(), but is {fit!r}")
        several = isinstance(score, list | tuple)
        scorers = [read_score(one, fit.loss) for one in (score if several else [score])]  # type: ignore[union-attr,arg-type]
        if not scorers:
            raise ValueError("score must not be an empty list")
        X, y, weights, offset, groups, rows = self._part
        if fit.schema.has_offset != (offset is not None):
            raise ValueError("offset must be given to both hold_out and the fit, or to neither")
        eta = np.asarray(fit.predict(X if transform is None else transform(X), offset, "link"))
        if len(eta) != len(rows):
            raise ValueError(f"transform must keep the rows, but turned {len(rows)} into {len(eta)}")
        y = read_target(y, len(rows), fit.loss, fit.schema.classes)[0]
        if fit.loss.outputs(y) != eta.shape[1:]:
            raise ValueError(f"y must have shape {eta.shape}, as the predictions do, but has shape {y.shape}")
        weights = np.ones(len(rows)) if weights is None else read_weights(weights, len(rows))
        units = np.arange(len(rows)) if groups is None else read_labels("groups", groups, len(rows))[1]
        found = [
            FinalScore(one.name, *_estimate(one, fit.loss, y, eta, weights, units), len(rows), len(self._results) + 1)
            for one in scorers
        ]
        self._results.append(found if several else found[0])
        return self._results[-1]

    def __repr__(self) -> str:
        return f"SealedRows({len(self)} rows, {f'opened: {self._results[0]}' if self._results else 'not opened'})"


def hold_out(
    X: Any,
    y: Any,
    share: float = 0.2,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    stratify: bool | None = None,
    key: Any = None,
) -> tuple[Part, SealedRows]:
    """Training rows, and a `share` of the rows sealed for one final score. The same on every run unless `key` is given.

    Args:
        groups: One label per row. Rows with the same label stay together, and `share` is of the groups.
        stratify: Whether each value of y is split in the same proportion. By default it is if y has two values, or
            labels that are not numbers. Of times and events, the events count.
    """
    if len(np.shape(X)) != 2:
        raise ValueError(f"X must have rows and columns, but has shape {np.shape(X)}")
    n = np.shape(X)[0]
    if isinstance(y, tuple | list) and len(y) == 2 and np.ndim(y[0]) == 1 and (n != 2 or isinstance(y, tuple)):
        y = read_target(y, n, Cox())[0]  # a pair of columns
    if np.shape(y)[:1] != (n,):
        raise ValueError(f"y must have one entry for each of X's {n} rows, but has shape {np.shape(y)}")
    if not 0 < share < 1:
        raise ValueError(f"share must lie between 0 and 1, such as 0.2, but is {share!r}")
    if stratify not in (None, True, False):
        raise ValueError(f"stratify must be True, False or None, but is {stratify!r}")
    counted = np.arange(n) if weights is None else np.flatnonzero(read_weights(weights, n))
    if offset is not None:
        offset = read_offset(offset, (n, *np.shape(offset)[1:]))

    units = np.arange(n) if groups is None else read_labels("groups", groups, n)[1]
    classes = np.zeros(n, int) if stratify is False else _classes(y, counted, bool(stratify))
    strata = np.full(units.max() + 1, -1)
    np.maximum.at(strata, units[counted], classes[counted])
    tested = np.isin(units, _choose(strata, share, generator(key))) & np.isin(np.arange(n), counted)

    data = (X.tocsr() if scipy.sparse.issparse(X) else _with_declared_levels(X), y, weights, offset, groups)
    train, test = (
        Part._make([*(_take(part, rows) for part in data), rows]) for rows in map(np.flatnonzero, (~tested, tested))
    )
    return train, SealedRows(test)


def _classes(y: Any, counted: Int[np.ndarray, "m"], insisted: bool) -> Int[np.ndarray, "n"]:
    """Each row's class, or all zero if y has none. A table has them in one column of events, or as indicators."""
    values = np.asarray(y)
    n, fields = len(values), values.dtype.names
    columns = [values[field] for field in fields] if fields else list(values.reshape(n, -1).T)
    if len(columns) == 1:
        labels, classes = read_labels("y", columns[0], n)
        named = not all(isinstance(label, numbers.Number) for label in labels[:1].tolist())
        declared = "Categorical" in type(getattr(y, "dtype", None)).__name__
        return classes * (insisted or named or declared or len(np.unique(classes[counted])) == 2)
    flags = [np.asarray(column == 1, bool) for column in columns if np.isin(column, (0, 1)).all()]
    if len(flags) == 1 or (len(flags) == len(columns) and (np.sum(flags, axis=0) == 1).all()):
        return np.arange(1, len(flags) + 1) @ flags
    if insisted:
        raise ValueError("stratify needs y to be labels, times and events, or a column of 0 and 1 for each class")
    return np.zeros(n, int)


def _choose(strata: Int[np.ndarray, "u"], share: float, random: np.random.Generator) -> Int[np.ndarray, "m"]:
    """That share of the units of each stratum but −1. One of two or more units has some on each side."""
    chosen = []
    for stratum in np.unique(strata[strata >= 0]):
        members = random.permutation(np.flatnonzero(strata == stratum))
        chosen += list(members[: min(max(round(share * len(members)), 1), len(members) - 1)])
    if len(chosen) < 2:
        raise ValueError(
            f"share must leave at least 2 test rows or groups for a standard error, but leaves {len(chosen)}"
        )
    return np.array(chosen)


def _take(values: Any, rows: Int[np.ndarray, "m"]) -> Any:
    if values is None:
        return None
    if hasattr(values, "iloc"):
        return values.take(rows)
    return (values if hasattr(values, "shape") else np.asarray(values))[rows]


def _with_declared_levels(X: Any) -> Any:
    """A frame whose text columns declare all their levels, so that a rare one in the test rows can be scored."""
    levels = {}
    for label in getattr(X, "columns", ()):
        with contextlib.suppress(ValueError):  # a column that no fit could take is the user's to drop or convert
            if (own := learn_levels(str(label), X[label])) is not None:
                levels[label] = list(own)
    if not levels:
        return X
    if hasattr(X, "iloc"):
        import pandas as pd

        return X.astype(
            {label: pd.CategoricalDtype(own) for label, own in levels.items() if X[label].dtype != "category"}
        )
    import polars as pl

    return X.cast({label: pl.Enum(own) for label, own in levels.items()})


def _estimate(score: Score, loss: Loss, y: Any, eta: Any, weights: Any, units: Any) -> tuple[float, float]:
    """The score and its standard error, with the units as independent draws."""
    weights, count = weights / weights.sum(), units.max() + 1
    value = float(score.of(loss, y, eta[None], weights)[0])
    if np.isnan(value):
        raise ValueError(f"score {score.name!r} is not defined on the test rows")
    if score.needs_training_rows(loss):
        # The jackknife. To this loss more weight on a row is a tie, which a new row would not be.
        batches = generator(None).permutation(count)[units] % (size := min(count, RESAMPLES // 2))
        kept = (weights * (batches != k) for k in range(size))
        left = [float(score.of(loss, y, eta[None], rest / rest.sum())[0]) for rest in kept]
        return value, float(np.sqrt((size - 1) * np.var(left)))
    if score.function is None:
        # How far each row pulls the score. For a mean this gives s/√n, and for the AUC DeLong's estimate.
        pulls = np.bincount(units, weights * np.asarray(_influence(score.of, loss, y, eta, weights)))
        return value, float(np.sqrt(count / (count - 1) * np.sum(pulls**2)))
    random, values = generator(None), []
    for _ in range(RESAMPLES):
        rows = np.repeat(np.arange(len(y)), random.multinomial(count, np.full(count, 1 / count))[units])
        with contextlib.suppress(ValueError):  # such as a resample with one class
            values.append(float(score.of(loss, y[rows], eta[None, rows], weights[rows] / weights[rows].sum())[0]))
    return value, float(np.nanstd(values, ddof=1))


def _pulls(of: Callable[..., Array], loss: Loss, y: Array, eta: Array, weights: Array) -> Float[Array, "m"]:
    return jax.grad(lambda weights: of(loss, y, eta[None], weights / weights.sum())[0])(weights)


_influence = compiled(_pulls, static_argnames="of")
