import numpy as np
import pytest

import regjax as rj
from regjax.fitting import stages
from tests.oracles import LOSSES, sample


@pytest.mark.parametrize(("shape", "solver"), [((60, 4), None), ((30, 220), None), ((60, 4), rj.solvers.FISTA())])
def test_pausing_changes_nothing(shape, solver, monkeypatch):
    X, y = sample("logistic", *shape)
    model = {"loss": LOSSES["logistic"], "solver": solver, "lams": np.geomspace(0.3, 0.03, 40)}
    straight, calls, extend = rj.path(X, y, **model), [], stages._resume
    monkeypatch.setattr(stages, "ENTRIES_BETWEEN_PAUSES", 120_000)
    monkeypatch.setattr(stages, "_resume", lambda *arguments: calls.append(1) or extend(*arguments))
    paused = rj.path(X, y, **model)
    assert len(calls) > 1
    np.testing.assert_allclose(paused.coef, straight.coef, atol=1e-12)
    assert solver is None or np.array_equal(paused.steps, straight.steps)
