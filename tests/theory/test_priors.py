"""Claims G1 and G2 of docs/derivations.md. With two coefficients the posterior can be laid out on a grid."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from numpy.testing import assert_allclose

import regjax as rj
from experiments.tables import VALLEY

X, y = VALLEY
SIGMAS, SCALES = (values.ravel() for values in np.meshgrid([0.5, 1.0], [0.1, 0.3, 0.6]))
SPACING = 0.01
GRID = SPACING * np.mgrid[-300:400, -300:400].reshape(2, -1).T


def modes_and_means(prior):
    def summary(sigma, scale):
        density = stats.norm.logpdf(y[None], GRID @ X.T, sigma).sum(axis=1) + prior(GRID, 0, scale).sum(axis=1)
        return jnp.asarray(GRID)[jnp.argmax(density)], jax.nn.softmax(density) @ GRID

    return jax.vmap(summary)(SIGMAS, SCALES)


def fits(penalty, lams):
    return rj.path(X, y, lams, penalty=penalty, intercept=False, standardize=False).coef


def test_g1_ridge_is_the_mode_and_the_mean_under_a_gaussian_prior():
    (modes, means), ridge = modes_and_means(stats.norm.logpdf), fits(rj.penalties.Ridge(), SIGMAS**2 / SCALES**2 / 4)
    assert_allclose(modes, ridge, atol=SPACING)
    assert_allclose(means, ridge, atol=1e-9)


def test_g2_the_lasso_is_the_mode_under_a_laplace_prior_and_only_the_mode_has_zeros():
    (modes, means), lasso = modes_and_means(stats.laplace.logpdf), fits(rj.penalties.Lasso(), SIGMAS**2 / (4 * SCALES))
    assert_allclose(modes, lasso, atol=SPACING)
    np.testing.assert_array_equal(modes == 0, lasso == 0)
    assert np.any(lasso == 0) and np.all(np.abs(means) > 0.1)
