import copy
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regjax as rj
from regjax.sklearn import Classifier, ClassifierCV, Regressor, RegressorCV
from tests.oracles import sample

X, y = sample()
WEIGHTS = 1.0 + np.arange(60) % 4
TWO = np.where(sample("logistic")[1] > 0, "yes", "no")
THREE = np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
RIDGE = {"penalty": rj.penalties.Ridge(), "standardize": False, "tol": 1e-10}


def assert_same(ours, theirs, *names):
    for name in names:
        mine, other = (getattr(e, name)(X) if callable(getattr(e, name)) else getattr(e, name) for e in (ours, theirs))
        assert isinstance(mine, np.ndarray | np.generic)
        np.testing.assert_allclose(mine, other, atol=1e-6, strict=True)


@pytest.mark.parametrize("target", [y, np.column_stack([y, X[:, 3] - y])], ids=["one", "several"])
def test_a_regressor_has_the_values_and_shapes_of_scikit_learns_lasso(target):
    ours = Regressor(0.1, standardize=False).fit(X, target, WEIGHTS)
    theirs = linear_model.Lasso(0.1, tol=1e-12).fit(X, target, WEIGHTS)
    assert_same(ours, theirs, "coef_", "intercept_", "predict")
    assert ours.score(X, target, WEIGHTS) == pytest.approx(theirs.score(X, target, WEIGHTS))


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # its successor is missing from older releases
@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
def test_a_classifier_has_the_values_and_shapes_of_logistic_regression(labels):
    ours = Classifier(0.05, class_weight="balanced", **RIDGE).fit(X, labels, WEIGHTS)
    theirs = linear_model.LogisticRegression(C=1 / (0.05 * WEIGHTS.sum()), class_weight="balanced", tol=1e-12)
    theirs.set_params(solver="newton-cg").fit(X, labels, WEIGHTS)
    assert_same(ours, theirs, "coef_", "intercept_", "decision_function", "predict_proba", "predict_log_proba")
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_a_classifier_with_the_squared_loss_is_a_ridge_classifier_and_gives_no_probabilities():
    ours = Classifier(0.5, loss=rj.losses.Squared(), **RIDGE).fit(X, TWO)
    assert_same(ours, linear_model.RidgeClassifier(0.5 * 60).fit(X, TWO), "decision_function")
    assert not hasattr(ours, "predict_proba")


def test_sparse_rows_give_the_dense_answer():
    thinned = 4.0 * (X > 0.5)
    sparse, dense = (Regressor().fit(Z, y, WEIGHTS).predict(Z) for Z in (scipy.sparse.csr_array(thinned), thinned))
    np.testing.assert_allclose(sparse, dense, atol=1e-8)


