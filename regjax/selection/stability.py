"""Stability selection: the variables that are kept in most half-samples (Meinshausen and Bühlmann, 2010)."""

from typing import TYPE_CHECKING, Any, Unpack

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from regjax.arguments import as_floats, is_traced, require
from regjax.fitting.eager import require_concrete
from regjax.fitting.grid import default_grid
from regjax.fitting.model import Keywords, Task, read_strengths, read_task
from regjax.fitting.placement import on_any_mesh
from regjax.fitting.report import warn_unconverged
from regjax.fitting.setup import Setup, set_up
from regjax.fitting.summary import printable
from regjax.progress import Progress
from regjax.selection.folds import counted_rows, generator, shuffled
from regjax.selection.subsamples import ShortPath, Subsamples, groups_of

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_BUDGET = 10
BATCH_ENTRIES = 2**24


class StabilitySelection(eqx.Module):
    """How often each variable is kept over half-samples, and those that are kept often enough."""

    lams: Float[Array, "L"]
    frequencies: Float[Array, "L p"]
    """The share of half-samples that keep each variable at each strength. One that has spent its budget stays put."""
    frequency: Float[Array, "p"]
    """Each variable's greatest frequency along the path."""
    selected: Bool[Array, "p"]
    candidates: Bool[Array, "p"]
    """The variables that the penalty decides on. The others are in every fit or in none, and count in no budget."""
    q: Float[Array, ""]
    """The budget or, for a grid with none, the mean number of candidates that a half-sample ever keeps."""
    threshold: Float[Array, ""]
    expected_false: Float[Array, ""]
    """q²/((2·threshold − 1)·candidates), which bounds the expected number of noise variables that are selected."""
    converged: Bool[Array, "B"]
    """Whether all of each half-sample's fits converged."""
    names: tuple[str, ...] | None = eqx.field(static=True)

    @property
    def selected_names(self) -> list[str]:
        """The selected variables, the most frequent first. Columns with no names are x0, x1 and so on."""
        return [self._name(j) for j in self.ranking[: np.count_nonzero(self.selected)]]

    def to_frame(self) -> "pd.DataFrame":
        """Each variable's frequency and whether it is selected, the most frequent first."""
        import pandas as pd

        order = self.ranking
        columns = {name: np.asarray(getattr(self, name))[order] for name in ("frequency", "selected")}
        return pd.DataFrame(columns, pd.Index([self._name(j) for j in order], name="variable"))

    @property
    def ranking(self) -> Int[np.ndarray, "p"]:
        """The columns' numbers by frequency and, among equals, by how early on the path it was reached."""
        return np.lexsort((-np.asarray(self.frequencies).sum(axis=0), -np.asarray(self.frequency)))

    def _name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def __repr__(self) -> str:
        if is_traced(self) or np.ndim(self.frequency) != 1:
            return f"StabilitySelection(frequency of shape {np.shape(self.frequency)})"
        frequency, count = np.asarray(self.frequency), int(np.count_nonzero(self.selected))
        shown = [f"{printable(self._name(j))} {frequency[j]:.2f}" for j in self.ranking[: min(count, 10)]]
        listed = "\n  " + ", ".join(shown + [f"and {count - 10} more"] * (count > 10)) if count else ""
        return (
            f"StabilitySelection({count} of {len(frequency)} variables kept in at least {self.threshold:.0%} of "
            f"{len(self.converged)} half-samples, q={self.q:.4g}, expected false at most {self.expected_false:.3g}"
            f"{listed})"
        )


