import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import regjax as rj

rng = np.random.default_rng(0)
X, y = rng.normal(size=(30, 3)), rng.integers(0, 2, 30)
POINT = {"w": rng.normal(size=3), "b": 0.3}


def logistic(p, X=X):
    eta = X @ p["w"] + p["b"]
    return jnp.mean(jnp.logaddexp(0, eta) - y * eta)


def by_hand(p, X=X):
    error = expit(X @ p["w"] + p["b"]) - y
    return {"w": X.T @ error / 30, "b": error.mean()}


def hessian_by_hand(p):
    chance, design = expit(X @ p["w"] + p["b"]), np.column_stack([np.ones(30), X])
    return design.T * chance * (1 - chance) @ design / 30


def test_a_right_gradient_passes():
    result = rj.check.gradient(logistic, by_hand, POINT)
    assert result and result.ok and result.error < 1e-12 and result.culprit is None
    assert result.numerical == pytest.approx(result.by_hand, rel=1e-5)


@pytest.mark.parametrize("factor", [1 + 1e-5, 2, -1, np.nan])
def test_a_wrong_entry_is_named_and_the_formula_blamed(factor):
    result = rj.check.gradient(
        logistic, lambda p: by_hand(p) | {"w": by_hand(p)["w"] * np.array([1, factor, 1])}, POINT
    )
    assert not result and (result.worst, result.culprit) == ("x['w'][1]", "by_hand")
    assert "x['w'][1]" in repr(result)


def test_a_small_entry_cannot_hide_behind_a_large_one():
    result = rj.check.gradient(lambda x: 1e8 * x[0] ** 2 + x[1] ** 2, lambda x: np.array([2e8, 1]) * x, np.ones(2))
    assert not result.ok and result.worst == "x[1]"


@pytest.mark.parametrize("units", [1e-9, 1, 1e9])
@pytest.mark.parametrize("w", [np.zeros(3), POINT["w"]])
def test_a_right_gradient_passes_in_any_units(units, w):
    assert rj.check.gradient(
        lambda p: logistic(p, X * units), lambda p: by_hand(p, X * units), {"w": w / units, "b": 0.0}
    )


@pytest.mark.parametrize("target", [y * 1e6, X @ np.array([1.0, 2.0, 3.0])])
def test_a_right_gradient_passes_at_the_minimum_where_it_is_all_rounding(target):
    best = np.linalg.lstsq(X, target)[0]
    assert rj.check.gradient(lambda w: jnp.sum((X @ w - target) ** 2) / 2, lambda w: X.T @ X @ w - X.T @ target, best)


def test_finite_differences_blame_autodiff_when_it_is_wrong():
    def cut(x):
        return x * jax.lax.stop_gradient(x)

    assert rj.check.gradient(cut, lambda x: 2 * x, 3.0).culprit == "autodiff"
    assert rj.check.gradient(lambda x: jnp.where(x > 0, jnp.sqrt(x), x), lambda x: 1, -1.0).culprit == "autodiff"
    agreed = rj.check.gradient(cut, jax.grad(cut), 3.0)
    assert not agreed.ok and agreed.culprit == "both" and agreed.error == pytest.approx(0.5, rel=1e-4)


def test_a_point_near_the_edge_of_the_domain_is_refereed():
    result = rj.check.gradient(jnp.log, lambda x: 2 / x, 1e-6)
    assert result.culprit == "by_hand" and result.numerical == pytest.approx(1e6, rel=1e-6)


def test_an_entry_of_a_model_is_named():
    def loss(model):
        return jnp.sum(model(jnp.ones(2)) ** 2)

    def wrong(model):
        return eqx.tree_at(lambda g: g.layers[1].bias, eqx.filter_grad(loss)(model), jnp.array([9.0]))

    model = eqx.nn.MLP(2, 1, 3, 1, activation=jnp.tanh, key=jax.random.key(0))
    assert rj.check.gradient(loss, eqx.filter_grad(loss), model)
    assert rj.check.gradient(loss, wrong, model).worst == "x.layers[1].bias[0]"


def test_a_right_hessian_passes_as_a_matrix_or_as_blocks():
    assert rj.check.hessian(logistic, hessian_by_hand, POINT)
    assert rj.check.hessian(logistic, jax.hessian(logistic), POINT)
    assert rj.check.hessian(lambda x: x**3, lambda x: 6 * x, 2.0)


def test_a_wrong_hessian_entry_is_named():
    def wrong(p):
        matrix = hessian_by_hand(p)
        matrix[0, 2] *= 1.01
        return matrix

    result = rj.check.hessian(logistic, wrong, POINT)
    assert not result.ok and (result.worst, result.culprit) == ("x['b'], x['w'][1]", "by_hand")


@pytest.mark.parametrize("check", [rj.check.gradient, rj.check.hessian])
def test_a_formula_of_the_wrong_shape_is_refused_rather_than_broadcast(check):
    with pytest.raises(ValueError, match="by_hand must return"):
        check(jnp.sum, lambda x: 1.0, np.ones(3))


def test_a_point_outside_the_domain_is_refused():
    with pytest.raises(ValueError, match="f must be finite at x"):
        rj.check.gradient(jnp.log, lambda x: 1 / x, -1.0)


@pytest.mark.parametrize("seed", range(4))
def test_at_a_faint_logistic_optimum_in_mixed_units_only_a_wrong_gradient_fails(seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-8, 8, 3)
    best = minimize(lambda v: logistic({"w": v, "b": 0}), np.zeros(3), tol=1e-12).x
    columns = X * units

    def f(w):
        return logistic({"w": w, "b": 0}, columns)

    def slope(w):
        return by_hand({"w": w, "b": 0}, columns)["w"]

    assert rj.check.gradient(f, slope, best / units)
    assert not rj.check.gradient(f, lambda w: slope(w) * np.where(units == units.min(), 1.001, 1), 1 / units)
