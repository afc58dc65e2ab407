import numpy as np
import pytest
from sklearn import linear_model as sk
from sklearn.model_selection import TimeSeriesSplit

import regjax as rj
from tests.marks import exhaustive

rng = np.random.default_rng(0)
X, W = rng.normal(size=(60, 8)) * np.linspace(0.5, 2, 8) + 1, 1.0 + np.arange(60) % 4
Y, FOLDS = 2 + 3 * X[:, 0] - X[:, 3] + rng.normal(size=60), np.arange(60) % 3
LAMS = np.array([0.01, 5.0, 0.2, 0.001])


@pytest.mark.parametrize(("gamma", "pilot_lam"), [(1, 0.5), (2, 0.0)])
def test_the_adaptive_lasso_is_the_lasso_on_columns_scaled_by_the_pilot(gamma, pilot_lam):
    scale = np.sqrt(np.average((X - np.average(X, 0, W)) ** 2, 0, W))
    size = np.abs(sk.Ridge(pilot_lam * W.sum()).fit(X / scale, Y, W).coef_)
    stretch = (size / size.max()) ** gamma / scale
    expected = [sk.Lasso(lam, tol=1e-14, max_iter=10**6).fit(X * stretch, Y, W).coef_ * stretch for lam in LAMS]
    path = rj.adaptive_lasso(X, Y, LAMS, gamma=gamma, pilot_lam=pilot_lam, weights=W)
    np.testing.assert_allclose(path.coef, expected, atol=1e-8)


@pytest.mark.parametrize("pilot", ["ridge", exhaustive("lasso")])
def test_each_fold_learns_its_own_pilot_and_the_pilots_strength(pilot):
    cv = rj.adaptive_lasso_cv(X, Y, LAMS, FOLDS, pilot=pilot, weights=W)
    for k in range(3):
        train, test = k != FOLDS, k == FOLDS
        path = rj.adaptive_lasso(X[train], Y[train], LAMS, pilot=pilot, folds=FOLDS[train], weights=W[train])
        np.testing.assert_allclose(cv.scores[k], path.score(X[test], Y[test], W[test]), rtol=1e-8)
    assert np.flatnonzero(cv.best().coef).tolist() == [0, 3]


def test_a_splitter_for_time_series_never_lets_a_fold_see_its_future():
    later = np.where(np.arange(60) >= 45, 100.0, Y)
    first, second = (rj.adaptive_lasso_cv(X, y, LAMS, TimeSeriesSplit(3), weights=W).scores for y in (Y, later))
    np.testing.assert_allclose(first[:2], second[:2], rtol=1e-8)


def test_unpenalised_and_excluded_columns_stay_so():
    penalty = rj.penalties.Lasso(factors=[np.inf, 0, 1, 1, 1, 1, 1, 1])
    coef = np.asarray(rj.adaptive_lasso(X, Y, LAMS, pilot_lam=0.1, penalty=penalty, weights=W).coef)
    assert not coef[:, 0].any() and np.flatnonzero(coef[1]).tolist() == [1]


@pytest.mark.parametrize(
    "arguments", [{"gamma": 0}, {"pilot": "ols"}, {"pilot_lam": -1}, {"penalty": rj.penalties.Ridge()}]
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must"):
        rj.adaptive_lasso(X, Y, **arguments)
