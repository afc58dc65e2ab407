import math

import numpy as np
import pytest
from sklearn.metrics import log_loss, r2_score

import regjax as rj

NAMES = ["aic", "bic", "ebic", "gcv"]
LAMS = np.geomspace(1, 0.003, 12)


def data(n=60, p=6, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    return X, 1 + X[:, :3] @ [2.0, -2.0, 1.5] + random.normal(size=n)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_squared_losss_criteria_follow_their_formulas(intercept):
    X, y = data()
    path = rj.path(X, y, LAMS, intercept=intercept)
    mse, kept = np.mean((y - np.asarray(path.predict(X))) ** 2, axis=1), np.count_nonzero(path.coef, axis=1)
    size, models = kept + intercept, np.log([math.comb(6, k) for k in kept])
    np.testing.assert_allclose(path.aic, 60 * np.log(mse) + 2 * size)
    np.testing.assert_allclose(path.bic, 60 * np.log(mse) + np.log(60) * size)
    np.testing.assert_allclose(path.ebic, path.bic + 2 * models)
    np.testing.assert_allclose(path.criterion("ebic", gamma=0.5), path.bic + models)
    np.testing.assert_allclose(path.gcv, mse / (1 - size / 60) ** 2)
    np.testing.assert_allclose(path.deviance_explained, 1 - mse / np.mean((y - intercept * y.mean()) ** 2))
    for name in NAMES:
        assert path.best(name).lam == LAMS[np.argmin(getattr(path, name))]
        assert getattr(path[3], name) == pytest.approx(float(getattr(path, name)[3]))


def test_the_logistic_aic_is_twice_the_parameters_less_twice_the_log_likelihood():
    X, y = data()
    path = rj.path(X, y > 1, LAMS, loss=rj.losses.Logistic())
    expected = [2 * log_loss(y > 1, fit.predict(X), normalize=False) + 2 * (fit.nonzero + 1) for fit in path]
    np.testing.assert_allclose(path.aic, expected)


def test_a_weight_counts_as_repeating_the_row():
    X, y = data()
    weights, penalty = np.arange(60) % 4, rj.penalties.ElasticNet(0.5)
    weighted = rj.path(X, y, LAMS, weights=weights, penalty=penalty)
    repeated = rj.path(X.repeat(weights, axis=0), y.repeat(weights), LAMS, penalty=penalty)
    for name in [*NAMES, "df", "deviance_explained"]:
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-8)


def test_deviance_explained_is_measured_from_the_intercept_alone_even_if_the_bounds_exclude_zero():
    X, y = data()
    path = rj.path(X, y, LAMS, bounds=(0.5, 3))
    np.testing.assert_allclose(path.deviance_explained, [r2_score(y, row) for row in path.predict(X)])
    np.testing.assert_array_equal(path.df, np.sum((path.coef > 0.5) & (path.coef < 3), axis=1))
    classes = rj.path(X, y > 1, LAMS, bounds=(0.5, 3), loss=rj.losses.Logistic())
    np.testing.assert_allclose(classes.null_deviance, 2 * log_loss(y > 1, np.full(60, np.mean(y > 1))))


@pytest.mark.parametrize("seed", range(5))
def test_on_wide_data_bic_finds_the_signal_and_does_not_interpolate(seed):
    X, y = data(100, 400, seed)
    path = rj.path(X, y)
    assert path.nonzero[-1] > 75
    ebic, bic, aic = (path.best(name) for name in ("ebic", "bic", "aic"))
    assert np.all(ebic.coef[:3] != 0) and np.all(bic.coef[:3] != 0)
    assert ebic.nonzero <= 12 and ebic.nonzero <= bic.nonzero <= aic.nonzero < 50


def test_a_constant_target_gives_the_largest_strength_and_no_nan():
    path = rj.path(data()[0], np.full(60, 7.0), LAMS)
    assert all(path.best(name).lam == LAMS[0] for name in NAMES)
    np.testing.assert_array_equal(path.deviance_explained, 0)


def test_bad_input_is_named():
    X, y = data()
    path = rj.path(X, y, LAMS)
    with pytest.raises(ValueError, match="criterion must be one of aic, bic, ebic, gcv"):
        path.best("cp")
    with pytest.raises(ValueError, match="gamma must be finite"):
        path.best("ebic", gamma=-1)
    with pytest.raises(ValueError, match="weights sum to 1,"):
        rj.path(X, y, LAMS, weights=np.full(60, 1 / 60)).best("bic")
    with pytest.raises(ValueError, match="not finite at any strength"):
        rj.path(X, y, LAMS / 1000, weights=np.full(60, 0.1)).best("gcv")
