"""Each loss through a path and its results. Every call has the same shapes and keywords, so a loss compiles once."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import GammaRegressor, Lasso, LogisticRegression, TweedieRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import regjax as rj
from regjax.fitting.model import read_task
from regjax.losses import Cox, Custom, Gamma, Huber, Logistic, Multinomial, Poisson, Squared, Tweedie
from regjax.selection.folds import read_folds
from tests.losses.test_cox import half_deviance
from tests.oracles import sample

X, y = sample()
RANDOM, LAMS, WEIGHTS = np.random.default_rng(1), np.array([0.05, 0.01, 1e-9]), 1.0 + np.arange(60) % 4
NOISY, COUNTS = y + RANDOM.normal(size=60), sample("poisson")[1]
LABELS = np.array(list("abcd"))[np.digitize(NOISY, np.quantile(NOISY, [0.25, 0.5, 0.75]))]
TARGETS = pd.DataFrame({"u": y + 1e6, "v": COUNTS})
OUTCOMES = np.column_stack([np.ceil(20 * RANDOM.exponential(np.exp(-y))), RANDOM.random(60) < 0.7])


def quantile(level, width):
    return Custom(lambda y, eta: level * (y - eta) + width * jnp.logaddexp(0, (eta - y) / width))


MODELS = {
    "squared": (Squared(), y),
    "targets": (Squared(), TARGETS),
    "logistic": (Logistic(), NOISY > 2),
    "poisson": (Poisson(), COUNTS),
    "gamma": (Gamma(), np.exp(NOISY / 2)),
    "tweedie": (Tweedie(1.3), 1.7 * COUNTS),
    "huber": (Huber(0.5), NOISY),
    "multinomial": (Multinomial(), LABELS),
    "cox": (Cox(), OUTCOMES),
    "custom": (quantile(0.8, 0.2), NOISY),
}


def path(name, X=X, y=None, loss=None, weights=WEIGHTS, lams=LAMS, tol=1e-9):
    target = MODELS[name][1] if y is None else y
    return rj.path(X, target, lams, loss=loss or MODELS[name][0], weights=weights, standardize=False, tol=tol)


@pytest.mark.parametrize("name", MODELS)
def test_a_narrow_column_far_from_zero_gets_the_coefficient_that_it_has_when_centred(name):
    narrow = X * [0.01 / X[:, 0].std(), 1, 1, 1]
    near, far = (path(name, narrow + np.array([shift, 0, 0, 0]), lams=LAMS / 100) for shift in (0, 3))
    assert near.converged.all() and far.converged.all() and np.abs(near.coef[-1, 0]).max() > 10
    np.testing.assert_allclose(far.coef, near.coef, rtol=1e-6, atol=1e-8)
    assert np.isnan(far.gap).all() if name in ("cox", "custom") else np.all(far.gap[:2] < 1e-7)


@pytest.mark.parametrize(("name", "peer"), [("gamma", GammaRegressor()), ("tweedie", TweedieRegressor(power=1.3))])
def test_amounts_match_scikit_learn(name, peer):
    peer.set_params(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, MODELS[name][1], WEIGHTS)
    np.testing.assert_allclose(path(name)[-1].predict(X), peer.predict(X), rtol=1e-6)


def test_a_new_power_or_delta_compiles_nothing(caplog):
    path("tweedie"), path("huber")
    with jax.log_compiles():
        other, wide = path("tweedie", loss=Tweedie(1)), path("huber", y=y, loss=Huber(1000))
    assert "Compiling" not in caplog.text
    np.testing.assert_allclose(other.coef, path("poisson", y=1.7 * COUNTS).coef, atol=1e-7)
    np.testing.assert_allclose(wide.coef, path("squared").coef, atol=1e-7)


@pytest.mark.parametrize("width", [1e-2, 1e-5])
def test_losses_that_bend_in_few_rows_converge_and_split_the_rows_at_their_quantile(width):
    for name, loss, level, unit in [("huber", Huber(width), 0.5, width), ("custom", quantile(0.8, width), 0.8, 1)]:
        found = path(name, loss=loss, weights=np.ones(60), lams=unit * np.array([0.1, 0.01, 0.001]), tol=1e-5)
        residuals = NOISY - np.asarray(found.predict(X))
        assert found.converged.all()
        assert np.all(np.mean(residuals < -9 * width, axis=1) <= level)
        assert np.all(np.mean(residuals < 9 * width, axis=1) >= level)


def test_a_custom_squared_loss_gets_the_built_in_ones_answer_and_gap():
    found = path("squared", loss=Custom(lambda y, eta: (y - eta) ** 2 / 2))
    np.testing.assert_allclose(found.coef, path("squared").coef, atol=1e-12)
    assert np.all(found.gap[:2] < 1e-12)


def test_several_targets_are_fitted_as_each_would_be_alone():
    fit = path("targets")[0]
    peer = Lasso(LAMS[0], tol=1e-14).fit(X, TARGETS, WEIGHTS)
    np.testing.assert_allclose(fit.coef, peer.coef_.T, atol=1e-8)
    errors = TARGETS.to_numpy() - peer.predict(X)
    assert fit.score(X, TARGETS[["v", "u"]]) == pytest.approx(np.sum(errors**2) / 60)
    assert fit.score(X, TARGETS, score="mae") == pytest.approx(np.sum(np.abs(errors)) / 60)
    size, rows = np.count_nonzero(peer.coef_) + 2, WEIGHTS.sum()
    assert fit.aic == pytest.approx(2 * rows * np.log(np.sum(WEIGHTS @ errors**2) / rows) + 2 * size)
    assert list(fit.to_frame()) == ["u", "v"] and fit.summary().splitlines()[3].split() == ["variable", "u", "v"]
    with pytest.raises(ValueError, match=r"y must have shape \(60, 2\)"):
        fit.score(X, y)


def test_several_classes_match_scikit_learn_with_no_class_as_a_reference():
    found = path("multinomial")
    fit, peer = found[-1], LogisticRegression(tol=1e-12, solver="newton-cg").fit(X, LABELS, 1e12 * WEIGHTS)
    np.testing.assert_allclose(fit.predict(sparse.csr_array(X)), peer.predict_proba(X), atol=1e-6)
    assert fit.classes == tuple("abcd") and np.array_equal(fit.predict(X, kind="class"), peer.predict(X))
    assert fit.score(X, LABELS, score="misclassification") == pytest.approx(1 - peer.score(X, LABELS))
    deviance = 2 * log_loss(LABELS, peer.predict_proba(X), sample_weight=WEIGHTS, normalize=False)
    assert fit.aic == pytest.approx(deviance + 2 * 5 * 3)
    np.testing.assert_allclose(found.intercept.sum(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(np.median(found.coef, axis=2), 0, atol=1e-12)
    assert found.to_frame().loc[(LAMS[1], "c"), "x0"] == found.coef[1, 0, 2]


def test_a_plot_has_a_curve_for_each_class_or_for_the_one_asked_for():
    found = path("multinomial")
    every, one = rj.plot.path(found, scale=X.std(axis=0)), rj.plot.path(found, output="d")
    assert "x0 → d" in [text.get_text() for text in every.texts]
    assert sorted(tuple(line.get_ydata()) for line in one.lines) == sorted(map(tuple, np.asarray(found.coef)[..., 3].T))
    plt.close("all")
    with pytest.raises(ValueError, match="output must be one of 'a', 'b', 'c', 'd'"):
        rj.plot.path(found, output=0)


def test_cox_maximises_the_partial_likelihood_of_the_rows_that_have_weight():
    weights = WEIGHTS - 1
    fit = path("cox", weights=weights)[-1]
    best = minimize(lambda coef: half_deviance(OUTCOMES, X @ coef, weights / weights.sum(), "efron"), np.zeros(4))
    np.testing.assert_allclose(fit.coef, best.x, atol=1e-4)
    np.testing.assert_allclose(fit.predict(X), np.exp(X @ fit.coef))
    assert fit.aic == pytest.approx(2 * weights.sum() * best.fun + 2 * 4)
    assert "(intercept)" not in fit.summary() and list(fit.to_frame().index) == ["x0", "x1", "x2", "x3"]


def test_a_cox_fold_is_scored_by_what_it_adds_to_the_training_rows_deviance():
    folds = np.arange(60) % 20
    cv = rj.cross_validate(X, OUTCOMES, LAMS, folds, loss=Cox(), weights=WEIGHTS, standardize=False, tol=1e-9)
    trained = WEIGHTS * (folds != 7)
    eta = X @ np.asarray(path("cox", weights=trained).coef)[1]
    added = half_deviance(OUTCOMES, eta, WEIGHTS, "efron") - half_deviance(OUTCOMES, eta, trained, "efron")
    assert cv.scores[7, 1] == pytest.approx(2 * added / WEIGHTS[folds == 7].sum(), rel=1e-6)


@pytest.mark.parametrize("folds", [5, StratifiedKFold(5)])
@pytest.mark.parametrize(("name", "kinds"), [("multinomial", LABELS), ("cox", OUTCOMES[:, 1])])
def test_folds_share_out_each_class_and_the_events(name, kinds, folds):
    held = read_folds(folds, None, None, X, read_task(X, MODELS[name][1], {"loss": MODELS[name][0]})).held
    for kind in np.unique(kinds):
        assert np.ptp(np.sum(kinds[held] == kind, axis=1)) <= 1


def test_a_fold_that_takes_a_whole_class_is_named_with_it():
    with pytest.raises(ValueError, match=r"fold 'a' .* The label 'a' is left out"):
        rj.cross_validate(X, LABELS, folds=LABELS, loss=Multinomial())


@pytest.mark.parametrize(("name", "score"), [("cox", "mse"), ("multinomial", "auc"), ("gamma", "concordance")])
def test_a_score_that_the_loss_cannot_give_is_refused(name, score):
    with pytest.raises(ValueError, match=f"score '{score}' needs"):
        rj.cross_validate(X, MODELS[name][1], loss=MODELS[name][0], score=score)