@on_any_mesh
def stability_selection(
    X: Any,
    y: Any,
    q: int | None = None,
    resamples: int = 100,
    threshold: float = 0.6,
    *,
    lams: ArrayLike | None = None,
    key: Any = None,
    **model: Unpack[Keywords],
) -> StabilitySelection:
    """Follows the path on many halves of the rows, and selects the variables that enough of them keep.

    The halves come in complementary pairs (Shah and Samworth, 2013), are stratified for classes, and are each
    standardised from their own rows. Under a group lasso each group is one variable, in `q` and in the bound, and its
    columns share a frequency. With several outputs, a column is kept if any of its coefficients is.

    Args:
        q: Each half-sample keeps the first `q` variables to enter its path, and never more. Unless `lams` is given,
            the default is 10, or half the variables if that is fewer.
        resamples: The number of half-samples, which is even.
        threshold: The share of them that must keep a variable: above 0.5, and at most 1.
        lams: The strengths to fit at. With no `q`, every variable that is kept at one of them counts.
        key: A JAX key or a seed. Without one, the halves are the same on every run.
    """
    task = read_task(X, y, model)
    lams = None if lams is None else read_strengths("lams", lams, 1)
    _check(task, lams, q, resamples, threshold)
    setup = set_up(task.sample, task.model, False)
    candidates, always = _roles(setup)
    variables = _variables(task)
    widths = np.bincount(variables[candidates])
    count = int(np.count_nonzero(widths))
    if count == 0:
        raise ValueError("X has no column to select: each one is constant, unpenalised or held by its bounds")
    if q is not None and q > count:
        raise ValueError(f"q is {q}, but there are only {count} variables to select from")
    if q is None and lams is None:
        q = min(DEFAULT_BUDGET, max(count // 2, 1))

    grid = _grid(task, setup) if lams is None else -np.sort(-lams)
    held = np.asarray(setup.shell.regulariser.penalised).reshape(len(always) + 1, -1)[1:, 0] & always
    subsamples = Subsamples(task, setup, grid, None if q is None else int(np.sort(widths)[-q:].sum() + held.sum()))
    counts, failed, sizes = np.zeros((len(grid), len(always))), np.zeros((resamples, len(grid)), bool), []
    random, longest = generator(key), 0
    batch = 2 * max(BATCH_ENTRIES // (2 * sum(task.sample.X.shape)), 8)
    with Progress("refitting", -(-resamples // batch)) as progress:
        for done, start in enumerate(range(0, resamples, batch), 1):
            halves = np.concatenate([_pair(task, random) for _ in range(min(batch, resamples - start) // 2)])
            for b, path in enumerate(subsamples.paths(halves), start):
                first, kept = _first_to_enter(path, candidates, variables, q)
                counts[:, first] += kept[np.minimum(np.arange(len(grid)), len(kept) - 1)]
                failed[b, : len(kept)], longest = ~path.converged, max(longest, len(kept))
                sizes.append(len(first))
            progress.report(done)
    warn_unconverged(grid, ~failed.any(axis=0), where=f" in {failed.any(axis=1).sum()} of {resamples} half-samples")

    if lams is None:
        places = np.arange(max(int(np.argmax(counts.any(axis=1))) - 1, 0), longest)
    else:
        places = np.argsort(np.argsort(-lams, stable=True))
    frequencies = np.where(always, 1.0, counts[places][:, variables] * candidates / resamples)
    frequency, size = frequencies.max(axis=0), np.mean(sizes) if q is None else float(q)
    arrays = {
        "lams": grid[places],
        "frequencies": frequencies,
        "frequency": frequency,
        "selected": frequency >= threshold,
        "candidates": candidates,
        "q": size,
        "threshold": float(threshold),
        "expected_false": size**2 / ((2 * threshold - 1) * count),
        "converged": ~failed.any(axis=1),
    }
    return StabilitySelection(**jax.device_put(arrays), names=task.schema.columns.names)


def _check(task: Task, lams: Any, q: Any, resamples: Any, threshold: Any) -> None:
    require_concrete("stability_selection", task, lams, q, threshold)
    if task.model.penalty.smooth:
        raise ValueError(f"penalty must set coefficients to zero, and {type(task.model.penalty).__name__} does not")
    if q is not None and not (isinstance(q, int | np.integer) and q >= 1):
        raise ValueError(f"q must be a whole number of at least 1, but is {q!r}. A grid goes in lams=")
    if not (isinstance(resamples, int | np.integer) and resamples >= 2 and resamples % 2 == 0):
        raise ValueError(f"resamples must be even and at least 2, because halves come in pairs, but is {resamples!r}")
    threshold = as_floats("threshold", threshold)
    if threshold.ndim or not 0.5 < threshold <= 1:
        raise ValueError(f"threshold must be above 0.5 and at most 1, but is {threshold}")
    if lams is not None:
        require("lams", lams, lams > 0, "be above 0, where every variable is kept")
    if (n := len(counted_rows(task))) < 4:
        raise ValueError(f"X must have at least 4 rows to be split into halves, but has {n}")


def _roles(setup: Setup) -> tuple[Bool[np.ndarray, "p"], Bool[np.ndarray, "p"]]:
    """The columns that the penalty decides on, and those that are in every fit."""
    box = jax.device_get(setup.shell.regulariser)
    moves, penalised, off_zero = (
        np.reshape(flags, (len(flags), -1))[1:].any(axis=1)
        for flags in (box.lower < box.upper, box.penalised, (box.lower > 0) | (box.upper < 0))
    )
    return moves & penalised & ~off_zero, (moves & ~penalised) | off_zero


def _variables(task: Task) -> Int[np.ndarray, "p"]:
    """A number for each column, which those that are selected as one share."""
    if (groups := groups_of(task.model)) is not None:
        return np.asarray(groups)
    owners = task.schema.columns.owners
    # The two indicators of a two-level column say the same thing, and would split its vote.
    return np.where(np.bincount(owners)[owners] == 2, np.searchsorted(owners, owners), np.arange(len(owners)))


def _grid(task: Task, setup: Setup) -> Float[np.ndarray, "L"]:
    """The default grid, begun twice as high, since chance correlations are stronger in half of the rows."""
    grid = np.asarray(default_grid(task, setup, None), float)
    ratio = grid[0] / grid[1]
    return np.concatenate([grid[0] * ratio ** np.arange(round(np.log(2) / np.log(ratio)), 0, -1), grid])


def _pair(task: Task, random: np.random.Generator) -> Int[np.ndarray, "2 m"]:
    """Two halves that share no row. Of an odd number of rows, one from the commoner class sits out."""
    rows = shuffled(task, counted_rows(task), random)
    if len(rows) % 2:
        rows = np.delete(rows, len(rows) // 2)
    halves = np.sort(rows.reshape(-1, 2).T.astype(np.int32))
    for half in halves:
        try:
            task.model.loss.check_fittable(task.y[half])
        except ValueError as error:
            raise ValueError(f"y has too few events for every half of the rows to be fitted. In one, {error}") from None
    return halves


def _first_to_enter(
    path: ShortPath, candidates: np.ndarray, variables: np.ndarray, q: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The first q candidates on a path, and where each is kept. Of those that enter together, the larger come first."""
    ever = np.flatnonzero(path.sizes.any(axis=0) & candidates[path.columns])
    entrants, owners = np.unique(variables[path.columns[ever]], return_inverse=True)
    sizes = np.zeros((len(entrants), len(path.sizes)))
    np.maximum.at(sizes, owners, path.sizes[:, ever].T)
    entry = np.argmax(sizes > 0, axis=1)
    first = np.lexsort((-sizes[np.arange(len(sizes)), entry], entry))[:q]
    return entrants[first], sizes[first].T > 0
