import numpy as np
import pytest

import regjax as rj
from regjax.fitting.model import read_task
from regjax.fitting.setup import set_up
from regjax.selection.subsamples import Subsamples


@pytest.mark.parametrize("seed", range(3))
def test_the_screen_finds_every_column_however_wrong_the_guess(seed, monkeypatch):
    random = np.random.default_rng(seed)
    X = random.standard_t(3, size=(80, 300))
    X[:, 200:] = random.random((80, 100)) < 0.05
    y, weights = X[:, :3].sum(axis=1) + random.normal(size=80), random.uniform(0.1, 3, 80)
    model = {
        "standardize": random.random(300) < 0.8,
        "bounds": (np.where(np.arange(300) % 2, 0, -np.inf), np.inf),
        "penalty": rj.penalties.Lasso(factors=random.uniform(0.5, 2, 300)),
    }
    task, lams = read_task(X, y, {"weights": weights, **model}), np.geomspace(10, 0.05, 40)
    subsamples = Subsamples(task, set_up(task.sample, task.model, False), lams, 5)
    monkeypatch.setattr(subsamples.screen, "promises", lambda subsets, prices: random.random(prices.shape))
    subsets = np.sort([random.permutation(80)[:40] for _ in range(12)])
    for rows, path in zip(subsets, subsamples.paths(subsets), strict=True):
        expected = np.asarray(rj.path(X[rows], y[rows], lams, weights=weights[rows], **model).coef) != 0
        kept = np.zeros((len(path.sizes), 300), bool)
        kept[:, path.columns] = path.sizes > 0
        assert len(path.columns) < 300 and kept[-1].sum() > 5
        np.testing.assert_array_equal(kept, expected[: len(kept)])
