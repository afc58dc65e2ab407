"""Products with a memory-mapped matrix, which NumPy reads a tile at a time in the order of its file."""

import dataclasses
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int

TILE_ENTRIES = 2**21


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

    def read(self, rows: Any, columns: Any = slice(None)) -> Float[np.ndarray, "r c"]:
        """Some rows and columns, each a slice or a list."""
        rows = rows if self.index is None else self.index[rows]
        listed = not isinstance(rows, slice) and not isinstance(columns, slice)
        tile = self.matrix[np.ix_(rows, columns) if listed else (rows, columns)]
        return np.subtract(tile, self.origin[columns], dtype=float)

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
        self, y: Float[np.ndarray, "n"], weights: Float[np.ndarray, "n"], lists: Int[np.ndarray, "K m"]
    ) -> Float[np.ndarray, "K 2+p 2+p"]:
        """Σ weightᵢ·aᵢaᵢᵀ for aᵢ = (1, xᵢ, yᵢ), over each list of rows. A row number of n is padding."""
        (n, p), lists = self.shape, np.sort(lists, axis=1)
        result = np.zeros((len(lists), p + 2, p + 2))
        for band in self._bands(p):
            tile = np.column_stack([np.ones(len(y[band])), self.read(band), y[band]])
            tile *= np.sqrt(weights[band], dtype=float)[:, None]
            for total, rows in zip(result, lists, strict=True):
                low, high = rows.searchsorted(np.array([band.start, min(band.stop, n)], rows.dtype))
                part = tile[rows[low:high] - band.start]
                total += part.T @ part
        return result

    def _bands(self, width: int) -> Iterator[slice]:
        """Runs of rows that make a tile of this many columns."""
        return _slices(self.shape[0], max(TILE_ENTRIES // max(width, 1), 1))


def _slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))
