import numpy as np
import pytest
from sklearn import linear_model as sk

import regjax as rj

rng = np.random.default_rng(0)
X, W = rng.normal(size=(60, 8)) * np.linspace(0.5, 2, 8) + 1, 1.0 + np.arange(60) % 4
Y, FOLDS = 2 + 3 * X[:, 0] - X[:, 3] + rng.normal(size=60), np.arange(60) % 3
LAMS = np.array([0.1, 5.0, 0.6, 0.02])


def by_hand(X, y, w, lam, phi):
    scale = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    kept, coef = sk.Lasso(lam, tol=1e-14, max_iter=10**6).fit(X / scale, y, w).coef_ != 0, np.zeros(X.shape[1])
    if kept.any():
        second = sk.Lasso(lam * phi, tol=1e-14, max_iter=10**6) if phi else sk.LinearRegression()
        coef[kept] = second.fit((X / scale)[:, kept], y, w).coef_ / scale[kept]
    return np.r_[np.average(y - X @ coef, weights=w), coef]


@pytest.mark.parametrize("phi", [0, 0.4, 1])
def test_the_relaxed_lasso_refits_the_lassos_columns(phi):
    path = rj.relaxed_lasso(X, Y, LAMS, phi=phi, weights=W)
    np.testing.assert_allclose(
        np.c_[path.intercept, path.coef], [by_hand(X, Y, W, lam, phi) for lam in LAMS], atol=1e-8
    )
    assert path.lams.tolist() == LAMS.tolist() and path.converged.all() and path.gap.max() < 1e-6


def test_each_fold_chooses_its_own_columns():
    phis = [0.4, 0, 1]
    cv = rj.relaxed_lasso_cv(X, Y, LAMS, FOLDS, phis=phis, weights=W)
    for k, i, j in np.ndindex(3, 3, 4):
        train, test = k != FOLDS, k == FOLDS
        theta = by_hand(X[train], Y[train], W[train], LAMS[j], phis[i])
        error = np.average((Y - theta[0] - X @ theta[1:])[test] ** 2, weights=W[test])
        assert float(cv.curves[i].scores[k, j]) == pytest.approx(error, rel=1e-8)
    assert cv.mean[cv.index("min")] == cv.mean.min()
    assert np.flatnonzero(cv.best().coef).tolist() == [0, 3] and cv.phi() < 1
    np.testing.assert_allclose(cv.best().coef, by_hand(X, Y, W, float(cv.best().lam), cv.phi())[1:], atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"phi": 2}, "between 0 and 1"),
        ({"phi": [0, 1]}, "one number"),
        ({"penalty": rj.penalties.Ridge()}, "drop columns"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        rj.relaxed_lasso(X, Y, LAMS, **arguments)
