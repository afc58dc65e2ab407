import jax
import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import regjax as rj
from regjax.losses import Logistic, Poisson
from regjax.penalties import ElasticNet, Ridge
from tests.marks import exhaustive

LAMS = np.array([0.05, 0.3, 0.01])
WEIGHTS = 1.0 + np.arange(40) % 4


def data(n=40, p=5):
    random = np.random.default_rng(1)
    X = random.normal(size=(n, p)) + 0.5
    return X, 3 + X[:, 0] - X[:, 1] + random.normal(size=n)


def refits(X, y, lams, **model):
    return rj.cross_validate(X, y, lams, folds=np.arange(len(y)), keep_predictions=True, standardize=False, **model)


def shortcut(X, y, lams, **model):
    return rj.leave_one_out(X, y, lams, keep_predictions=True, standardize=False, **model)


def ridge_refits(X, y, lam, weights, rates, intercept=True):
    Z, rates = np.column_stack([np.ones((len(y), int(intercept))), X]), np.pad(rates, (int(intercept), 0))
    predictions = []
    for i in range(len(y)):
        w = np.where(np.arange(len(y)) == i, 0, weights)
        w = w / w.sum()
        predictions.append(Z[i] @ np.linalg.solve(Z.T * w @ Z + lam * np.diag(rates), Z.T * w @ y))
    return predictions


@pytest.mark.parametrize(("p", "weighted", "intercept"), [(5, False, True), (5, True, False), (250, True, True)])
def test_ridge_equals_refits_with_the_scaling_held_fixed(p, weighted, intercept):
    X, y = data(p=p)
    X, offset, factors = X * np.geomspace(0.1, 30, p), np.sin(np.arange(40)), np.arange(p) % 3 + (np.arange(p) > 0)
    weights = WEIGHTS if weighted else np.ones(40)
    model = {"penalty": Ridge(factors=factors), "offset": offset, "intercept": intercept}
    loo = rj.leave_one_out(X, y, LAMS, keep_predictions=True, weights=weights if weighted else None, **model)
    rates = factors * np.diag(np.cov(X.T, aweights=weights, ddof=0))
    expected = offset + np.array([ridge_refits(X, y - offset, lam, weights, rates, intercept) for lam in LAMS])
    np.testing.assert_allclose(loo.predictions, expected, atol=1e-8)
    np.testing.assert_allclose(loo.mean, np.average((y - expected) ** 2, axis=1, weights=weights), rtol=1e-8)


def test_the_result_is_that_of_one_fold_per_row_and_rows_of_weight_zero_are_not_there():
    X, y = data()
    model = {"penalty": Ridge(), "weights": 1e10 * (WEIGHTS - 1), "score": "mae"}
    loo, cv = shortcut(X, y, LAMS, **model), refits(X, y, LAMS, **model)
    assert loo.scores.shape == loo.converged.shape == (30, 3)
    for name in ("scores", "mean", "se", "lam_min", "lam_1se"):
        np.testing.assert_allclose(getattr(loo, name), getattr(cv, name), rtol=1e-8)
    np.testing.assert_allclose(loo.best().coef, cv.best().coef)


def test_ridge_on_wide_data_keeps_its_digits_down_to_the_least_norm_fit():
    X, y = data(p=250)
    expected = []
    for i in range(40):
        Z, t = np.delete(X, i, axis=0), np.delete(y, i)
        expected.append(t.mean() + (X[i] - Z.mean(0)) @ np.linalg.pinv(Z - Z.mean(0), 1e-10) @ (t - t.mean()))
    np.testing.assert_allclose(
        shortcut(X, y, [1e-11, 1e-14, 0], penalty=Ridge()).predictions, [expected] * 3, atol=1e-8
    )


def test_ridge_is_exact_with_one_column_in_far_larger_units():
    X, y = data()
    units = np.array([1e9, 1, 1, 1, 1])
    expected = [ridge_refits(X, y, lam, np.ones(40), units**-2) for lam in LAMS]
    np.testing.assert_allclose(shortcut(X * units, y, LAMS, penalty=Ridge()).predictions, expected, atol=1e-5)


@pytest.mark.parametrize("bounds", [None, (-0.4, 3)])
def test_the_lasso_is_exact_for_rows_whose_refit_keeps_the_same_signs_and_bounds(bounds):
    X, y = data()
    model = {"weights": WEIGHTS, "bounds": bounds, "standardize": False}
    loo, compared = rj.leave_one_out(X, y, LAMS, keep_predictions=True, **model), 0
    for i in range(40):
        refit = rj.path(X, y, LAMS, **{**model, "weights": np.where(np.arange(40) == i, 0, WEIGHTS)})
        one, other = (np.where(coef == -0.4, 2, np.sign(coef)) for coef in (refit.coef, loo.path.coef))
        same = (one == other).all(axis=1)
        np.testing.assert_allclose(np.asarray(loo.predictions)[same, i], np.asarray(refit.predict(X))[same, i])
        compared += same.sum()
    assert compared > 80


