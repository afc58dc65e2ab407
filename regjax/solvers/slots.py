"""A trail's points as their working sets found them, which takes far less memory than rows as long as X's."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from regjax.design.memory import aligned
from regjax.node import Node
from regjax.objective.risk import Point


class Slots(Node):
    """L points of `width` coordinates. Each is zero outside its own row of `index`.

    The methods that return NumPy's arrays are for use outside a trace.
    """

    values: Float[Array, "L k ..."]
    index: Int[Array, "L k"]
    width: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def empty(cls, x: Point, length: int, capacity: int) -> "Slots":
        values = jnp.zeros((length, capacity, *x.shape[1:]), x.dtype)
        return cls(values, jnp.zeros(values.shape[:2], jnp.int32), len(x))

    def __getitem__(self, i: Int[Array, ""]) -> Point:
        return jnp.zeros((self.width, *self.values.shape[2:]), self.values.dtype).at[self.index[i]].add(self.values[i])

    def widened(self, capacity: int) -> "Slots":
        def padded(old: Array) -> Array:
            return jax.device_put(np.pad(old, [(0, 0), (0, capacity - old.shape[1]), *[(0, 0)] * (old.ndim - 2)]))

        return jax.tree.map(padded, self)

    def used(self) -> Bool[np.ndarray, "width"]:
        """The coordinates that some point does not hold at zero."""
        used = np.zeros(self.width, bool)
        used[self._entries[1]] = True
        return used

    def take(self, index: Int[np.ndarray, "m"] | None = None) -> Float[np.ndarray, "L m ..."]:
        """The points over all the coordinates, or over some that include those `used`."""
        rows, places, values = self._entries
        if index is not None:
            slot = np.empty(self.width, int)
            slot[index] = np.arange(len(index))
            places = slot[places]
        shape = (len(self.values), self.width if index is None else len(index), *values.shape[1:])
        points = aligned(shape, values.dtype, np.zeros)
        points[rows, places] = values
        return points

    @functools.cached_property
    def _entries(self) -> tuple[Int[np.ndarray, "e"], Int[np.ndarray, "e"], Float[np.ndarray, "e ..."]]:
        """The point, the coordinate and the value of all that is not zero."""
        values, index = np.asarray(self.values), np.asarray(self.index)
        filled = np.flatnonzero(values != 0 if values.ndim == 2 else values.any(axis=2))
        return filled // index.shape[1], index.ravel()[filled], values.reshape(index.size, *values.shape[2:])[filled]


def stored(points: Array | Slots, places: Int[Array, "B"], index: Int[Array, "k"], values: Array) -> Array | Slots:
    """The points with these rows replaced by a working set's. A place past the end is left out."""
    if isinstance(points, Slots):
        new = Slots(values, index, points.width)
        return jax.tree.map(lambda old, new: old.at[places].set(new, mode="drop"), points, new)
    cleared = points.at[places].set(0, mode="drop")  # an earlier stage may have left points there
    return cleared.at[places[:, None], index].set(values, mode="drop")
