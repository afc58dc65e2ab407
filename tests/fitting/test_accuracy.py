"""Answers against closed forms and scikit-learn."""

import numpy as np
import pytest
from sklearn import linear_model

import regjax as rj
from tests.oracles import LOSSES, Reference, sample

ORTHOGONAL = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]), np.array([3.7, 1.1, -1.3, -3.5])


def test_the_lasso_on_orthogonal_columns_is_soft_thresholding():
    path = rj.path(*ORTHOGONAL, [3, 2.4, 1, 0.5])
    np.testing.assert_allclose(path.coef, [[0, 0], [0, 0], [1.4, 0.2], [1.9, 0.7]], atol=1e-14)
    assert path.objective[2] == pytest.approx(2.605)
    assert path.nonzero.tolist() == path.df.tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("shape", [(200, 30), (40, 600)])
@pytest.mark.parametrize("ratio", [1.0, 0.2])
def test_a_squared_path_matches_scikit_learn(shape, ratio):
    X, y = sample("squared", *shape)
    path = rj.path(X, y, penalty=rj.penalties.ElasticNet(ratio), standardize=False)
    settings = {"l1_ratio": ratio, "alphas": np.asarray(path.lams), "tol": 1e-13, "max_iter": 10**6}
    coef = linear_model.enet_path(X - X.mean(axis=0), y - y.mean(), **settings)[1].T
    assert np.all(np.abs(path.coef - coef).max(axis=1) <= 1e-4 * np.abs(coef).max(axis=1) + 1e-14)
    np.testing.assert_allclose(path.lams[-1] / path.lams[0], 1e-4 if shape[0] > shape[1] else 1e-2)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
@pytest.mark.parametrize("lam", [0, 0.05])
def test_a_ridge_glm_matches_scikit_learn(family, lam):
    X, y = sample(family, 200, 30)
    weights, settings = 1.0 + np.arange(200) % 3, {"solver": "newton-cholesky", "tol": 1e-12}
    peer = linear_model.PoissonRegressor(alpha=lam, **settings)
    if family == "logistic":
        peer = linear_model.LogisticRegression(C=1 / (lam * weights.sum()) if lam else np.inf, **settings)
    peer.fit(X, y, weights)
    fit = rj.fit(X, y, lam, loss=LOSSES[family], penalty=rj.penalties.Ridge(), weights=weights, standardize=False)
    np.testing.assert_allclose(np.append(fit.coef, fit.intercept), np.append(peer.coef_, peer.intercept_), atol=1e-6)
    assert fit.gap < 1e-10


@pytest.mark.parametrize("family", LOSSES)
def test_the_defaults_and_a_tight_tolerance_keep_their_promises(family):
    X, y = sample(family, 200, 30)
    reference = Reference(X, y, loss=LOSSES[family])
    usual, tight = (rj.path(X, y, loss=LOSSES[family], **tol) for tol in ({}, {"tol": 1e-11}))
    for coef, b, lam in zip(*map(np.asarray, (tight.coef, tight.intercept, tight.lams)), strict=True):
        assert reference.violation(coef, b, lam) <= 1e-11 * lam + 1e-13
    assert all(reference.violation(fit.coef, fit.intercept, fit.lam) <= 1e-4 * fit.lam for fit in usual[::9])
    assert np.all(usual.objective - tight.objective <= 1e-6 * tight.objective[0])
    assert np.all(np.abs(usual.coef - tight.coef).max(axis=1) <= 1e-4 * np.abs(tight.coef).max(axis=1))
    assert np.all(usual.objective - tight.objective <= usual.gap + 1e-14)


@pytest.mark.parametrize("seed", range(5))
def test_the_lasso_near_interpolation_finds_the_true_variables(seed):
    rng = np.random.default_rng(seed)
    X, support = rng.standard_normal((100, 400)), rng.choice(400, 10, replace=False)
    truth = rng.choice([-1, 1], 10) * rng.uniform(0.5, 2, 10)
    fit = rj.fit(X, X[:, support] @ truth, 1e-7)
    assert set(np.flatnonzero(np.abs(fit.coef) > 1e-5)) == set(
        support
    )  # the exact lasso may add some of the size of lam
    np.testing.assert_allclose(fit.coef[support], truth, atol=1e-5)
    assert Reference(X, X[:, support] @ truth).violation(fit.coef, fit.intercept, 1e-7) <= 1e-12


def test_least_squares_keeps_its_digits_on_a_polynomial_of_degree_twelve():
    t = np.linspace(0, 1, 60)
    X, y = t[:, None] ** np.arange(1, 13), np.sin(12 * t) + 0.1 * np.random.default_rng(0).standard_normal(60)
    np.testing.assert_allclose(rj.fit(X, y, 0).predict(X), np.polynomial.Chebyshev.fit(t, y, 12)(t), atol=1e-6)


def test_a_support_that_outgrows_the_working_set_is_still_solved():
    X, y = sample("squared", 20, 1100)
    model = {"penalty": rj.penalties.ElasticNet(0.02)}
    path = rj.path(X, y, np.geomspace(30, 0.3, 8), tol=1e-5, **model)
    assert path.nonzero[-1] > 200
    for fit in path:
        assert Reference(X, y, **model).violation(fit.coef, fit.intercept, fit.lam) <= 1e-5 * fit.lam


def test_bounded_ridge_on_very_many_columns_needs_no_square_matrix():
    X, y = sample("squared", 20, 1100)
    model = {"penalty": rj.penalties.Ridge(), "bounds": (0, None)}
    fit = rj.fit(X, y, 1.0, **model)
    assert Reference(X, y, **model | {"bounds": (0, np.inf)}).violation(fit.coef, fit.intercept, 1.0) <= 1e-5


@pytest.mark.parametrize("family", LOSSES)
def test_a_cold_start_at_a_tiny_strength_survives_nearly_singular_supports(family):
    rng = np.random.default_rng(0)
    X, y = sample(family, 40, 600)
    binary = (X[:, rng.integers(0, 300, 600)] > 1) * 1.0
    spectra = rng.normal(size=(40, 30)) @ np.exp(-((np.linspace(0, 1, 30)[:, None] - np.linspace(0, 1, 600)) ** 2) * 50)
    for Z, lam in ((X, 1e-7), (binary, 1e-6), (spectra, 1e-4)):
        fit = rj.fit(Z, y, lam, loss=LOSSES[family])
        assert Reference(Z, y, loss=LOSSES[family]).violation(fit.coef, fit.intercept, lam) <= 1e-5 * lam + 1e-12
