import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj
from regjax.textbook import compute_cost_regularized as cost
from regjax.textbook import compute_gradients_regularized as gradients
from regjax.textbook import gradient_descent_regularized as descend

rng = np.random.default_rng(0)
X, y, w = rng.normal(size=(20, 3)), rng.normal(size=20), rng.normal(size=3)


def numpy_descent(alpha, lam, iterations):
    v, b, costs = w, 0.5, []
    for i in range(iterations):
        e = X @ v + b - y
        v, b = v - alpha * (X.T @ e + lam * v) / 20, b - alpha * e.mean()
        if i % 100 == 0:
            costs.append((np.sum((X @ v + b - y) ** 2) + lam * v @ v) / 40)
    return v, b, costs


@pytest.mark.parametrize("iterations", [0, 1, 100, 101, 250])
def test_descent_matches_a_plain_loop(iterations):
    for found, wanted in zip(
        descend(X, y, w, 0.5, 0.01, 2.0, iterations), numpy_descent(0.01, 2.0, iterations), strict=True
    ):
        assert np.shape(found) == np.shape(wanted)
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_descent_can_be_vmapped_over_steps_and_strengths():
    alphas, lams = np.array([0.01, 0.02]), np.array([0.0, 5.0])
    found = jax.vmap(lambda alpha, lam: descend(X, y, w, 0.5, alpha, lam, 101)[0])(alphas, lams)
    np.testing.assert_allclose(found, [numpy_descent(a, lam, 101)[0] for a, lam in zip(alphas, lams, strict=True)])


def test_descent_can_be_differentiated_in_the_strength():
    slope = jax.grad(lambda lam: descend(X, y, w, 0.5, 0.01, lam, 101)[0][0])(2.0)
    wanted = (numpy_descent(0.01, 2.0001, 101)[0][0] - numpy_descent(0.01, 1.9999, 101)[0][0]) / 2e-4
    assert slope == pytest.approx(wanted, rel=1e-6)


def test_integers_and_lists_are_taken_as_floats():
    assert cost([[1], [2]], [1, 2], [2], 0, 1) == 2.25
    assert descend([[1], [2]], [1, 2], jnp.zeros(1, int), 0, 0.1, 0, 1)[0] == pytest.approx(0.25)


def test_a_column_shaped_target_does_not_broadcast():
    assert cost(X, y[:, None], w, 0.5, 1.0) == cost(X, y, w, 0.5, 1.0)


def test_an_overflow_warns():
    with pytest.warns(rj.ConvergenceWarning, match="diverged"):
        descend(X, y, w, 0.5, 1e3, 0.0, 250)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cost(X[0], y, w, 0, 1), "X must be a matrix"),
        (lambda: cost(X, y[1:], w, 0, 1), "y must have one value"),
        (lambda: gradients(X, y, w[:, None], 0, 1), "w must have one weight"),
        (lambda: gradients(X, y, w, y, 1), "b must be one number"),
        (lambda: cost(X, y * np.nan, w, 0, 1), "y must be finite"),
        (lambda: cost(X, y, w, 0, -1), "lambda_ must not be negative"),
        (lambda: descend(X, y, w, 0, -0.1, 1, 5), "alpha must not be negative"),
        (lambda: descend(X, y, w, 0, 0.1, 1, 2.5), "iterations must be a whole number"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
