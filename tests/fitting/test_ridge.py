import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

import regjax as rj
from regjax.fitting import factorising
from tests.oracles import LOSSES, sample

RIDGE = {"penalty": rj.penalties.Ridge()}


@pytest.mark.parametrize("shape", [(60, 4), (30, 220)])
def test_a_grid_matches_the_closed_form_and_spans_the_spectrum_with_one_factorisation(shape, monkeypatch):
    calls, factorise = [], factorising.spectrum_of
    monkeypatch.setattr(factorising, "spectrum_of", lambda *arguments: calls.append(1) or factorise(*arguments))
    X, y = sample("squared", *shape)
    path = rj.path(X, y, **RIDGE)
    U, d, V = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), full_matrices=False)
    shrunk = d / (d**2 + len(X) * np.asarray(path.lams)[:, None])
    np.testing.assert_allclose(path.coef, shrunk * (U.T @ (y - y.mean())) @ V / X.std(axis=0), atol=1e-11)
    np.testing.assert_allclose(path.df, shrunk @ d, atol=1e-10)
    assert path.df[0] < 0.05 and path.df[-1] > 0.95 * min(shape[0] - 1, shape[1])
    assert len(calls) == 1


def test_ridge_has_no_largest_strength():
    assert rj.lam_max(*sample(), **RIDGE) == np.inf


@pytest.mark.parametrize(
    ("standardize", "large", "repeats"), [(True, 0, 0), (False, 0, 0), (True, 1, 0), (False, 1, 1)]
)
def test_ridge_at_zero_has_the_least_norm_in_the_units_it_penalises(standardize, large, repeats, monkeypatch):
    monkeypatch.setattr(factorising, "MANY_ENTRIES", 0 if large else np.inf)
    X, y = sample("squared", 30, 220)
    X[:repeats] = X[-1]
    scale = X.std(axis=0) if standardize else 1
    expected = np.linalg.pinv((X - X.mean(axis=0)) / scale, rcond=1e-12) @ (y - y.mean()) / scale
    np.testing.assert_allclose(rj.fit(X, y, 0, standardize=standardize, **RIDGE).coef, expected, atol=1e-12)


def test_logistic_ridge_at_zero_shares_equally_between_copies():
    X, y = sample("logistic")
    alone = rj.fit(X, y, 0, loss=LOSSES["logistic"], **RIDGE).coef
    twice = rj.fit(np.column_stack([X, X[:, 0]]), y, 0, loss=LOSSES["logistic"], **RIDGE).coef
    np.testing.assert_allclose(twice, [alone[0] / 2, *alone[1:], alone[0] / 2], atol=1e-6)


@pytest.mark.parametrize("lams", [[0.0], [0.5, 0.0]])
def test_the_lasso_at_zero_on_wide_data_interpolates_and_says_that_it_is_not_unique(lams):
    X, y = sample("squared", 30, 220)
    with pytest.warns(rj.NotUniqueWarning, match="not unique"):
        path = rj.path(X, y, lams)
    np.testing.assert_allclose(path.predict(X)[-1], y, atol=1e-7)


def test_an_unpenalised_column_counts_as_a_whole_parameter():
    X, y = sample()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    hat = Z @ np.linalg.solve(Z.T @ Z + 60 * np.diag([0, 1, 2, 3]), Z.T)
    fit = rj.fit(X, y, 1.0, penalty=rj.penalties.Ridge(factors=[0, 1, 2, 3]))
    assert fit.df == pytest.approx(np.trace(hat))
    np.testing.assert_allclose(fit.predict(X), y.mean() + hat @ y)


@pytest.mark.parametrize("lam", [0, 1e-10, 1e-5, 0.3, 1e19])
@pytest.mark.parametrize("shape", [(300, 140), (130, 300)])
def test_one_large_fit_matches_the_closed_form_with_a_copy_and_a_constant_among_the_columns(lam, shape):
    X, y = sample("squared", *shape)
    X[:, -1], X[:, -2] = X[:, 0], 3
    U, d, V = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    shrunk = np.where(d > 1e-9, d / (d**2 + len(X) * lam + (d <= 1e-9)), 0)
    fit, expected = rj.fit(X, y, lam, standardize=False, **RIDGE), shrunk * (U.T @ y) @ V
    np.testing.assert_allclose(fit.coef, expected, atol=1e-10 * np.abs(expected).max())
    assert fit.df == pytest.approx(shrunk @ d, abs=1e-9)


