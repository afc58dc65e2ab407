"""The core carries what users add to it: several outputs, losses that couple rows, and other penalties."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

import regjax as rj
from tests.oracles import sample

X, y = sample()


class Softmax(rj.Loss):
    def value(self, y, eta):
        return jax.nn.logsumexp(eta, axis=1) - jnp.sum(y * eta, axis=1)

    def outputs(self, y):
        return y.shape[1:]


class Ranking(rj.Loss):
    """Each row against all the rows with a lower target."""

    by_row = False
    shift_invariant = True

    def value(self, y, eta):
        raise NotImplementedError

    def total(self, y, eta, weights):
        return weights @ (jnp.log((y[:, None] >= y) @ (weights * jnp.exp(eta))) - eta)


class Length(rj.Penalty):
    def value(self, coef, lam):
        return lam * jnp.linalg.norm(coef)

    def prox(self, coef, lam, step):
        return coef * jnp.maximum(1 - lam * step / jnp.linalg.norm(coef), 0)


def test_several_outputs_match_scikit_learn():
    labels = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    fit = rj.fit(X, np.eye(3)[labels], 0.05, loss=Softmax(), penalty=rj.penalties.Ridge(), standardize=False)
    peer = LogisticRegression(C=1 / 3, tol=1e-12, solver="newton-cg").fit(X, labels)
    np.testing.assert_allclose(fit.coef, peer.coef_.T, atol=1e-4)
    np.testing.assert_allclose(jax.nn.softmax(fit.predict(X)), peer.predict_proba(X), atol=1e-4)
    assert np.isnan(fit.gap)


def test_several_outputs_cross_validate_on_wide_data():
    X, y = sample("squared", 30, 220)
    target = np.eye(3)[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    cv = rj.cross_validate(X, target, [0.2, 0.05], np.arange(30) % 3, loss=Softmax(), standardize=False)
    gradient = X.T @ (jax.nn.softmax(cv.path[1].predict(X)) - target) / 30
    assert np.abs(gradient).max() == pytest.approx(0.05, rel=1e-4)
    assert cv.path.coef.shape == (2, 220, 3) and np.isfinite(cv.scores).all()


def test_a_loss_that_couples_rows_matches_a_general_optimiser():
    fit = rj.fit(X, y, 0.1, loss=Ranking(), penalty=rj.penalties.Ridge(), standardize=False, tol=1e-9)

    def cost(coef):
        return np.mean(np.log((y[:, None] >= y) @ np.exp(X @ coef)) - X @ coef) + 0.05 * coef @ coef

    np.testing.assert_allclose(fit.coef, minimize(cost, np.zeros(4), tol=1e-10).x, atol=1e-6)


def test_a_penalty_with_a_proximal_map_gets_lam_max_a_fit_and_derivatives():
    H = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    target, model = H @ [3.0, 4.0], {"penalty": Length(), "tol": 1e-10}
    assert rj.lam_max(H, target, **model) == pytest.approx(5)
    coef, slope = jax.jvp(lambda lam: rj.fit(H, target, lam, **model).coef, (1.0,), (1.0,))
    np.testing.assert_allclose([coef, slope], [[2.4, 3.2], [-0.6, -0.8]])
