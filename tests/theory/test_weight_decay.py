"""Claims A1 to A5 of docs/derivations.md."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import regjax as rj
from regjax.textbook import compute_cost_regularized as cost
from regjax.textbook import compute_gradients_regularized as gradients
from regjax.textbook import gradient_descent_regularized as descend

rng = np.random.default_rng(0)
m, lam, alpha = 20, 4.0, 0.1
X, y, w, b = rng.normal(size=(m, 2)) + 1, rng.normal(size=m), np.array([0.5, -1.5]), 0.7
e = X @ w + b - y


def test_a1_autodiff_is_the_hand_formula_and_the_penalty_spares_the_bias():
    for strength in (0.0, lam):
        wanted = np.r_[X.T @ e / m + strength / m * w, e.sum() / m]
        assert_allclose(np.hstack(jax.grad(cost, (2, 3))(X, y, w, b, strength)), wanted, rtol=1e-13)
        assert_allclose(np.hstack(gradients(X, y, w, b, strength)), wanted, rtol=1e-13)


def test_a1_the_logistic_cost_obeys_the_same_formulas():
    miss = expit(X @ w + b) - (y > 0)
    model = {"loss": rj.losses.Logistic(), "penalty": rj.penalties.Ridge(), "standardize": False}
    found = jax.grad(rj.cost, (0, 1))(w, b, X, y > 0, lam / m, **model)
    assert_allclose(np.hstack(found), np.r_[X.T @ miss / m + lam / m * w, miss.mean()], rtol=1e-12)


def test_a2_a_step_is_weight_decay():
    assert_allclose(descend(X, y, w, b, alpha, lam, 1)[0], (1 - alpha * lam / m) * w - alpha / m * X.T @ e)


@pytest.mark.parametrize(("strength", "factor"), [(20, 0.9), (200, 0.0), (300, -0.5)])
def test_a2_without_data_the_decay_is_geometric_and_positive_only_while_alpha_lambda_is_under_m(strength, factor):
    assert_allclose(descend(0 * X, y, w, b, alpha, strength, 1)[0], factor * w, atol=1e-15)
    assert_allclose(descend(0 * X, y, w, b, alpha, strength, 101)[0], factor**101 * w, atol=1e-300)


def test_a2_under_adam_the_penalty_is_not_decay():
    penalised = rj.minimize(lambda w: jnp.sum(w**2) / 2, w, rj.solvers.Adam(alpha), steps=1).x
    decayed = rj.minimize(lambda w: 0 * jnp.sum(w), w, rj.solvers.AdamW(alpha, weight_decay=1.0), steps=1).x
    assert_allclose(penalised, w - alpha * np.sign(w))
    assert_allclose(decayed, (1 - alpha) * w)


def test_a3_the_bias_moves_by_the_gradient_at_the_old_weights():
    new_w, new_b, _ = descend(X, y, w, b, alpha, lam, 1)
    assert new_b == pytest.approx(b - alpha * e.mean(), rel=1e-13)
    assert abs(new_b - (b - alpha * np.mean(X @ new_w + b - y))) > 1e-3


def test_a4_descent_ends_at_the_closed_form_with_a_record_every_100_steps():
    design = np.column_stack([X, np.ones(m)])
    *end, costs = descend(X, y, w, b, alpha, lam, 2000)
    assert_allclose(np.hstack(end), np.linalg.solve(design.T @ design + np.diag([lam, lam, 0]), design.T @ y))
    assert len(costs) == 20
    assert_allclose(costs[:2], [cost(X, y, *descend(X, y, w, b, alpha, lam, k)[:2], lam) for k in (1, 101)])


def test_a5_a_penalised_polynomial_is_smoother_and_predicts_better():
    x, grid, powers = np.linspace(-1, 1, 16), np.linspace(-1, 1, 200), np.arange(1, 13)
    noisy = np.sin(np.pi * x) + 0.25 * np.random.default_rng(2).normal(size=16)
    fits = rj.path(x[:, None] ** powers, noisy, [0.0, 2e-3], penalty=rj.penalties.Ridge())
    curves = np.asarray(fits.predict(grid[:, None] ** powers))
    error, bend = np.mean((curves - np.sin(np.pi * grid)) ** 2, axis=1), np.mean(np.diff(curves, 2) ** 2, axis=1)
    assert error[1] < error[0] / 2 and bend[1] < bend[0] / 10


def test_a5_a_faint_noise_weight_shrinks_a_lot_and_an_informative_one_a_little():
    columns = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(m) * [1, 0.1]
    plain, shrunk = (descend(columns, 3 * columns[:, 0] + y, w, b, 1.0, strength, 2000)[0] for strength in (0.0, 2.0))
    assert_allclose(shrunk / plain, [1 / 1.1, 0.01 / 0.11], rtol=1e-6)
