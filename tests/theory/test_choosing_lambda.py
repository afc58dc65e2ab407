"""Claims H1 and H2 of docs/derivations.md."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regjax as rj

rng = np.random.default_rng(0)
X = rng.normal(size=(50, 12))
y = X[:, :3] @ [2.0, -1.0, 0.5] + rng.normal(size=50)
FOLDS = np.arange(50) % 5


def scores_by_scikit_learn(X, lams):
    models = (make_pipeline(StandardScaler(), Lasso(lam, tol=1e-12, max_iter=100_000)) for lam in lams)
    options = {"cv": PredefinedSplit(FOLDS), "scoring": "neg_mean_squared_error"}
    return -np.column_stack([cross_val_score(model, X, y, **options) for model in models])


def test_h1_training_error_prefers_zero_and_the_folds_give_both_choices():
    lams = np.append(rj.lam_max(X, y) * np.geomspace(1, 1e-2, 14), 0)
    cv, scores = rj.cross_validate(X, y, lams, FOLDS), scores_by_scikit_learn(X, lams[:-1])
    assert np.all(np.diff(cv.path.deviance) < 0)
    mean, se = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(5)
    assert_allclose([cv.mean[:-1], cv.se[:-1]], [mean, se], rtol=1e-6)
    best = np.argmin(mean)
    assert_allclose([cv.lam_min, cv.lam_1se], [lams[best], lams[np.argmax(mean <= mean[best] + se[best])]])
    assert cv.lam_1se > cv.lam_min > 0


def test_h2_each_fold_is_standardised_from_its_own_training_rows():
    outlying, lams = X.copy(), np.geomspace(1, 0.01, 5)
    outlying[0, 0] = 1000
    assert_allclose(
        rj.cross_validate(outlying, y, lams, FOLDS).scores, scores_by_scikit_learn(outlying, lams), rtol=1e-6
    )


def test_h2_an_error_tuned_on_the_test_rows_is_optimistic_and_an_untuned_one_is_not():
    def study(table):
        X, y = table[:, :12], 0.3 * table[:, :12].sum(axis=1) + table[:, 12]
        path = rj.path(X[:20], y[:20], np.geomspace(10, 1e-3, 12), penalty=rj.penalties.Ridge())
        reported = path.score(X[20:], y[20:])
        miss = reported - (1 + jnp.sum((path.coef - 0.3) ** 2, axis=1) + path.intercept**2)
        return miss[3], miss[jnp.argmin(reported)]

    fixed, tuned = jax.vmap(study)(np.random.default_rng(1).normal(size=(1000, 28, 13)))
    assert abs(fixed.mean()) < 3 * fixed.std() / np.sqrt(1000)
    assert tuned.mean() < -6 * tuned.std() / np.sqrt(1000)
