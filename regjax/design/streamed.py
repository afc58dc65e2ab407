"""A memory-mapped matrix that stays in its file. Each product is a call back to NumPy, which reads it in tiles."""

import dataclasses
import itertools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from regjax.design.base import Design
from regjax.design.memory import require_memory
from regjax.design.tiles import Tiles
from regjax.precision import working_dtype

_open: dict[int, Tiles] = {}
_keys = itertools.count()


class Streamed(Design):
    """The matrix of a `Tiles`, or of its rows in `index`.

    Compiled code knows the file by a number. So it serves every file of this shape, and keeps none of them open.
    """

    key: Int[Array | np.ndarray, ""]
    index: Int[Array, "m"] | None
    size: tuple[int, int] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, tiles: Tiles) -> "Streamed":
        key = np.array(next(_keys), np.int32)
        _open[int(key)] = tiles
        weakref.finalize(key, _open.pop, int(key))
        return cls(key, None, tiles.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    @property
    def copied(self) -> bool:
        return False

    @property
    def factorised(self) -> bool:
        return False

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return self._ask(Tiles.times, (*coef.T.shape[:-1], self.size[0]), coef.T, batched=True).T

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return self._ask(Tiles.transposed_times, (*values.T.shape[:-1], self.size[1]), values.T, batched=True).T

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        index = jnp.arange(self.size[1]) if index is None else index
        job = f"A working set of {len(index):,} of the memory-mapped X's columns"
        require_memory(3 * 8 * len(index) * self.size[0], job, "Use fewer rows or columns, or larger strengths")
        return self._ask(Tiles.columns, (len(index), self.size[0]), index)

    def rows(self, index: Int[Array, "m"]) -> "Streamed":
        return Streamed(self.key, index if self.index is None else self.index[index], (len(index), self.size[1]))

    def moments(self, weights: Float[Array, "n"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        mean, variance = self._ask(Tiles.moments, (2, self.size[1]), weights)
        return mean, variance

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        index = jnp.arange(self.size[1]) if index is None else index
        return self._ask(Tiles.gram, (len(index), len(index)), weights, index)

    def cross_products(
        self, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "m"] | None = None
    ) -> Float[Array, "2+p 2+p"]:
        return self.products_of(y, weights, (jnp.arange(len(y)) if rows is None else rows)[None])[0]

    def products_of(
        self, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "K m"]
    ) -> Float[Array, "K 2+p 2+p"]:
        """The cross products of each list of rows, from one pass over the file."""
        return self._ask(Tiles.cross_products, (len(rows), self.size[1] + 2, self.size[1] + 2), y, weights, rows)

    def _ask(self, method: Callable[..., Any], shape: tuple[int, ...], *arrays: Array, batched: bool = False) -> Array:
        """A method of the tiles. One that is `batched` takes all the lanes of a `vmap` in one pass."""
        dtype = working_dtype()

        def answer(key: Array, index: Array | None, *arrays: Array) -> np.ndarray:
            tiles = _open[np.asarray(key).item()]
            tiles = tiles if index is None else dataclasses.replace(tiles, index=np.asarray(index).ravel())
            with np.errstate(all="ignore"):
                return method(tiles, *map(np.asarray, arrays)).astype(dtype, copy=False)

        result, lanes = jax.ShapeDtypeStruct(shape, dtype), "expand_dims" if batched else "sequential"
        return jax.pure_callback(answer, result, self.key, self.index, *arrays, vmap_method=lanes)
