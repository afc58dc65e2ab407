import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import regjax as rj
from regjax.penalties import ElasticNet, Lasso, Ridge

X, Y = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]), np.array([3.7, 1.1, -1.3, -3.5])


@pytest.mark.parametrize(
    ("penalty", "budget", "lam", "coef"),
    [
        (Lasso(), 0, 2.4, [0, 0]),
        (Lasso(), 0.5, 1.9, [0.5, 0]),
        (Lasso(), 1.6, 1, [1.4, 0.2]),
        (Lasso(), 9, 0, [2.4, 1.2]),
        (Ridge(), 7.2**0.5 / 2, 1, [1.2, 0.6]),
        (Ridge(), 7.2**0.5 / 1e8, 1e8 - 1, [2.4e-8, 1.2e-8]),
        (Ridge(), np.inf, 0, [2.4, 1.2]),
    ],
)
def test_on_orthogonal_columns_the_budget_gives_the_closed_form(penalty, budget, lam, coef):
    fit = rj.fit_within(X, Y, budget, penalty=penalty)
    np.testing.assert_allclose([fit.lam, *fit.coef], [lam, *coef], rtol=1e-9)


def test_a_weighted_logistic_fit_matches_a_constrained_optimiser():
    rng = np.random.default_rng(0)
    X, w, factors = rng.normal(size=(60, 4)) * [1, 2, 0.5, 1], 1.0 + np.arange(60) % 4, np.array([1, 2, 0, 1.0])
    y = rng.logistic(size=60) < X @ [1, -0.5, 1, 0]
    rates = factors * np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))

    def loss(parts):
        eta = parts[0] + X @ (parts[1:5] - parts[5:])
        return np.average(np.logaddexp(0, eta) - y * eta, weights=w)

    spare = {"type": "ineq", "fun": lambda parts: 0.8 - rates @ (parts[1:5] + parts[5:])}
    parts = minimize(loss, np.zeros(9), bounds=[(None, None)] + [(0, None)] * 8, constraints=spare, tol=1e-14).x
    fit = rj.fit_within(X, y, 0.8, loss=rj.losses.Logistic(), weights=w, penalty=Lasso(factors=factors))
    np.testing.assert_allclose(fit.coef, parts[1:5] - parts[5:], atol=1e-5)


@pytest.mark.filterwarnings("ignore::regjax.NotUniqueWarning")
def test_wide_data_stay_inside_a_budget_that_just_allows_interpolation():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    Z = (X - X.mean(0)) / X.std(0)
    budget = 1.001 * linprog(np.ones(60), A_eq=np.c_[Z, -Z], b_eq=y - y.mean()).fun
    fit = rj.fit_within(X, y, budget)
    assert np.abs(fit.coef * X.std(0)).sum() <= budget
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-8)


@pytest.mark.parametrize(
    ("budget", "model", "message"),
    [
        (-1, {}, "not be negative"),
        ([1, 2], {}, "one number"),
        (0, {"penalty": Ridge()}, "positive for ridge"),
        (1, {"penalty": ElasticNet()}, "Lasso or Ridge"),
        (1, {"bounds": (1, None)}, "budget must exceed 2"),
    ],
)
def test_an_impossible_budget_is_refused(budget, model, message):
    with pytest.raises(ValueError, match=message):
        rj.fit_within(X, Y, budget, **model)
