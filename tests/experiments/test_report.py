import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest


@pytest.fixture
def report():
    with matplotlib.rc_context():  # the module sets the experiments' style
        return runpy.run_path(str(Path(__file__).parents[2] / "experiments/report.py"))["Report"]("A title")


def test_agreement_prints_both_numbers_and_exits_with_zero(report, capsys):
    report.equal("a number", 2.0, 2.01, atol=0.1)
    with pytest.raises(SystemExit) as stop:
        report.finish()
    assert stop.value.code == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["a", "number", "2", "2.01", "ok"]


@pytest.mark.parametrize(
    ("method", "values"),
    [
        ("equal", ([1, 2], [1, 2.001])),
        ("equal", (np.nan, np.nan)),
        ("equal", (1, np.zeros(0))),
        ("below", (1, np.nan)),
        ("above", (0, np.array([1, 0]))),
        ("holds", (False,)),
    ],
)
def test_a_mismatch_exits_with_an_error(report, capsys, method, values):
    getattr(report, method)("a claim", *values)
    with pytest.raises(SystemExit) as stop:
        report.finish()
    assert stop.value.code and "MISMATCH" in capsys.readouterr().out
