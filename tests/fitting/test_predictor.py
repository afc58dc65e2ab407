import numpy as np
import pytest
from numpy.testing import assert_allclose

from regjax.fitting.columns import Columns
from regjax.fitting.predictor import linear_predictor

N, P = 30_000, 50


@pytest.mark.parametrize(("lead", "outputs"), [((), ()), ((3,), ()), ((2,), (3,)), ((20,), ())])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32])
def test_many_rows_get_the_plain_product(lead, outputs, layout):
    random = np.random.default_rng(0)
    X, offset = layout(random.normal(size=(N, P))), random.normal(size=(N, *outputs))
    coef, intercept = random.normal(size=(*lead, P, *outputs)), random.normal(size=(*lead, *outputs))
    expected = (X @ coef if outputs else coef @ X.T) + np.expand_dims(intercept, len(lead)) + offset
    assert_allclose(linear_predictor(X, Columns(P, None), coef, intercept, offset, len(lead)), expected, atol=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_entry_is_named_though_its_coefficient_is_zero(value):
    X = np.ones((N, P))
    X[-1, 7] = value
    with pytest.raises(ValueError, match=f"X must be finite, but has .* at row {N - 1}, column 7"):
        linear_predictor(X, Columns(P, None), np.eye(P)[0], np.zeros(()), None, 0)
