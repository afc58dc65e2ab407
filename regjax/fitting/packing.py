"""The points of a path on wide data, kept without the columns that are zero throughout."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from regjax.design.memory import aligned
from regjax.node import Node
from regjax.solvers.slots import Slots


class Packed(Node):
    """An array of L points of `width` coordinates, which are zero outside `index`. Indexing it gives whole points."""

    values: Float[Array, "L k ..."]
    index: Int[Array, "k"]
    width: int = dataclasses.field(metadata={"static": True})
    measured: bool = dataclasses.field(metadata={"static": True})
    """Whether the trail knows the pressure of the other columns at every strength."""

    @classmethod
    def of(cls, points: Float[Array, "L 1+p ..."] | Slots, room: int, measured: bool) -> "Packed | None":
        """In `room` columns, doubled as often as it takes. None if that comes to more than half of them."""
        if isinstance(points, Slots):
            kept, take = points.used(), points.take
        else:
            host = np.asarray(points)
            kept = np.bitwise_or.reduce(host.view(f"u{host.itemsize}")).reshape(host.shape[1], -1).any(axis=1)
            take = functools.partial(host.take, axis=1)
        kept[0] = True
        while room < kept.sum():
            room *= 2
        if 2 * room > len(kept):
            return None
        index = np.argsort(~kept, stable=True)[:room]
        return cls(take(index), index, len(kept), measured)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.values), self.width, *self.values.shape[2:])

    @property
    def ndim(self) -> int:
        return self.values.ndim

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, some: Any) -> Float[Array, "l 1+p ..."]:
        values = self.values[some]
        return jnp.zeros((len(values), *self.shape[1:]), values.dtype).at[:, self.index].set(values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return spread(self.values, np.asarray(self.index), self.width)


def spread(
    values: Float[Array, "L k ..."], index: Int[np.ndarray, "k"], width: int
) -> Float[np.ndarray, "L width ..."]:
    """The values at `index` among zeros. NumPy asks for huge pages, and so does this in a fraction of XLA's time."""
    whole = aligned((len(values), width, *values.shape[2:]), values.dtype, np.zeros)
    for row, some in zip(whole, np.asarray(values), strict=True):
        row[index] = some
    return whole
