"""Products with a matrix in a file or on the host, which NumPy reads a tile at a time in the order of its storage."""

import dataclasses
import mmap
import threading
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from regjax.design.threads import on_threads, workers

TILE_ENTRIES = 2**21
CACHED_ENTRIES = 2**18


def is_mapped(X: Any) -> bool:
    """Whether X is a matrix of real numbers that lies in a file: a `numpy.memmap`, or a view of one."""
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.dtype.kind not in "biuf" or np.ma.isMaskedArray(X):
        return False
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


@dataclasses.dataclass(frozen=True)
class Tiles:
    """matrix − origin, or its rows in `index`. Tiles are float64, whatever the file holds."""

    matrix: np.ndarray
    origin: Float[np.ndarray, "p"]
    index: Int[np.ndarray, "m"] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.matrix if self.index is None else self.index), self.matrix.shape[1]

    def read(self, rows: Any, columns: Any = slice(None), out: np.ndarray | None = None) -> Float[np.ndarray, "r c"]:
        """Some rows and columns, each a slice or a list."""
        rows = rows if self.index is None else self.index[rows]
        listed = not isinstance(rows, slice) and not isinstance(columns, slice)
        tile = self.matrix[np.ix_(rows, columns) if listed else (rows, columns)]
        return np.subtract(tile, self.origin[columns], out=out, dtype=float)

    def __iter__(self) -> Iterator[tuple[slice, slice, Float[np.ndarray, "r c"]]]:
        """Each tile's rows, columns and values."""
        (n, p), strides = self.shape, np.abs(self.matrix.strides)
        height = min(n, TILE_ENTRIES) if strides[0] < strides[1] else max(TILE_ENTRIES // p, 1)
        for columns in _slices(p, max(TILE_ENTRIES // height, 1)):
            for rows in _slices(n, height):
                yield rows, columns, self.read(rows, columns)

    def times(self, coef: Float[np.ndarray, "... p"]) -> Float[np.ndarray, "... n"]:
        flat = coef.reshape(-1, coef.shape[-1])
        result, used = np.zeros((len(flat), self.shape[0])), np.flatnonzero(flat.any(axis=0))
        if 8 * len(used) < self.shape[1]:
            for rows in self._bands(len(used)):
                result[:, rows] = flat[:, used] @ self.read(rows, used).T
        else:
            for rows, columns, tile in self:
                result[:, rows] += flat[:, columns] @ tile.T
        return result.reshape(*coef.shape[:-1], -1)

    def transposed_times(self, values: Float[np.ndarray, "... n"]) -> Float[np.ndarray, "... p"]:
        flat = values.reshape(-1, values.shape[-1])
        result = np.zeros((len(flat), self.shape[1]))
        for rows, columns, tile in self:
            result[:, columns] += flat[:, rows] @ tile
        return result.reshape(*values.shape[:-1], -1)

    def columns(self, index: Int[np.ndarray, "k"]) -> Float[np.ndarray, "k n"]:
        result = np.empty((len(index), self.shape[0]))
        for rows in self._bands(len(index)):
            result[:, rows] = self.read(rows, index).T
        return result

    def moments(self, weights: Float[np.ndarray, "n"]) -> Float[np.ndarray, "2 p"]:
        """The columns' means and variances. The origin is typical of the rows, so one pass loses few digits."""
        mean, square = np.zeros((2, self.shape[1]))
        for rows, columns, tile in self:
            mean[columns] += weights[rows] @ tile
            square[columns] += weights[rows] @ np.square(tile, out=tile)
        return np.stack([mean, np.maximum(square - mean**2, 0)])

    def gram(self, weights: Float[np.ndarray, "n"], index: Int[np.ndarray, "k"]) -> Float[np.ndarray, "k k"]:
        result = np.zeros((len(index), len(index)))
        columns = slice(None) if np.array_equal(index, np.arange(self.shape[1])) else index
        for rows in self._bands(len(index)):
            tile = self.read(rows, columns)
            result += (tile.T * weights[rows]) @ tile
        return result

    def cross_products(
        self,
        y: Float[np.ndarray, "n"],
        weights: Float[np.ndarray, "n"] | None,
        lists: Int[np.ndarray, "K m"] | None = None,
    ) -> Float[np.ndarray, "K 2+p 2+p"]:
        """Σ weightᵢ·aᵢaᵢᵀ for aᵢ = (1, xᵢ, yᵢ), over all rows or each list. A row number of n is padding."""
        (n, p), count = self.shape, 1 if lists is None else len(lists)
        # A tile stays in cache, unless it would then have so few rows that adding up its product took as long.
        height = count * min(max(CACHED_ENTRIES // p, 4 * p), max(TILE_ENTRIES // p, 1))
        bands = -(-n // height)
        edges = np.linspace(0, n, 1 + (bands if bands == 1 else bands + -bands % workers()), dtype=int)
        pieces: list[Any] = [slice(low, high) for low, high in pairwise(edges)]
        if lists is not None:
            parts = (np.split(rows, rows.searchsorted(edges[1:].astype(rows.dtype)))[:-1] for rows in np.sort(lists))
            pieces = list(chain.from_iterable(zip(*parts, strict=True)))
        roots = None if weights is None or (weights == 1).all() else np.sqrt(weights, dtype=float)
        kept = threading.local()

        def product(rows: Any) -> Float[np.ndarray, "2+p 2+p"]:
            target = y[rows]
            if getattr(kept, "room", -1) < len(target):  # a thread keeps its tile, since fresh memory is slow to touch
                kept.room = len(target) + len(target) // 8
                kept.tile = np.empty_like(self.matrix, float, shape=(kept.room, p + 2))
            tile = kept.tile[: len(target)]
            tile[:, 0], tile[:, -1] = 1, target
            self.read(rows, out=tile[:, 1:-1])
            if roots is not None:
                tile *= roots[rows, None]
            return tile.T @ tile

        result = np.zeros((count, p + 2, p + 2))
        with np.errstate(all="ignore"):
            for i, part in enumerate(on_threads(product, pieces)):
                result[i % count] += part
        return result

    def _bands(self, width: int) -> Iterator[slice]:
        """Runs of rows that make a tile of this many columns."""
        return _slices(self.shape[0], max(TILE_ENTRIES // max(width, 1), 1))


def _slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))
