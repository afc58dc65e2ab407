import decimal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj

METHODS = ["exact", "matrix-free"]


def quadratic(matrix):
    return lambda x: 0.5 * x @ jnp.asarray(matrix) @ x


def rotated(values, seed=0):
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(values),) * 2))[0]
    return basis * values @ basis.T


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("values", [[3.0], [1.0, 4.0], [-2.0, 0.5, 7.0], [-3.0, -1.0], np.linspace(0.1, 9, 40)])
def test_the_extreme_eigenvalues_are_found(method, values):
    found = rj.curvature(quadratic(rotated(np.array(values))), np.ones(len(values)), method=method)
    np.testing.assert_allclose([found.smallest, found.largest], [values[0], values[-1]], rtol=1e-6)
    assert found.condition == pytest.approx(values[-1] / values[0] if values[0] > 0 else np.inf, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_columns_in_very_different_units_keep_every_digit_of_mu(method):
    units = np.random.default_rng(0).permutation(np.geomspace(1, 1e7, 12))
    correlation = 0.5 ** np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    # This correlation matrix has a tridiagonal inverse in closed form, whose largest eigenvalue is well conditioned.
    inverse = (np.diag([1, *[1.25] * 10, 1]) - 0.5 * np.eye(12, k=1) - 0.5 * np.eye(12, k=-1)) / 0.75
    mu = 1 / np.linalg.eigvalsh(inverse / np.outer(units, units))[-1]
    found = rj.curvature(quadratic(correlation * np.outer(units, units)), np.zeros(12), method=method)
    assert found.condition > 1e13
    assert found.smallest == pytest.approx(mu, rel=1e-12 if method == "exact" else 1e-4)


def test_a_rotated_valley_at_kappa_1e12_is_right_to_its_entries_rounding():
    found = rj.curvature(quadratic(rotated(np.geomspace(1, 1e12, 10))), np.zeros(10))
    assert found.condition == pytest.approx(1e12, rel=1e-3)


def test_twenty_thousand_parameters_at_kappa_1e12_need_no_matrix():
    weights = np.random.default_rng(0).permutation(np.r_[1, np.geomspace(2, 5e11, 19_998), 1e12])
    found = rj.curvature(lambda x: 0.5 * jnp.sum(weights * x**2), np.zeros(20_000))
    np.testing.assert_allclose([found.smallest, found.largest], [1, 1e12], rtol=1e-6)
    assert found.steps_per_decade == pytest.approx(float(-1 / (1 - decimal.Decimal("1e-12")).log10()), rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_singular_hessian_has_infinite_condition(method):
    X = np.random.default_rng(0).normal(size=(10, 30))
    found = rj.curvature(lambda w: jnp.sum((X @ w - 1) ** 2), np.zeros(30), method=method)
    assert (found.smallest, found.condition, found.steps_per_decade) == (0, np.inf, np.inf)


def test_running_out_of_steps_warns_and_gives_bounds():
    f = quadratic(rotated(np.geomspace(1, 1e9, 40)))
    with pytest.warns(rj.ConvergenceWarning, match="method='exact'"):
        found = rj.curvature(f, np.zeros(40), method="matrix-free", max_steps=5)
    assert not found.converged and found.smallest > 1 and found.largest <= 1e9 * (1 + 1e-12)


def test_a_hard_middling_problem_falls_back_on_the_matrix():
    found = rj.curvature(quadratic(rotated(np.geomspace(1, 1e8, 1030))), np.zeros(1030), max_steps=20)
    assert found.condition == pytest.approx(1e8, rel=1e-6)


def test_it_takes_numbers_pytrees_and_models():
    assert rj.curvature(lambda w: (w - 3) ** 2 + 1, 0).safe_step == 0.5
    assert rj.curvature(
        lambda p: p["b"] ** 2 + 3 * jnp.sum(p["w"] ** 2), {"w": np.ones(2), "b": 1}
    ).condition == pytest.approx(3)
    model = eqx.nn.Linear(1, 1, key=jax.random.key(0))
    assert rj.curvature(lambda m: m(jnp.array([2.0]))[0] ** 2 / 2, model).largest == pytest.approx(5)


def test_it_can_be_vmapped():
    found = jax.vmap(lambda a: rj.curvature(lambda x: x[0] ** 2 + a * x[1] ** 2, jnp.zeros(2)))(jnp.array([2.0, 8.0]))
    np.testing.assert_allclose(found.condition, [2, 8])


@pytest.mark.parametrize(
    ("f", "x", "options", "message"),
    [
        (lambda x: x, np.ones(2), {}, "f must return one number"),
        (jnp.sum, np.array([1, np.nan]), {}, "x must be finite"),
        (jnp.sum, np.zeros(0), {}, "at least one number"),
        (jnp.sqrt, 0.0, {}, "not finite"),
        (jnp.sum, 1.0, {"method": "fast"}, "method must be"),
    ],
)
def test_bad_input_is_named(f, x, options, message):
    with pytest.raises(ValueError, match=message):
        rj.curvature(f, x, **options)
