import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import regjax as rj
from regjax.bayes import Gaussian, Laplace
from regjax.penalties import ElasticNet, Lasso, Ridge

rng = np.random.default_rng(0)
X, W = rng.normal(size=(40, 6)) * np.linspace(0.5, 3, 6) + 1, 1.0 + np.arange(40) % 3
Y = 2 + X[:, 0] - 0.5 * X[:, 1] + rng.normal(size=40)


@jax.jit
def gains(fit, gaussian, scale, noise):
    """The change of the log posterior, written from densities alone, for a small move of each parameter either way."""

    def log_posterior(theta):
        prior = jnp.where(gaussian, stats.norm.logpdf(theta[1:], 0, scale), stats.laplace.logpdf(theta[1:], 0, scale))
        return jnp.sum(stats.norm.logpdf(Y, theta[0] + X @ theta[1:], noise / W**0.5)) + jnp.sum(prior)

    mode = jnp.append(fit.intercept, fit.coef)
    return jax.vmap(log_posterior)(mode + 1e-5 * jnp.vstack([jnp.eye(7), -jnp.eye(7)])) - log_posterior(mode)


@pytest.mark.parametrize("kind", [Gaussian, Laplace])
@pytest.mark.parametrize("scale", [0.1, np.geomspace(0.02, 2, 6)])
def test_the_fit_under_a_converted_prior_is_the_posterior_mode(kind, scale):
    fit = rj.fit(X, Y, weights=W, **rj.bayes.to_penalty(kind(scale), W, noise=1.5))
    assert np.all(gains(fit, kind is Gaussian, scale, 1.5) < 0)
    assert np.any(fit.coef == 0) == (kind is Laplace)


@pytest.mark.parametrize("penalty", [Ridge, Lasso])
def test_a_standardised_fit_is_the_mode_under_its_prior_in_the_users_units(penalty):
    model = {"weights": W, "penalty": penalty(factors=np.linspace(0.5, 2, 6))}
    prior = rj.bayes.to_prior(X, Y, 0.2, noise=1.5, **model)
    assert np.all(gains(rj.fit(X, Y, 0.2, **model), penalty is Ridge, prior.scale, 1.5) < 0)


def test_flat_and_point_priors_survive_the_round_trip():
    scale = np.array([np.inf, 0, 1, 2, 3, 4])
    model = rj.bayes.to_penalty(Laplace(scale), 40, noise=2.0)
    np.testing.assert_allclose(rj.bayes.to_prior(X, Y, noise=2.0, **model).scale, scale)


def test_conversion_maps_over_a_grid():
    noise, scale = np.array([0.5, 1, 2]), np.array([1.0, 3, 0.1])
    lams = jax.vmap(lambda s, t: rj.bayes.to_penalty(Gaussian(t), 40, noise=s)["lam"])(noise, scale)
    np.testing.assert_allclose(lams, noise**2 / (40 * scale**2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian(-1), "scale must be positive"),
        (lambda: Laplace({"a": 1}), "not by name"),
        (lambda: rj.bayes.to_penalty(Ridge(), 40, noise=1), "prior must be"),
        (lambda: rj.bayes.to_prior(X, Y, 1.0), "noise must be given"),
        (lambda: rj.bayes.to_prior(X, Y, 1.0, noise=1, penalty=ElasticNet()), "Ridge or Lasso"),
    ],
)
def test_bad_priors_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
