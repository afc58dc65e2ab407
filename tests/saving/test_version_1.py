"""Files in version 1 of the format, which every release must read. Never change them."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from regjax import load, save

FOLDER = Path(__file__).with_name("version_1")


def test_a_logistic_fit_with_levels_predicts_what_its_numbers_say():
    fit, early, late = load(FOLDER / "logistic.json"), datetime.date(2020, 1, 1), datetime.date(2024, 2, 29)
    X = pd.DataFrame({"since": pd.Categorical([early, late, late]), "income": [2, 8, -16]})
    X["region"] = ["01", "10", "02"]
    eta = [-0.75 - 0.125 * 2 + 0.5, -0.75 - 0.125 * 8 - 1.5 + 0.25, -0.75 + 0.125 * 16 + 0.25]
    assert fit.predict(X, kind="link").tolist() == eta
    np.testing.assert_allclose(fit.predict(X), expit(eta), rtol=1e-15)
    assert fit.predict(X, kind="class").tolist() == ["paid", "paid", "unpaid"]
    assert fit.names == ("income", "region=01", "region=02", "region=10", "since=2020-01-01", "since=2024-02-29")
    assert fit.aic == 200 * 1.0 + 2 * (4 + 1)


def test_a_poisson_path_with_an_offset_predicts_what_its_numbers_say():
    path, X = load(FOLDER / "poisson_path.json"), np.array([[1.0, 9, 4], [2, 9, 0]])
    eta = [[0.5 + 1, 0.5 + 2], [0.25 + 0.5 - 1 + 1, 0.25 + 1 + 2]]
    np.testing.assert_allclose(path.predict(X, offset=[1, 2]), np.exp(eta), rtol=1e-15)
    np.testing.assert_array_equal(path.gap, [np.nan, np.inf])
    assert path.converged.tolist() == [True, False]
    with pytest.raises(ValueError, match="offset is missing"):
        path.predict(X)
    with pytest.raises(ValueError, match="not known"):
        path.best("bic")


def test_a_multinomial_fit_predicts_what_its_numbers_say():
    fit, X = load(FOLDER / "multinomial.json"), pd.DataFrame({"a": [2.0, -2.0], "b": [5.0, 5.0]})
    np.testing.assert_allclose(fit.predict(X), softmax([[2.5, -0.5, -2], [-1.5, 0.5, 1]], axis=1), rtol=1e-15)
    assert fit.predict(X, kind="class").tolist() == [3, 10]


def test_a_tweedie_fit_scores_with_its_own_power():
    mean, y, power = np.exp(0.5 + 0.25 * 2), 3.0, 1.25
    deviance = 2 * (y**0.75 / (-0.25 * 0.75) - y * mean ** (1 - power) / -0.25 + mean**0.75 / 0.75)
    assert load(FOLDER / "tweedie.json").score([[2.0]], [y]) == pytest.approx(deviance)


@pytest.mark.parametrize("file", sorted(FOLDER.iterdir()), ids=lambda file: file.name)
def test_saving_a_loaded_model_writes_the_same_keys_and_values(file, tmp_path):
    save(load(file), tmp_path / "again.json")
    first, second = (json.loads(path.read_text()) for path in (file, tmp_path / "again.json"))
    assert first | {"written_by": "", "table": None} == second | {"written_by": "", "table": None}
