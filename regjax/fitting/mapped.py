"""A memory-mapped X: when it is left in its file, and how it is checked there."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from regjax.arguments import is_traced
from regjax.design.memory import require_memory
from regjax.design.streamed import Streamed
from regjax.design.tiles import Tiles
from regjax.fitting.compressed import refuse_entry
from regjax.fitting.shifting import typical_row
from regjax.fitting.sizes import MAX_WHOLE
from regjax.precision import working_dtype

LOADED_ENTRIES = 2**23
"""A file with no more numbers than this is read into memory, where every product is faster."""


def streams(X: np.ndarray, arguments: dict[str, Any]) -> bool:
    """Whether to leave X in its file.

    The squared loss reads it a few times in all. Another loss, or a ridge with no Gram matrix, reads it twice for each
    step, so X is loaded if it can be. Derivatives, which a trace and some solvers take, cannot pass through NumPy.
    """
    if X.size <= LOADED_ENTRIES or arguments.get("solver") is not None or is_traced(list(arguments.values())):
        return False
    screened = not getattr(arguments.get("penalty"), "smooth", False)
    if getattr(arguments.get("loss"), "quadratic", True) and (screened or X.shape[1] < min(len(X), MAX_WHOLE)):
        return True
    try:
        require_room(X)
    except ValueError:
        return True
    return False


def require_room(X: np.ndarray) -> None:
    """Refuses to load a file that the memory cannot hold, along with the copy that is made of it."""
    remedy = "Only fit, path, lam_max, cross_validate and predict stream a file, with the default solver and no trace"
    require_memory(2 * 8 * X.size, f"Loading the memory-mapped X of shape {X.shape}", remedy)


class Mapped(np.ndarray):
    """A view of a memory-mapped matrix that tells the functions which read X to stream it."""

    matrix: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> "Mapped":
        view = X.view(cls)
        view.matrix = np.asarray(X)  # not a view of the view, which the open file would then keep alive
        return view

    def shifted(self, rows: Int[np.ndarray, "3"] | None) -> tuple[Streamed, Float[np.ndarray, "p"]]:
        """The checked design of X less the median of these rows, if any, and that median."""
        matrix, square = self.matrix, 0.0
        origin = np.zeros(self.shape[1]) if rows is None else typical_row(matrix, rows)
        with np.errstate(invalid="ignore", over="ignore"):
            for _, _, tile in (tiles := Tiles(matrix, origin)):
                square += np.einsum("ij,ij->", tile, tile)
                if not square <= np.finfo(working_dtype()).max:
                    _require_finite(matrix)
                    raise ValueError(
                        f"X has values so large that their squares overflow {working_dtype()}. Rescale its columns"
                    )
        self.design = Streamed.of(tiles)  # which keeps the file open for work that is still running
        return self.design, origin


def _require_finite(X: np.ndarray) -> None:
    for rows, columns, tile in Tiles(X, np.zeros(X.shape[1])):
        if not (finite := np.isfinite(tile)).all():
            i, j = np.argwhere(~finite)[0]
            refuse_entry(1, tile[i, j], rows.start + i, columns.start + j, None)
