import numpy as np
import pytest
from sklearn import linear_model as sk

import regjax as rj
from regjax.losses import Logistic, Poisson, Squared
from regjax.penalties import ElasticNet, Lasso, Ridge

rng = np.random.default_rng(0)
X, W = rng.normal(size=(60, 4)) * [1, 2, 0.5, 1] + 0.5, 1.0 + np.arange(60) % 4
ETA = X @ [0.8, -0.3, 0, 0.1]
Y = {Squared: 3 * ETA + rng.normal(size=60), Logistic: rng.logistic(size=60) < ETA, Poisson: rng.poisson(np.exp(ETA))}
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize(
    "estimator",
    [
        sk.Ridge(30),
        sk.Lasso(0.2, **TIGHT),
        sk.Lasso(0.2, positive=True, **TIGHT),
        sk.ElasticNet(0.2, l1_ratio=0.3, **TIGHT),
        sk.LogisticRegression(C=0.1, solver="newton-cholesky", **TIGHT),
        sk.PoissonRegressor(alpha=0.2, solver="newton-cholesky", **TIGHT),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_converted_estimator_has_the_same_minimiser(estimator):
    model = rj.scalings.from_sklearn(estimator, W)
    y = Y[type(model["loss"])]
    fit, theirs = rj.fit(X, y, weights=W, tol=1e-10, **model), estimator.fit(X, y, sample_weight=W)
    np.testing.assert_allclose(np.r_[fit.intercept, fit.coef], np.append(theirs.intercept_, theirs.coef_), atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        (Squared(), Ridge()),
        (Squared(), Lasso()),
        (Squared(), ElasticNet(0.3)),
        (Logistic(), Lasso()),
        (Poisson(), Ridge()),
    ],
)
def test_the_estimator_for_a_standardised_model_predicts_alike_and_converts_back(loss, penalty):
    pipeline, y = rj.scalings.to_sklearn(0.05, 60, loss=loss, penalty=penalty), Y[type(loss)]
    pipeline[-1].set_params(**TIGHT)
    theirs = pipeline.fit(X, y).predict_proba(X)[:, 1] if loss.classifies else pipeline.fit(X, y).predict(X)
    fit = rj.fit(X, y, 0.05, loss=loss, penalty=penalty, weights=np.ones(60), tol=1e-10)
    np.testing.assert_allclose(fit.predict(X), theirs, atol=1e-6)
    back = rj.scalings.from_sklearn(pipeline[-1], 60)
    assert (back["lam"], back["penalty"].l1_ratio) == pytest.approx((0.05, penalty.l1_ratio))


def test_the_textbook_strength_is_added_to_the_gram_matrix():
    model, centred = rj.scalings.from_textbook(7.0, 60), X - X.mean(0)
    expected = np.linalg.solve(centred.T @ centred + 7 * np.eye(4), centred.T @ Y[Squared])
    np.testing.assert_allclose(rj.fit(X, Y[Squared], weights=np.ones(60), **model).coef, expected)
    assert rj.scalings.to_textbook(model["lam"], 60) == pytest.approx(7)


def test_glmnets_model_is_an_elastic_net_on_y_scaled_to_unit_deviation():
    y, spread = Y[Squared], Y[Squared].std()
    theirs = sk.ElasticNet(0.3 / spread, l1_ratio=0.4, **TIGHT).fit(X / X.std(0), y / spread)
    model = rj.scalings.from_glmnet(0.3, y, alpha=0.4, weights=np.ones(60))
    np.testing.assert_allclose(rj.fit(X, y, **model).coef, theirs.coef_ * spread / X.std(0), atol=1e-9)


def test_glmnets_factors_are_rescaled_with_an_excluded_column_counted_as_one():
    model = rj.scalings.from_glmnet(0.3, Y[Squared], penalty_factor=[5, 0, np.inf, 2])
    np.testing.assert_allclose(model["penalty"].factors, [2.5, 0, np.inf, 1])


@pytest.mark.parametrize("loss", [Squared(), Poisson()])
def test_a_model_survives_the_trip_to_glmnet_and_back(loss):
    penalty, y = ElasticNet(0.3, factors=[5, 0, np.inf, 2]), Y[type(loss)]
    back = rj.scalings.from_glmnet(
        y=y, weights=W, **rj.scalings.to_glmnet(0.2, y, loss=loss, penalty=penalty, weights=W)
    )
    np.testing.assert_allclose(back["lam"] * back["penalty"].factors, 0.2 * penalty.factors)
    assert back["penalty"].l1_ratio == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rj.scalings.from_sklearn(sk.LassoCV(), 60), "estimator must be"),
        (lambda: rj.scalings.from_sklearn(sk.LogisticRegression(solver="liblinear"), 60), "penalises the intercept"),
        (lambda: rj.scalings.from_sklearn(sk.LogisticRegression(class_weight="balanced"), 60), "class_weight"),
        (lambda: rj.scalings.to_sklearn(1, 60, loss=Poisson()), "must be Ridge"),
        (lambda: rj.scalings.to_sklearn(1, 60, penalty=Lasso(factors=[1, 2])), "has factors"),
        (lambda: rj.scalings.from_textbook(1, X), "rows must be"),
        (lambda: rj.scalings.from_glmnet(1, np.ones(5), alpha=0), "y is constant"),
    ],
)
def test_what_has_no_counterpart_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
