"""Which rows each fold trains on, and which it holds out."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from regjax.arguments import is_traced
from regjax.fitting.model import Task


@dataclasses.dataclass(frozen=True)
class Folds:
    labels: list[Any]
    held: Int[np.ndarray, "K m"]
    """Each fold's held-out rows, padded with the number n, so that all folds share one compilation."""
    trained: Float[np.ndarray, "K n"] | None
    """How often each row is trained on. None means that the folds partition the rows, and each trains on the rest."""


def generator(key: Any) -> np.random.Generator:
    """NumPy's generator for a JAX key or a seed. With neither, it is the same on every run."""
    if key is None or isinstance(key, int | np.integer):
        return np.random.default_rng(key or 0)
    if is_traced(key):
        raise ValueError("key must not be traced, because the rows are split before anything is compiled")
    if not isinstance(key, jax.Array):
        raise ValueError(f"key must be a JAX key or a whole number, but is {key!r}")
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def counted_rows(task: Task) -> Int[np.ndarray, "m"]:
    """The rows of positive weight. A row of weight zero is treated as if it were not there."""
    weights = task.sample.weights
    return np.arange(len(task.y)) if weights is None or is_traced(weights) else np.flatnonzero(weights)


def shuffled(task: Task, rows: Int[np.ndarray, "m"], random: np.random.Generator) -> Int[np.ndarray, "m"]:
    """The rows in random order, class by class, so that dealing them out in turn is stratified."""
    rows = random.permutation(rows)
    strata = _strata(task)
    return rows if strata is None else rows[np.argsort(strata[rows], stable=True)]


def _strata(task: Task) -> np.ndarray | None:
    return None if is_traced(task.y) else task.model.loss.strata(task.y)


def read_folds(folds: Any, groups: Any, key: Any, X: Any, task: Task) -> Folds:
    """Folds from a count, from one label per row, or from a scikit-learn splitter."""
    n, rows = len(task.y), counted_rows(task)
    trained = None
    if hasattr(folds, "split") and not isinstance(folds, str):
        target = None if is_traced(task.y) else task.y if (strata := _strata(task)) is None else strata
        splits = list(folds.split(X, target, groups))
        labels, held = list(range(len(splits))), [np.intersect1d(test, rows) for _, test in splits]
        trained = np.array([np.bincount(np.arange(n)[train], minlength=n) for train, _ in splits], float)
    elif np.ndim(folds) == 0:
        labels, held = _deal(folds, groups, generator(key), task, rows)
    elif groups is not None:
        raise ValueError("groups needs folds to be a count or a splitter, since one label per row already fixes them")
    else:
        names, codes = read_labels("folds", folds, n)
        labels, held = names.tolist(), _gather(rows, codes[rows], len(names))

    used = [k for k, test in enumerate(held) if len(test)]
    if len(used) < 2:
        raise ValueError(f"folds must make at least 2 folds with rows of positive weight, but makes {len(used)}")
    padded = np.full((len(used), max(map(len, held))), n)
    for place, k in enumerate(used):
        padded[place, : len(held[k])] = held[k]
    result = Folds([labels[k] for k in used], padded, None if trained is None else trained[used])
    _check_training_rows(result, task, rows)
    return result


def _deal(count: Any, groups: Any, random: np.random.Generator, task: Task, rows: np.ndarray) -> tuple[list[int], list]:
    if not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"folds must be a count of at least 2, one label per row, or a splitter, but is {count!r}")
    if groups is None:
        rows, units, kind = shuffled(task, rows, random), np.arange(len(rows)), "rows"
    else:
        distinct, units = np.unique(read_labels("groups", groups, len(task.y))[1][rows], return_inverse=True)
        units, kind = random.permutation(len(distinct))[units], "groups"
    if count > units.max() + 1:
        raise ValueError(f"folds is {count}, but there are only {units.max() + 1} {kind} to hold out")
    return list(range(count)), _gather(rows, units % count, int(count))


def read_labels(name: str, labels: Any, n: int) -> tuple[np.ndarray, Int[np.ndarray, "n"]]:
    labels = np.asarray(labels)
    if labels.shape != (n,):
        raise ValueError(f"{name} must have one label for each of X's {n} rows, but has shape {labels.shape}")
    try:
        if not (labels != labels).any():
            return np.unique(labels, return_inverse=True)
    except TypeError:
        pass
    raise ValueError(f"{name} has missing labels, or mixes kinds of labels")


def _gather(rows: np.ndarray, codes: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(rows[np.lexsort((rows, codes))], ends[:-1])


def _check_training_rows(folds: Folds, task: Task, rows: np.ndarray) -> None:
    counted = np.zeros(len(task.y) + 1, bool)
    counted[rows] = True
    for k, label in enumerate(folds.labels):
        kept = counted.copy()
        if folds.trained is None:
            kept[folds.held[k]] = False
        else:
            kept[:-1] &= folds.trained[k] > 0
        try:
            if not kept.any():
                raise ValueError("there are none")
            if not is_traced(task.y) and not task.model.loss.quadratic:
                task.model.loss.check_fittable(task.y[kept[:-1]])
        except ValueError as error:
            message = f"folds leaves fold {label!r} with training rows that cannot be fitted: {error}"
            if kept.any() and task.model.loss.classifies and task.schema.classes:
                present = set(np.asarray(_strata(task))[kept[:-1]])
                absent = [label for code, label in enumerate(task.schema.classes) if code not in present]
                message += "".join(f". The label {label!r} is left out" for label in absent[:1])
            raise ValueError(message) from None
