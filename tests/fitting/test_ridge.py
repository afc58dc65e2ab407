import numpy as np
import pytest

import regjax as rj
from regjax.fitting import run
from tests.oracles import LOSSES, sample

RIDGE = {"penalty": rj.penalties.Ridge()}


@pytest.mark.parametrize("shape", [(60, 4), (30, 220)])
def test_a_grid_matches_the_closed_form_and_spans_the_spectrum_with_one_factorisation(shape, monkeypatch):
    calls, factorise = [], run.spectrum_of
    monkeypatch.setattr(run, "spectrum_of", lambda *arguments: calls.append(1) or factorise(*arguments))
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


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_at_zero_has_the_least_norm_in_the_units_it_penalises(standardize):
    X, y = sample("squared", 30, 220)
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
