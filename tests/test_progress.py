import contextvars
import io
import sys
from concurrent.futures import CancelledError

import pytest

from regjax import progress
from regjax.progress import Progress


@pytest.mark.parametrize(("terminal", "delay", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_one_bar_shows_on_a_terminal_after_the_delay(terminal, delay, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", delay)
    with Progress("outer", 4), Progress("inner", 10) as inner:
        inner.report(8)
    assert ("outer  20%" in stream.getvalue()) == shown
    assert "inner" not in stream.getvalue()


def test_work_inside_interrupted_work_stops_at_its_next_report():
    with pytest.raises(KeyboardInterrupt), Progress("outer", 2):
        worker = contextvars.copy_context().run(Progress, "inner", 10)
        worker.report(1)
        raise KeyboardInterrupt
    with pytest.raises(CancelledError):
        worker.report(2)