def test_a_faint_ridge_on_independent_rows_has_the_least_norm():
    X, y = sample("squared", 130, 300)
    fit = rj.fit(X, y, 1e-18, intercept=False, standardize=False, **RIDGE)
    np.testing.assert_allclose(fit.coef, np.linalg.pinv(X) @ y, atol=1e-11)


@pytest.mark.parametrize("lam", [0, 1e-14])
def test_a_penalised_combination_of_free_columns_gets_nothing(lam):
    X, y = sample("squared", 300, 140)
    X[:, -1] = 0.3 * X[:, 0] - 0.7 * X[:, 1]
    fit = rj.fit(X, y, lam, penalty=rj.penalties.Ridge(factors=np.r_[0, 0, np.ones(138)]))
    expected = np.linalg.lstsq(np.column_stack([np.ones(300), X[:, :-1]]), y)[0]
    np.testing.assert_allclose(fit.coef, [*expected[1:], 0], atol=1e-10)


@pytest.mark.parametrize(("shape", "lam"), [((300, 140), 0), ((300, 140), 0.3), ((140, 300), 0.3)])
def test_a_cholesky_factor_serves_weights_free_columns_and_several_targets(shape, lam, monkeypatch):
    calls, factorise = [], factorising.spectrum_of
    monkeypatch.setattr(factorising, "spectrum_of", lambda *arguments: calls.append(arguments) or factorise(*arguments))
    random, (n, p) = np.random.default_rng(0), shape
    X, Y, weights = 5 + random.normal(size=shape), random.normal(size=(n, 2)), random.integers(0, 4, n)
    factors = np.r_[0, 0, random.uniform(0.5, 2, p - 2)]
    fit = rj.fit(X, Y, lam, penalty=rj.penalties.Ridge(factors=factors), weights=weights, standardize=False)
    rows = np.column_stack([np.ones(n), X])
    pull = np.linalg.solve(rows.T * weights @ rows + weights.sum() * lam * np.diag([0, *factors]), rows.T * weights)
    np.testing.assert_allclose(np.vstack([fit.intercept, fit.coef]), pull @ Y, atol=1e-8)
    assert fit.df == pytest.approx(2 * (np.trace(pull @ rows) - 1)) and fit.gap < 1e-12
    assert [arguments[4] for arguments in calls] == [lam]


@pytest.mark.parametrize(("spread", "factorisations"), [(1, 0), (1e-3, 1)])
def test_one_large_glm_fit_factorises_only_if_gradients_are_slow(spread, factorisations, monkeypatch):
    calls, factorise = [], factorising.spectrum_of
    monkeypatch.setattr(factorising, "spectrum_of", lambda *arguments: calls.append(1) or factorise(*arguments))
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 140)) * np.geomspace(1, spread, 140) @ np.linalg.qr(random.normal(size=(140, 140)))[0]
    y, lam = random.poisson(np.exp(X[:, 0] / 2)), 0.01 * spread**2
    fit = rj.fit(X, y, lam, loss=LOSSES["poisson"], standardize=False, **RIDGE)
    expected = PoissonRegressor(alpha=lam, solver="newton-cholesky", tol=1e-13).fit(X, y).coef_
    np.testing.assert_allclose(fit.coef, expected, atol=1e-6 * np.abs(expected).max())
    assert len(calls) == factorisations


@pytest.mark.parametrize("least", [1, 1e-2, 4e-3, 1e-3, 1e-9, 1e-11])
@pytest.mark.parametrize(("n", "p"), [(60, 4), (300, 140)])
def test_least_squares_keeps_its_digits_on_either_side_of_the_choice_of_factorisation(least, n, p):
    random = np.random.default_rng(0)
    U = np.linalg.qr(np.column_stack([np.ones(n), random.normal(size=(n, p))]))[0][:, 1:]
    X, coef = U * np.geomspace(1, least, p) @ np.linalg.qr(random.normal(size=(p, p)))[0], np.linspace(1, 4, p)
    np.testing.assert_allclose(rj.fit(X, X @ coef, 0, standardize=False, **RIDGE).coef, coef, atol=1e-14 / least)
