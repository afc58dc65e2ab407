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

    count = workers()
    # The limit is the whole process's, so two calls at once could leave it at 1.
    with _in_use, _libraries().limit(limits=1, user_api="blas"):
        # The caller takes a share, and any piece that no helper has begun. So a forked process, with none, gets by.
        futures = [_helpers().submit(quiet, piece) if i % count else None for i, piece in enumerate(pieces)]
        try:
            for i, piece in enumerate(pieces):
                future, futures[i] = futures[i], None
                yield quiet(piece) if future is None or future.cancel() else future.result()
        finally:
            for future in filter(None, futures):
                future.cancel()


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    """They are kept, since starting a thread on busy cores can take a millisecond."""
    return ThreadPoolExecutor(max(workers() - 1, 1), "regjax")


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
