"""A dense matrix whose rows are spread over a mesh of devices, and stay there.

XLA splits a product with such a matrix by itself. What it cannot split is a loop over chunks of rows, or a list of
rows, so each device runs those on its own part and only the sums travel.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int

from regjax.design.base import Design
from regjax.design.dense import Dense


def mesh_of(array: Any) -> Any:
    """The mesh that an array lies on, if any. Under a trace it is an abstract one."""
    if not isinstance(array, jax.Array):
        return None
    sharding: Any = jax.typeof(array).sharding if isinstance(array, jax.core.Tracer) else array.sharding
    spread = isinstance(sharding, NamedSharding) and not sharding.mesh.empty
    return sharding.mesh if spread and AxisType.Manual not in sharding.mesh.axis_types else None


def row_axes(X: Array) -> tuple[str, ...]:
    """The axes of X's mesh that its rows are split over. Where it does not say, as under a trace, all that fit."""
    mesh = mesh_of(X)
    spec: Any = () if isinstance(X, jax.core.Tracer) else X.sharding.spec  # type: ignore[attr-defined]
    if len(spec) and spec[0]:
        return spec[0] if isinstance(spec[0], tuple) else (spec[0],)
    axes: list[str] = []
    for name, size in mesh.shape.items():
        if len(X) % (size * math.prod(mesh.shape[axis] for axis in axes)) == 0:
            axes.append(name)
    return tuple(axes)


def dense_design(values: Float[Array, "n p"]) -> Dense:
    """The design for an array: `Sharded` if it lies on a mesh whose axes are automatic."""
    mesh = mesh_of(values)
    if mesh is None or AxisType.Explicit in mesh.axis_types:
        return Dense(values)
    return Sharded(values, mesh, row_axes(values))


class Sharded(Dense):
    """X with its rows split evenly over these `axes` of a mesh."""

    mesh: Any = dataclasses.field(metadata={"static": True})
    axes: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @property
    def factorised(self) -> bool:
        return False

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return self._pinned(super().times(coef))

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return super().transposed_times(self._pinned(values))

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return self._pinned(super().columns(index).T).T

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        return self._summed(Dense.gram, weights) if index is None else super().gram(weights, index)

    def cross_products(
        self, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "m"] | None = None
    ) -> Float[Array, "2+p 2+p"]:
        if rows is not None:
            weights = weights * jnp.zeros_like(weights).at[rows].add(1, mode="drop")
        return self._summed(Design.cross_products, y, weights)

    def local_rows(self, rows: Int[np.ndarray, "K m"]) -> Int[np.ndarray, "D K l"]:
        """Lists of rows, cut up by the part that holds them and numbered within it. Both are padded with their n."""
        parts = math.prod(self.mesh.shape[axis] for axis in self.axes)
        size = self.shape[0] // parts
        lists = [[some[some // size == part] % size for some in rows] for part in range(parts)]
        longest = max(len(some) for own in lists for some in own)
        return np.array([[np.pad(a, (0, longest - len(a)), constant_values=size) for a in own] for own in lists])

    def products_of(
        self, y: Float[Array, "n"], weights: Float[Array, "n"], local_rows: Int[Array, "D K l"]
    ) -> Float[Array, "K 2+p 2+p"]:
        """The cross products of each list of rows, which read no others."""

        def of_part(part: Dense, y: Array, weights: Array, lists: Array) -> Array:
            return lax.map(lambda rows: part.cross_products(y, weights, rows), lists[0])

        return self._summed(of_part, y, weights, local_rows)

    def _pinned(self, by_row: Array) -> Array:
        """Keeps an array beside the rows that it belongs to, so that XLA never moves X to meet it."""
        return lax.with_sharding_constraint(by_row, NamedSharding(self.mesh, PartitionSpec(self.axes)))

    def _summed(self, function: Callable[..., Array], *by_row: Array) -> Array:
        """The sum over the parts of function(part, *its share of each array)."""

        def local(values: Array, *shares: Array) -> Array:
            return function(Dense(values), *shares)[None]

        rows = PartitionSpec(self.axes)
        parts = jax.shard_map(local, mesh=self.mesh, in_specs=rows, out_specs=rows, check_vma=False)
        return parts(self.values, *by_row).sum(axis=0)
