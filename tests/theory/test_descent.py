"""Claims B1 to C2 of docs/derivations.md."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax as rj
from experiments.tables import VALLEY
from regjax.solvers import GradientDescent

X, y = VALLEY
ORIGIN = np.zeros(2)


def squares(w):
    return jnp.mean((X @ w - y) ** 2) / 2


def logistic(w):
    return jnp.mean(jnp.logaddexp(0, -np.array([1, -1, 1, 1]) * (X @ w)))


@pytest.mark.parametrize("f", [squares, logistic])
def test_b1_the_linear_losses_are_convex(f):
    assert rj.check.convex(f, ORIGIN)


def test_b1_a_network_is_not_and_the_witness_shows_it():
    def loss(model):
        return jnp.mean((jax.vmap(model)(X) - y) ** 2)

    result = rj.check.convex(loss, eqx.nn.MLP(2, "scalar", 3, 1, activation=jnp.tanh, key=jax.random.key(0)))
    a, b = result.witness.a, result.witness.b
    middle = jax.tree.map(lambda u, v: (u + v) / 2 if eqx.is_array(u) else u, a, b)
    assert loss(middle) > (loss(a) + loss(b)) / 2 and result.tangent and result.hessian


def test_b2_minus_the_gradient_is_the_steepest_way_down():
    angles = np.linspace(0, 2 * np.pi, 3600)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    steepest = directions[np.argmin(jax.vmap(squares)(1e-6 * directions))]
    assert_allclose(steepest, np.array([3.5, 4.5]) / np.hypot(3.5, 4.5), atol=1e-3)


@pytest.mark.parametrize("eta", [0.1, 1.0, 1.9])
def test_b2_a_step_lowers_f_by_at_least_the_promised_amount(eta):
    run = rj.minimize(logistic, np.array([1.0, -2.0]), GradientDescent(eta), steps=10)
    squared = np.sum(jax.vmap(jax.grad(logistic))(run.iterates[:-1]) ** 2, axis=1)
    assert np.all(-np.diff(run.values) >= eta * (1 - eta / 2) * squared)  # L is a quarter of the valley's 4


@pytest.mark.parametrize("eta", [0.1, 0.49, 0.51])
def test_b2_each_eigen_coordinate_has_its_factor_and_two_over_l_is_the_limit(eta):
    run = rj.minimize(squares, ORIGIN, GradientDescent(eta), steps=1000)
    errors = (run.iterates[:2] - np.array([0.5, 1.5])) @ np.array([[1, 1], [-1, 1]])
    assert_allclose(errors[1] / errors[0], 1 - eta * np.array([1, 4]))
    assert (run.converged, run.diverged) == (eta < 0.5, eta > 0.5)


@pytest.mark.parametrize(
    ("eta", "iterates"),
    [(0.25, [1.5, 2.25, 2.625]), (0.5, [3, 3, 3]), (0.75, [4.5, 2.25, 3.375]), (1.2, [7.2, -2.88, 11.232])],
)
def test_b3_the_bowl_at_four_step_sizes(eta, iterates):
    run = rj.minimize(lambda w: (w - 3) ** 2 + 1, 0.0, GradientDescent(eta), steps=3)
    assert_allclose(run.iterates[1:], iterates)
    assert run.diverged == (eta == 1.2)


def test_c1_the_valley_loses_a_quarter_of_its_error_a_step():
    shape = rj.curvature(squares, ORIGIN)
    assert_allclose([shape.smallest, shape.largest, shape.condition, shape.safe_step], [1, 4, 4, 0.25])
    assert shape.steps_per_decade == pytest.approx(8, abs=0.01)
    assert_allclose(rj.fit(X, y, 0.0, intercept=False).coef, [0.5, 1.5])
    iterates = rj.minimize(squares, ORIGIN, GradientDescent(0.25), steps=1000).iterates[1:20]
    errors = np.linalg.norm(iterates - np.array([0.5, 1.5]), axis=1)
    assert_allclose(errors[1:] / errors[:-1], 0.75)


def test_c1_a_factor_of_ten_takes_2_3_kappa_steps():
    run = rj.minimize(lambda w: (w[0] ** 2 + 1000 * w[1] ** 2) / 2, np.ones(2), GradientDescent("1/L"), steps=2300)
    assert run.x[0] == pytest.approx(0.1, rel=0.005)


def test_c2_standardising_columns_like_the_credit_datas_lowers_kappa_by_ten_orders():
    """The figures for the real table are checked by experiments/c_credit.py, which needs its file."""
    rng = np.random.default_rng(0)
    raw = (rng.normal(size=(500, 6)) + rng.normal(size=(500, 1)) + 3) * np.array([1e5, 7e4, 2e4, 9, 1, 0.5])
    labels = rng.integers(0, 2, 500)

    def kappa(columns):
        design = np.column_stack([np.ones(500), columns])
        found = rj.curvature(lambda w: jnp.mean(rj.losses.Logistic().value(labels, design @ w)), np.zeros(7)).condition
        assert found == pytest.approx(np.linalg.cond(design) ** 2, rel=1e-8)
        return found

    assert kappa(raw) > 1e12 and kappa((raw - raw.mean(axis=0)) / raw.std(axis=0)) < 100
