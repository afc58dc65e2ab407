"""NumPy's work on the pieces of a large matrix, shared among the host's cores."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from regjax.devices import cores

S = TypeVar("S")
T = TypeVar("T")
MOST_THREADS = 16
_in_use = Lock()


def workers() -> int:
    return min(cores(), MOST_THREADS)


def on_threads(function: Callable[[S], T], pieces: Sequence[S]) -> Iterator[T]:
    """The function's results in order, with NumPy silent on what overflows or is not a number.

    BLAS gets one thread for each piece. Its own would spin afterwards, on the cores that XLA needs next.
    """

    def quiet(piece: S) -> T:
        with np.errstate(all="ignore"):
            return function(piece)

    # The limit is the whole process's, so two calls at once could leave it at 1.
    with _in_use, _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers()) as pool:
        yield from (pool.map if len(pieces) > 1 else map)(quiet, pieces)


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
