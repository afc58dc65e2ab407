import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from regjax.losses import Custom

Y, ETA = np.array([0.0, 1.0, 4.0]), np.array([0.5, -1.0, 2.0])
SCALE = 2.0


def scaled(y, eta):
    return SCALE * jnp.cosh(y - eta)


@pytest.mark.parametrize(
    "fn",
    [
        lambda y, eta: 0.5 * (y - eta) ** 2,
        lambda y, eta: jnp.square(eta - y) / 2,
        lambda y, eta: (y - eta) ** 2.0 * np.float64(0.5),
        lambda y, eta: y * y / 2 + -y * eta + eta**2 / 2,
        jax.jit(lambda y, eta: (y - eta) * (y - eta) / 2),
    ],
)
def test_any_spelling_of_the_squared_loss_is_recognised(fn):
    assert Custom(fn).quadratic
    assert not Custom(fn, mean=jnp.exp).quadratic


@pytest.mark.parametrize(
    "fn",
    [
        lambda y, eta: jnp.where(jnp.abs(y - eta) < 1e12, 0.5 * (y - eta) ** 2, 1e12 * (jnp.abs(y - eta) - 5e11)),
        lambda y, eta: 0.5 * (y - eta) ** 2 + 1e-300 * ((y - eta) ** 2) ** 2,
        lambda y, eta: 0.5000001 * (y - eta) ** 2,
        lambda y, eta: 0.5 * (y.astype(int) - eta) ** 2,
        lambda y, eta: 0.5 * (y + eta) ** 2,
    ],
)
def test_what_only_looks_like_the_squared_loss_is_left_as_it_is(fn):
    assert not Custom(fn).quadratic
    np.testing.assert_allclose(Custom(fn).value(Y, ETA), fn(Y, ETA), rtol=1e-15)


def test_a_new_function_or_constant_compiles_nothing_and_a_new_formula_does():
    traces = []

    @jax.jit
    def value(loss):
        traces.append(loss)
        return loss.value(Y, ETA)

    for rate in (0.5, 3.0):
        loss = Custom(lambda y, eta, rate=rate: jnp.cosh(rate * (y - eta)))
        np.testing.assert_allclose(value(loss), np.cosh(rate * (Y - ETA)))
    assert len(traces) == 1
    np.testing.assert_allclose(value(Custom(lambda y, eta: jnp.exp(3.0 * (y - eta)))), np.exp(3 * (Y - ETA)))


def test_a_loss_keeps_the_constants_that_it_was_made_with_through_a_copy_or_a_pickle(monkeypatch):
    old = Custom(scaled, mean=jnp.tanh)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    np.testing.assert_allclose(Custom(scaled).value(Y, ETA), 5 * np.cosh(Y - ETA))
    for same in (old, copy.deepcopy(old), pickle.loads(pickle.dumps(old))):
        np.testing.assert_allclose([same.value(Y, ETA), same.mean(ETA)], [2 * np.cosh(Y - ETA), np.tanh(ETA)])


def test_a_traced_constant_is_differentiated():
    slope = jax.grad(lambda half: Custom(lambda y, eta: half * (y - eta) ** 2).value(Y, ETA).sum())(0.5)
    assert slope == pytest.approx(np.sum((Y - ETA) ** 2))


@pytest.mark.parametrize(
    "fn", [None, lambda y: y, lambda y, eta: np.exp(eta), lambda y, eta: y if eta > 0 else eta, lambda y, eta: (y, eta)]
)
def test_what_is_no_traceable_loss_of_one_row_is_refused(fn):
    with pytest.raises(ValueError, match=r"fn must be a function of \(y, eta\) in jax.numpy"):
        Custom(fn)
