"""Letting a sweep hear whether the fits inside it converged, even where their flags are not returned."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from jax.extend.core import get_opaque_trace_state
from jaxtyping import ArrayLike

_listener: ContextVar[tuple[Any, list[ArrayLike]] | None] = ContextVar("listener", default=None)


def announce(converged: ArrayLike) -> None:
    """Hands a fit's flags to the listener. Flags from a deeper `jit` or `vmap` cannot leave it, and are dropped."""
    listener = _listener.get()
    if listener is not None and listener[0] == get_opaque_trace_state():
        listener[1].append(converged)


@contextlib.contextmanager
def listening() -> Iterator[list[ArrayLike]]:
    """Collects the flags that are announced within the block."""
    flags: list[ArrayLike] = []
    token = _listener.set((get_opaque_trace_state(), flags))
    try:
        yield flags
    finally:
        _listener.reset(token)
