"""Host memory: arrays that JAX adopts without a copy, and the refusal of jobs that cannot fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from regjax import precision

ALWAYS_FITS = 2**28
ALIGNMENT = 64


def aligned(shape: tuple[int, ...], dtype: Any, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """An array that starts on a multiple of `ALIGNMENT` bytes. JAX would copy any other."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = make(size + ALIGNMENT, np.uint8)
    skip = -memory.ctypes.data % ALIGNMENT
    return memory[skip : skip + size].view(dtype).reshape(shape)


class Scratch(np.ndarray):
    """An `aligned` array that no caller has seen, and which may therefore be written over."""


def scratch(shape: tuple[int, int], dtype: Any = float) -> Scratch:
    needed = np.dtype(dtype).itemsize * math.prod(shape)
    require_memory(needed, f"X of shape {shape}", "Use fewer rows or columns, or a sparse matrix")
    return aligned(shape, dtype).view(Scratch)


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Raises a ValueError if `job` needs more bytes than the host has available. An accelerator speaks for itself."""
    if needed <= ALWAYS_FITS or precision.accelerated():
        return
    import psutil

    if needed > (available := psutil.virtual_memory().available):
        raise ValueError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB is available. {remedy}"
        )