@pytest.mark.parametrize(
    "case", ["logistic", exhaustive("poisson"), "wide logistic ridge", exhaustive("wide elastic net")]
)
def test_the_approximation_closes_nine_tenths_of_the_gap_between_training_and_refits(case):
    X, y = data(100, 300 if "wide" in case else 10)
    counts = np.random.default_rng(2).poisson(np.exp(y / 4))
    y, lams, model = {
        "logistic": (y > 3, LAMS / 10, {"loss": Logistic(), "weights": np.resize(WEIGHTS, 100)}),
        "poisson": (counts, LAMS, {"loss": Poisson(), "penalty": ElasticNet(0.5), "offset": X[:, 9] / 5}),
        "wide logistic ridge": (y > 3, 10 * LAMS, {"loss": Logistic(), "penalty": Ridge()}),
        "wide elastic net": (y, 10 * LAMS, {"penalty": ElasticNet(0.005)}),
    }[case]
    loo, weights, offset = shortcut(X, y, lams, **model), model.pop("weights", 1.0), model.get("offset")
    m = 20 if "wide" in case else 100
    paths = (rj.path(X, y, lams, weights=weights * row, standardize=False, **model) for row in 1 - np.eye(m, 100))
    expected = np.transpose([np.asarray(path.predict(X, offset))[:, i] for i, path in enumerate(paths)])
    training = loo.path.predict(X, offset)
    error, gap = (np.abs(np.asarray(values)[:, :m] - expected).mean() for values in (loo.predictions, training))
    assert error < gap / 10


@pytest.mark.parametrize("penalty", [ElasticNet(1.0), ElasticNet(0.5), Ridge(factors=[1, 1, 1, 1, 0])])
def test_a_level_seen_in_one_row_is_dropped_with_that_row(penalty):
    X, y = data()
    X[:, 4] = np.arange(40) == 7
    y += X @ [0, 0, 3, 3, 30]  # so that no other coefficient changes sign
    loo = shortcut(X, y, LAMS, penalty=penalty)
    refit = rj.path(X, y, LAMS, penalty=penalty, weights=np.arange(40) != 7, standardize=False)
    assert np.all(loo.path.coef[:, 4] != 0)
    np.testing.assert_allclose(loo.predictions[:, 7], refit.predict(X)[:, 7], atol=0.01)


def test_two_rows_that_two_columns_fit_exactly_still_get_predictions():
    X, y = data()
    X[:, 3], X[:, 4] = np.isin(np.arange(40), [7, 8]), np.arange(40) == 8
    y += X @ [0, 0, 3, 20, 60]
    loo = shortcut(X, y, LAMS)
    refit = rj.path(X, y, LAMS, weights=np.arange(40) != 8, standardize=False)
    assert np.isfinite(loo.mean).all()
    same = np.all(np.sign(refit.coef[:, :4]) == np.sign(loo.path.coef[:, :4]), axis=1)
    assert same.sum() >= 2
    np.testing.assert_allclose(loo.predictions[same, 8], refit.predict(X)[same, 8])


def test_a_lasso_that_interpolates_gets_the_worst_score_and_is_never_chosen():
    X, y = data(p=250)
    loo = shortcut(X, y, [0.5, 0.3, 1e-5])
    assert loo.path.nonzero[2] == 39 and loo.mean[2] == np.inf
    assert loo.lam_min >= 0.3 and loo.lam_1se >= 0.3


def test_scores_that_need_many_rows_are_pooled():
    X, y = data()
    loo = shortcut(X, y, LAMS, penalty=Ridge(), score=r2_score)
    np.testing.assert_allclose(loo.mean, [r2_score(y, row) for row in loo.predictions])
    assert loo.greater_is_better and loo.lam_min == LAMS[np.argmax(loo.mean)]
    X, y = data(100, 10)
    weights = np.resize(WEIGHTS, 100)
    loo = shortcut(X, y > 3, LAMS / 10, loss=Logistic(), weights=weights, score="auc")
    np.testing.assert_allclose(loo.mean, [roc_auc_score(y > 3, row, sample_weight=weights) for row in loo.predictions])


def test_the_jackknife_of_a_mean_over_ten_rows_is_its_usual_standard_error():
    X, y = data(10)
    pooled = shortcut(X, y, LAMS, penalty=Ridge(), score=lambda y, mean: np.mean((y - mean) ** 2))
    np.testing.assert_allclose(pooled.se, shortcut(X, y, LAMS, penalty=Ridge()).se)


def test_bad_input_is_named():
    X, y = data()
    with pytest.raises(ValueError, match="X has one row that counts"):
        rj.leave_one_out(X, y, weights=np.arange(40) == 3)
    with pytest.raises(ValueError, match="cannot run under jit"):
        jax.jit(lambda y: rj.leave_one_out(X, y).mean)(y)
    with pytest.raises(ValueError, match="needs a loss that classifies"):
        rj.leave_one_out(X, y, score="auc")
