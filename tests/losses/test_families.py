import jax
import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from tests.oracles import LOSSES, MEAN, sample

ETA = np.random.default_rng(0).normal(size=60) * 2
DEVIANCE = {
    "squared": mean_squared_error,
    "logistic": lambda y, mean: 2 * log_loss(y, mean),
    "poisson": mean_poisson_deviance,
}


@pytest.mark.parametrize("family", LOSSES)
def test_a_loss_is_half_the_unit_deviance(family):
    loss, y = LOSSES[family], sample(family)[1]
    assert 2 * loss.value(y, ETA).mean() == pytest.approx(DEVIANCE[family](y, np.asarray(loss.mean(ETA))), rel=1e-12)


@pytest.mark.parametrize("family", LOSSES)
def test_the_slope_is_the_mean_less_the_target_and_meets_the_conjugate(family):
    loss, y = LOSSES[family], sample(family)[1]
    slope = jax.grad(lambda eta: loss.value(y, eta).sum())(ETA)
    np.testing.assert_allclose(slope, MEAN[type(loss).__name__](ETA) - y, atol=1e-13)
    np.testing.assert_allclose(loss.value(y, ETA) + loss.conjugate(y, slope), slope * ETA, atol=1e-12)


def test_the_logistic_loss_keeps_its_far_tails():
    loss, eta = LOSSES["logistic"], np.array([-800.0, -50.0, 800.0])
    np.testing.assert_allclose(loss.value(np.zeros(3), eta), [0, np.exp(-50), 800], rtol=1e-12)


def test_a_proportion_has_no_loss_at_its_own_log_odds():
    assert LOSSES["logistic"].value(0.2, np.log(0.25)) == pytest.approx(0, abs=1e-15)
