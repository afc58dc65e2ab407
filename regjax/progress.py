"""A progress bar for long work, and a way for Ctrl-C to reach the threads that do it."""

import contextvars
import sys
import time
from concurrent.futures import CancelledError
from typing import Any, Self

DELAY = 2.0
_current: contextvars.ContextVar["Progress | None"] = contextvars.ContextVar("progress", default=None)


class Progress:
    """Work of `total` parts. Work that starts inside other work counts as one part of it, and shares its bar.

    The bar appears on a terminal once the outermost work has taken `DELAY` seconds. When that work ends, as it does
    on Ctrl-C, any thread still working inside it stops at its next report.
    """

    def __init__(self, label: str, total: float) -> None:
        self.label, self.total, self.done = label, total, 0.0
        self.parent, self.children = _current.get(), list[Progress]()
        self.started, self.ended = time.monotonic(), False
        self.bar: Any = None

    def __enter__(self) -> Self:
        self.token = _current.set(self)
        if self.parent is not None:
            self.parent.children.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.ended = True
        _current.reset(self.token)
        if self.parent is not None:
            self.parent.children.remove(self)
        if self.bar is not None:
            self.bar.close()

    @property
    def share(self) -> float:
        return min((self.done + sum(child.share for child in tuple(self.children))) / self.total, 1)

    def report(self, done: float | None = None) -> None:
        """Records how many parts are done. Only the thread that began the work should pass a count."""
        self.done = self.done if done is None else done
        if self.ended:
            raise CancelledError
        if self.parent is not None:
            self.parent.report()
        elif time.monotonic() - self.started > DELAY and sys.stderr is not None and sys.stderr.isatty():
            self._draw()

    def _draw(self) -> None:
        from tqdm import tqdm

        with tqdm.get_lock():
            if self.bar is None and not self.ended:
                shape = "{desc} {percentage:3.0f}%|{bar}| {remaining} left"
                self.bar = tqdm(desc=self.label, total=1, initial=self.share, leave=False, bar_format=shape, miniters=0)
            if self.bar is not None:
                self.bar.update(max(self.share - self.bar.n, 0))
