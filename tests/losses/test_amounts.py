"""The gamma, Tweedie and Huber losses, as formulas."""

import jax
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import huber
from sklearn.metrics import mean_tweedie_deviance

from regjax.losses import Gamma, Huber, Tweedie

RANDOM = np.random.default_rng(0)
ETA, POSITIVE = RANDOM.normal(size=12), RANDOM.gamma(2, size=12)
AMOUNTS = POSITIVE * (np.arange(12) % 3 > 0)


@jax.jit
def value_and_slope(loss, y, eta):
    return loss.value(y, eta), jax.grad(lambda eta: loss.value(y, eta).sum())(eta)


@pytest.mark.parametrize(("loss", "power"), [(Gamma(), 2), *((Tweedie(p), p) for p in (1, 1.2, 1.5, 1.9, 2))])
@pytest.mark.parametrize("unit", [1, 1e-12])
def test_the_loss_is_half_the_tweedie_deviance_in_any_units(loss, power, unit):
    y, mean = unit * (POSITIVE if power == 2 else AMOUNTS), unit * np.exp(ETA)
    value, slope = value_and_slope(loss, y, np.log(mean))
    np.testing.assert_allclose(2 * value.mean(), mean_tweedie_deviance(y, mean, power=power), rtol=1e-11)
    np.testing.assert_allclose(slope, (mean - y) * mean ** (1 - power), rtol=1e-11)


def test_the_tweedie_loss_is_smooth_in_its_power_up_to_the_ends():
    def total(power):
        return float(value_and_slope(Tweedie(power), POSITIVE, ETA)[0].sum())

    slope = jax.jit(jax.grad(lambda power: Tweedie(power).value(POSITIVE, ETA).sum()))
    for power, step in [(1.0, 1e-7), (1.5, 1e-7), (2.0, -1e-7)]:
        assert slope(power) == pytest.approx((total(power + step) - total(power)) / step, rel=1e-5)


def test_the_huber_loss_is_scipys():
    value, slope = value_and_slope(Huber(0.7), POSITIVE, ETA)
    np.testing.assert_allclose(value, huber(0.7, POSITIVE - ETA), rtol=1e-14)
    np.testing.assert_allclose(slope, np.clip(ETA - POSITIVE, -0.7, 0.7), rtol=1e-14)


@pytest.mark.parametrize("loss", [Gamma(), Huber(0.7), Tweedie(1), Tweedie(1.4), Tweedie(2)], ids=repr)
def test_the_slack_bounds_how_far_a_row_is_from_its_best_and_is_tight(loss):
    y = AMOUNTS if np.all(loss.accepts(AMOUNTS)) else POSITIVE
    value, slope = map(np.asarray, value_and_slope(loss, y, ETA))
    rate = 0.98 * slope

    def tilted(eta, i):
        return float(np.asarray(value_and_slope(loss, y, np.full(12, eta))[0])[i]) - rate[i] * eta

    exact = value - rate * ETA - [minimize_scalar(tilted, bounds=(-9, 9), args=(i,)).fun for i in range(12)]
    slack = jax.jit(lambda loss: loss.slack(y, ETA, rate))(loss)
    assert np.all(slack >= exact - 1e-12)
    np.testing.assert_allclose(slack, exact, rtol=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        *((lambda p=p: Tweedie(p), "power must lie between 1 and 2") for p in (0, 0.5, 3, np.nan)),
        *((lambda d=d: Huber(d), "delta must be positive and finite") for d in (0, -1, np.inf)),
        (lambda: Huber([1, 2]), "delta must be one number"),
    ],
)
def test_a_parameter_out_of_range_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