@pytest.mark.parametrize("cv", [KFold(3), list(KFold(3).split(X)), np.arange(60) // 20], ids=type)
def test_cross_validation_chooses_as_lasso_cv_does(cv):
    lams = np.geomspace(1, 1e-3, 100)
    ours = RegressorCV(lams, cv=cv, rule="min", standardize=False, scoring="neg_mean_squared_error").fit(X, y)
    theirs = linear_model.LassoCV(alphas=lams, cv=KFold(3), tol=1e-12).fit(X, y)
    assert ours.lam_ == theirs.alpha_
    np.testing.assert_allclose(ours.cv_.scores, theirs.mse_path_.T, rtol=1e-6)
    assert_same(ours, theirs, "coef_", "intercept_")


def test_a_stratified_splitter_takes_several_classes():
    model = ClassifierCV(cv=StratifiedKFold(3), scoring="accuracy").fit(X, THREE)
    assert model.cv_.score_name == "misclassification"
    assert model.lam_ == model.cv_.lam_1se and model.score(X, THREE) > 0.7


def test_a_frame_keeps_its_names_and_categories_and_may_be_reordered():
    frame = pd.DataFrame({"a": X[:, 0], "kind": np.where(X[:, 1] > 0, "p", "q"), "noise": X[:, 3]})
    target = 2 * frame["a"] + 3 * (frame["kind"] == "p")
    model = Regressor(0.1).fit(frame, target)
    assert model.feature_names_in_.tolist() == ["a", "kind", "noise"]
    assert model.result_.names == ("a", "kind=p", "kind=q", "noise")
    np.testing.assert_array_equal(model.predict(frame[["noise", "a", "kind"]]), model.predict(frame))
    with pytest.raises(ValueError, match=r"lacks.*'kind'"):
        model.predict(frame[["a", "noise"]])
    selector = SelectFromModel(model, threshold=1e-12, importance_getter="feature_importances_").fit(frame, target)
    assert selector.get_feature_names_out().tolist() == ["a", "kind"]


def test_select_from_model_keeps_the_lassos_support():
    kept = SelectFromModel(Regressor(0.2, standardize=False), threshold=1e-12).fit(X, y).get_support()
    assert kept.tolist() == (linear_model.Lasso(0.2).fit(X, y).coef_ != 0).tolist() and not kept.all()


def test_a_search_over_a_pipeline_reaches_the_penaltys_parameters():
    def scores(estimator, strength, ratio):
        grid = {strength: [0.01, 0.3], ratio: [0.2, 0.9]}
        results = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, cv=3).fit(X, y).cv_results_
        return results["mean_test_score"]

    ours = scores(Regressor(penalty=rj.penalties.ElasticNet()), "regressor__lam", "regressor__penalty__l1_ratio")
    theirs = scores(linear_model.ElasticNet(tol=1e-12), "elasticnet__alpha", "elasticnet__l1_ratio")
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_a_nested_parameter_builds_a_new_part_and_keeps_its_other_arguments():
    penalty = rj.penalties.ElasticNet(0.5, factors={"a": 0})
    model = Regressor(penalty=penalty).set_params(penalty__l1_ratio=1.0, loss=rj.losses.Huber(1.0), loss__delta=2.0)
    assert (penalty.l1_ratio, model.penalty.l1_ratio, model.penalty.factors) == (0.5, 1.0, {"a": 0})
    assert model.get_params()["loss__delta"] == 2.0
    with pytest.raises(ValueError, match="l1_ratio must lie between 0 and 1"):
        model.set_params(penalty__l1_ratio=2)
    with pytest.raises(ValueError, match=r"penalty__gamma cannot be set.*l1_ratio, factors"):
        model.set_params(penalty__gamma=2)


def test_weights_offsets_and_groups_are_routed():
    groups, offset = np.arange(60) // 5, X[:, 3] ** 2
    with sklearn.config_context(enable_metadata_routing=True):
        model = Regressor(0.1).set_fit_request(sample_weight=True, offset=True)
        model.set_score_request(sample_weight=False, offset=True)
        routed = cross_val_score(model, X, y + offset, cv=3, params={"sample_weight": WEIGHTS, "offset": offset})
        grouped = make_pipeline(RegressorCV(cv=GroupKFold(3)).set_fit_request(groups=True)).fit(X, y, groups=groups)
    for score, (train, test) in zip(routed, KFold(3).split(X), strict=True):
        errors = y[test] - rj.fit(X[train], y[train], 0.1, weights=WEIGHTS[train]).predict(X[test])
        assert score == pytest.approx(1 - np.mean(errors**2) / np.var((y + offset)[test]))
    np.testing.assert_array_equal(
        grouped[0].cv_.scores, rj.cross_validate(X, y, None, GroupKFold(3), groups=groups).scores
    )


def test_a_cox_regressor_scores_by_concordance():
    times = np.exp(-y)
    model = Regressor(loss=rj.losses.Cox()).fit(X, (times, np.ones(60)))
    earlier = times[:, None] < times
    hazard = model.predict(X)
    assert model.score(X, (times, np.ones(60))) == pytest.approx(np.mean((hazard[:, None] > hazard)[earlier]))


def test_clones_copies_and_new_values_compile_nothing(caplog):
    model = Classifier(penalty=rj.penalties.ElasticNet(0.5))
    model.fit(X, TWO).predict_proba(X)
    with jax.log_compiles():
        for other in (clone(model), copy.deepcopy(clone(model)), pickle.loads(pickle.dumps(model))):
            other.set_params(lam=0.03, penalty__l1_ratio=0.8).fit(X + 1, TWO).predict_proba(X)
        assert caplog.text.count("Compiling") == 0
        jax.jit(lambda x: x + 1)(1.0)
        assert caplog.text.count("Compiling") == 1


def test_a_pickle_predicts_the_same():
    model = RegressorCV(cv=3, random_state=np.random.RandomState(0)).fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_an_estimator_whose_last_fit_failed_does_not_predict():
    model = Regressor().fit(X, y)
    with pytest.raises(ValueError, match="y has length 59"):
        model.fit(X, y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X)
