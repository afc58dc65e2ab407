import numpy as np

from regjax.fitting import copies
from regjax.fitting.model import read_task
from regjax.fitting.setup import set_up


def spare(X, y):
    task = read_task(X, y, {})
    return np.asarray(copies.spare_copies(task.sample, set_up(task.sample, task.model, False)))[1:]


def test_a_spare_column_always_has_a_copy_that_is_kept():
    random = np.random.default_rng(0)
    originals, sources = random.normal(size=(30, 40)), np.arange(200) % 40
    found = spare(originals[:, sources] * random.choice([-2.0, 1.0], 200), random.normal(size=30))
    assert set(sources[~found]) == set(range(40)) and found.sum() >= 140


def test_columns_with_no_ties_need_no_pass(monkeypatch):
    monkeypatch.setattr(copies, "_by_probe", None)
    random = np.random.default_rng(0)
    assert not spare(random.normal(size=(30, 200)), random.normal(size=30)).any()
