import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard
from sklearn.datasets import load_diabetes
from sklearn.linear_model import lars_path

import regjax as rj
from regjax.fitting.homotopy import follow
from regjax.penalties import Lasso, Ridge

X, Y = load_diabetes(return_X_y=True)


def lars(X, y):
    alphas, _, coef = lars_path((X - X.mean(0)) / X.std(0), y - y.mean(), method="lasso")
    return alphas, coef.T / X.std(0)


def test_the_knots_are_those_of_lars_where_a_variable_leaves_and_returns():
    knots, (alphas, coef) = rj.lasso_knots(pd.DataFrame(X, columns=load_diabetes().feature_names), Y), lars(X, Y)
    np.testing.assert_allclose(knots.lams, alphas, rtol=1e-9, atol=1e-10)
    np.testing.assert_allclose(knots.coef, coef, rtol=1e-8, atol=1e-9)
    assert [event[1:] for event in knots.events[:1] + knots.events[-2:]] == [("bmi", True), ("s3", False), ("s3", True)]
    assert knots.path.converged.all()


@pytest.mark.parametrize("seed", range(3))
def test_wide_knots_are_those_of_lars_and_end_in_interpolation(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 30)) + rng.normal(size=(12, 1)), rng.normal(size=12)
    knots, (alphas, coef) = rj.lasso_knots(X, y), lars(X, y)
    np.testing.assert_allclose(knots.lams, alphas, atol=1e-9)
    np.testing.assert_allclose(knots.coef, coef, atol=1e-8)
    np.testing.assert_allclose(knots.path[-1].predict(X), y, atol=1e-10)


def test_duplicate_and_constant_columns_change_no_knot():
    knots = rj.lasso_knots(np.c_[X[:, :7], X[:, 2], -3 * X[:, 6], np.full(len(X), 0.1)], Y)
    alphas, coef = lars(X[:, :7], Y)
    np.testing.assert_allclose(knots.lams, alphas, rtol=1e-9, atol=1e-10)
    np.testing.assert_allclose(knots.coef, np.pad(coef, ((0, 0), (0, 3))), rtol=1e-8, atol=1e-9)


def test_under_weights_factors_and_offsets_the_path_is_the_line_between_knots():
    factors = np.r_[0, np.inf, np.linspace(0.5, 2, 8)]
    model = {"weights": np.arange(442) % 4, "offset": 50 * X[:, 3], "penalty": Lasso(factors=factors)}
    knots = rj.lasso_knots(X, Y, smallest=0.01, **model)
    lams, table = np.asarray(knots.lams), np.c_[knots.path.intercept, knots.coef]
    path = rj.path(X, Y, (lams[1:] + lams[:-1]) / 2, **model)
    np.testing.assert_allclose(np.c_[path.intercept, path.coef], (table[1:] + table[:-1]) / 2, rtol=1e-7, atol=1e-7)
    assert lams[-1] == 0.01


def test_a_constant_target_has_one_fit_and_no_events():
    knots = rj.lasso_knots(X, np.full(442, 7.0))
    assert (knots.lams.tolist(), knots.events, float(knots.path.intercept[0])) == ([0], (), pytest.approx(7))


def test_tied_columns_enter_at_one_knot():
    Z = hadamard(8)[:, 1:5] / 8**0.5
    lams, coef = zip(*follow(Z, Z @ [2, -2, 1, 1], 1e-14, 0.0), strict=True)
    np.testing.assert_allclose(lams, [2, 1, 0])
    np.testing.assert_allclose(coef, [[0, 0, 0, 0], [1, -1, 0, 0], [2, -2, 1, 1]])


def test_the_optimality_conditions_hold_all_along_on_data_full_of_ties():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n, p = rng.integers(2, 12, 2)
        Z, y = rng.integers(-1, 2, (n, p)).astype(float), rng.integers(-2, 3, n).astype(float)
        lams, coef = map(np.array, zip(*follow(Z, y, 2e-14 * np.linalg.norm(y), 0.0), strict=True))
        lams, coef = (np.concatenate([ends, (ends[1:] + ends[:-1]) / 2]) for ends in (lams, coef))
        pull = (y - coef @ Z.T) @ Z
        assert np.all(np.abs(pull) <= lams[:, None] + 1e-9)
        np.testing.assert_allclose(pull * coef, lams[:, None] * np.abs(coef), atol=1e-9)


@pytest.mark.parametrize("model", [{"penalty": Ridge()}, {"loss": rj.losses.Poisson()}, {"bounds": (0, None)}])
def test_other_models_are_refused(model):
    with pytest.raises(ValueError, match=r"a Lasso for lasso_knots|bounds does not apply"):
        rj.lasso_knots(X, Y, **model)
