"""Results over a grid, labelled by its axes."""

from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, PyTree

if TYPE_CHECKING:
    import pandas as pd


class Sweep(eqx.Module):
    """What a function returned at every point of a grid."""

    results: PyTree
    """The function's result, with the grid's axes in front of each array."""
    converged: Bool[np.ndarray, "..."]
    """Whether every fit at each point converged."""
    labels: tuple[np.ndarray, ...]
    names: tuple[str, ...] = eqx.field(static=True)
    looped: tuple[str, ...] = eqx.field(static=True)
    """The axes that were looped over, and not vmapped."""

    @property
    def axes(self) -> dict[str, np.ndarray]:
        """Each axis's labels, in the order of the results' dimensions."""
        return dict(zip(self.names, self.labels, strict=True))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    def __repr__(self) -> str:
        sizes = [f"{name}: {len(labels)}" + " looped" * (name in self.looped) for name, labels in self.axes.items()]
        failed = np.size(self.converged) - np.count_nonzero(self.converged)
        return f"Sweep({', '.join(sizes)}{f'; {failed} not converged' if failed else ''})"

    def sel(self, /, **labels: Any) -> "Sweep":
        """The part of the sweep at these labels, without their axes."""
        if unknown := labels.keys() - set(self.names):
            raise ValueError(f"there is no axis {min(unknown)!r}. The axes are {', '.join(self.names)}")
        index = tuple(
            _find(name, axis, labels[name]) if name in labels else slice(None) for name, axis in self.axes.items()
        )
        kept = {name: axis for name, axis in self.axes.items() if name not in labels}
        results = jax.tree.map(lambda leaf: leaf[index] if eqx.is_array(leaf) else leaf, self.results)
        looped = tuple(name for name in self.looped if name in kept)
        return Sweep(results, self.converged[index], tuple(kept.values()), tuple(kept), looped)

    def frame(self, *columns: str) -> "pd.DataFrame":
        """A tidy table, with a column for each axis and for each result that is one number per point.

        Naming `columns` picks among the results. One that is an array gets a row per entry, numbered in "index".
        """
        import pandas as pd

        leaves, rank = _named(self.results), len(self.shape)
        if unknown := set(columns) - leaves.keys():
            raise ValueError(f"there is no result {min(unknown)!r}. The results are {', '.join(leaves)}")
        numbers = [name for name, leaf in leaves.items() if leaf.ndim == rank and leaf.dtype != object]
        chosen = list(columns) or numbers or list(leaves)
        inner = {leaves[name].shape[rank:] for name in chosen} - {()}
        if len(inner) > 1:
            raise ValueError(f"the results {', '.join(chosen)} differ in shape. Name those of one shape as the columns")
        entries = inner.pop() if inner else ()
        index = np.indices(self.shape + entries).reshape(rank + len(entries), int(np.prod(self.shape + entries)))
        table = {name: axis[place] for (name, axis), place in zip(self.axes.items(), index, strict=False)}
        others = {f"index_{i}" if len(entries) > 1 else "index": place for i, place in enumerate(index[rank:])}
        for name, values in [
            *others.items(),
            *((name, leaves[name][(*index[: leaves[name].ndim],)]) for name in chosen),
        ]:
            table[f"{name}_result" if name in table else name] = np.broadcast_to(values, index.shape[1:])
        return pd.DataFrame(table)


def _find(name: str, axis: np.ndarray, label: Any) -> int:
    if axis.dtype.kind == "f" and not isinstance(label, str):
        matches = np.isclose(axis, label, rtol=1e-12, atol=0)  # a grid's 0.3 may be 0.30000000000000004
    else:
        matches = np.array([entry == label for entry in axis])
    if not matches.any():
        raise ValueError(f"axis {name!r} has no label {label!r}. Its labels are {axis}")
    return int(np.argmax(matches))


def _named(results: PyTree) -> dict[str, np.ndarray]:
    """The arrays in a result, each under the keys that lead to it."""
    named = {}
    for keys, leaf in jax.tree.leaves_with_path(results):
        if eqx.is_array(leaf):
            # A fit keeps its numbers in `estimates`, and shows them as its own attributes.
            shown = tuple(key for key in keys if key != jax.tree_util.GetAttrKey("estimates"))
            named[jax.tree_util.keystr(shown, simple=True, separator=".") or "value"] = np.asarray(leaf)
    return named
