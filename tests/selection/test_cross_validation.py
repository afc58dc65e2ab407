import jax
import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import regjax as rj
from tests.marks import exhaustive
from tests.oracles import LOSSES, OPTIONS, options, sample

X, y = sample()
LABELS, WEIGHTS, LAMS = np.arange(60) % 7 % 3, 1 + np.arange(60) % 4, [0.01, 0.3, 0.05]
LOGISTIC = {"loss": LOSSES["logistic"], "tol": 1e-10}


def on_rows(model, rows):
    return model | {name: model[name][rows] for name in ("weights", "offset") if name in model}


@pytest.mark.parametrize(
    ("family", "ratio", "names", "shape"),
    [
        ("squared", 1, (), (60, 4)),
        ("squared", 0, OPTIONS[:3], (60, 4)),
        exhaustive("squared", 0.5, OPTIONS, (60, 4)),
        ("poisson", 1, OPTIONS[:2], (60, 4)),
        ("logistic", 1, (), (60, 220)),
    ],
)
def test_each_fold_is_a_separate_fit_on_its_training_rows_alone(family, ratio, names, shape):
    X, y = sample(family, *shape)
    X[7, 3], labels = 1000, np.arange(60) % 3
    model = options(X, 0, names, family, ratio) | {"tol": 1e-11}
    absent = np.where(model.get("weights", np.ones(60)) > 0, 0, np.nan)
    cv = rj.cross_validate(X, y, LAMS, labels, keep_predictions=True, **model)
    for k in range(3):
        held, path = (
            on_rows(model, labels == k),
            rj.path(X[labels != k], y[labels != k], LAMS, **on_rows(model, labels != k)),
        )
        expected = path.score(X[labels == k], y[labels == k], held.get("weights"), held.get("offset"))
        np.testing.assert_allclose(cv.scores[k], expected, rtol=1e-6)
        np.testing.assert_allclose(
            cv.predictions[:, labels == k],
            path.predict(X[labels == k], held.get("offset")) + absent[labels == k],
            rtol=1e-6,
        )


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("scale", [1, 1e10])
def test_weights_are_repeated_rows(standardize, scale):
    weighted = rj.cross_validate(X, y, folds=LABELS, weights=WEIGHTS * scale, standardize=standardize)
    rows = np.repeat(np.arange(60), WEIGHTS)
    repeated = rj.cross_validate(X[rows], y[rows], folds=LABELS[rows], standardize=standardize)
    for name in ("lams", "mean", "se", "lam_1se"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-9)
    np.testing.assert_allclose(weighted.path.coef, repeated.path.coef, atol=1e-11)


def test_rows_of_weight_zero_are_not_dealt_into_folds():
    kept = np.arange(60) % 6 > 0
    zeroed, deleted = rj.cross_validate(X, y, weights=kept), rj.cross_validate(X[kept], y[kept])
    np.testing.assert_allclose(zeroed.scores, deleted.scores, rtol=1e-9)


def test_the_standard_error_and_the_two_rules():
    scores = np.array([0.7, 0.9, 1.1, 1.3])[:, None] + [0, 0.12, 0.2]
    cv = rj.CrossValidation(rj.path(X, y, [1.0, 2.0, 4.0]), scores, np.ones(4), scores > 0, None, "mse")
    assert cv.se[0] == pytest.approx(0.1291, abs=1e-4)
    assert (cv.lam_min, cv.lam_1se, cv.best().lam, cv.best("min").lam) == (1, 2, 2, 1)
    assert "one-standard-error" in repr(cv)


def test_a_constant_target_gives_the_constant():
    cv = rj.cross_validate(X, np.full(60, 7.0))
    assert not cv.path.coef.any() and np.all(cv.path.intercept == 7) and not cv.mean.any()
    assert cv.lam_min == cv.lam_1se == 1


def test_a_column_that_is_constant_in_one_folds_training_rows_is_left_out_there():
    rare = np.column_stack([X[:, :3], np.where(LABELS == 0, np.arange(60.0), 0.1)])
    cv, without = (rj.cross_validate(Z, y, LAMS, LABELS) for Z in (rare, X[:, :3]))
    np.testing.assert_allclose(cv.scores[0], without.scores[0])


@pytest.mark.parametrize(
    ("name", "function", "rises"),
    [
        ("mae", metrics.mean_absolute_error, False),
        ("mse", metrics.mean_squared_error, False),
        ("auc", metrics.roc_auc_score, True),
        ("misclassification", lambda y, mean, weights: np.average((mean > 0.5) != y, weights=weights), False),
    ],
)
def test_a_named_score_equals_the_same_score_as_a_function(name, function, rises):
    X, y = sample("logistic")
    call = {"lams": [5, 0.1, 0.01], "folds": LABELS, "weights": WEIGHTS} | LOGISTIC
    named, own = (rj.cross_validate(X.round(), y, score=score, **call) for score in (name, function))
    np.testing.assert_allclose(named.scores, own.scores, rtol=1e-9)
    assert named.greater_is_better == own.greater_is_better == rises
    assert named.lam_min == named.lams[(np.argmax if rises else np.argmin)(named.mean)]


def test_a_function_sees_the_users_own_target():
    cv = rj.cross_validate(
        X, y + 100, LAMS, LABELS, offset=X[:, 0], score=lambda y, mean: y.mean(), greater_is_better=False
    )
    np.testing.assert_allclose(cv.scores[:, 0], [100 + y[k == LABELS].mean() for k in range(3)])


def test_a_function_that_cannot_take_weights_is_refused_when_there_are_some():
    with pytest.raises(ValueError, match="score must take weights"):
        rj.cross_validate(X, y, LAMS, LABELS, weights=WEIGHTS, score=lambda y, mean: np.abs(y - mean).mean())


def test_counted_folds_are_the_same_on_every_run_unless_a_key_is_given():
    first, second, other = (rj.cross_validate(X, y, key=key).scores for key in (None, None, jax.random.key(1)))
    assert np.array_equal(first, second) and not np.allclose(first, other)


def test_a_rare_class_is_spread_over_the_folds_and_a_fold_without_it_is_named():
    rare = np.isin(np.arange(60), [0, 3])
    for key in range(10):
        assert np.isfinite(rj.cross_validate(X, rare, [0.1, 0.02], key=key, **LOGISTIC).scores).all()
    with pytest.raises(ValueError, match=r"fold 'a'.* one class"):
        rj.cross_validate(X, rare, folds=np.array(["a", "b", "c"])[LABELS], **LOGISTIC)
    with pytest.raises(ValueError, match=r"'auc' is not defined on fold \d"):
        rj.cross_validate(X, rare, [0.1, 0.02], score="auc", **LOGISTIC)


@pytest.mark.parametrize(("splitter", "groups"), [(TimeSeriesSplit(2), None), (GroupKFold(2), np.arange(60) // 10)])
def test_a_splitter_s_own_training_rows_are_used(splitter, groups):
    cv = rj.cross_validate(X, y, LAMS, splitter, groups=groups)
    for scores, (train, test) in zip(cv.scores, splitter.split(X, y, groups), strict=True):
        np.testing.assert_allclose(scores, rj.path(X[train], y[train], LAMS).score(X[test], y[test]))


def test_counted_folds_keep_groups_together():
    grouped, labelled = rj.cross_validate(X, y, LAMS, 3, groups=LABELS), rj.cross_validate(X, y, LAMS, LABELS)
    np.testing.assert_allclose(np.sort(grouped.scores, axis=0), np.sort(labelled.scores, axis=0))


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "at least 2"),
        (61, "only 60 rows"),
        (np.zeros(60), "at least 2"),
        (LABELS[1:], "one label for each"),
        (2.5, "count"),
    ],
)
def test_bad_folds_are_refused(folds, message):
    with pytest.raises(ValueError, match=message):
        rj.cross_validate(X, y, folds=folds)


def test_a_fold_that_does_not_converge_is_named():
    x = np.array([-3, -2, -1, 1, 2, 3, 2.5, -2.5])[:, None]
    with pytest.warns(rj.ConvergenceWarning, match="in fold 2"):
        rj.cross_validate(x, [0, 0, 0, 1, 1, 1, 0, 1], [0.0], [0, 1, 0, 1, 0, 1, 2, 2], loss=LOSSES["logistic"])


def test_the_curve_has_derivatives_with_and_without_jit():
    def score(lam):
        return rj.cross_validate(X, y, [lam], LABELS).mean[0]

    expected = float(score(0.100001) - score(0.099999)) / 2e-6
    assert (jax.grad(score)(0.1), jax.jit(jax.grad(score))(0.1)) == pytest.approx((expected, expected), rel=1e-6)


@pytest.mark.parametrize("noise", [1.0, 1e-7])
def test_tall_folds_are_scored_to_full_precision_however_small_the_residuals(noise):
    random = np.random.default_rng(0)
    X, labels = random.normal(size=(3400, 40)), np.arange(3400) % 2
    y = X @ random.normal(size=40) + noise * random.normal(size=3400)
    cv = rj.cross_validate(X, y, [1e-30], labels)
    A = np.column_stack([np.ones(3400), X])
    for k in range(2):
        residuals = y - A @ np.linalg.lstsq(A[labels != k], y[labels != k])[0]
        assert cv.scores[k, 0] == pytest.approx(np.mean(residuals[labels == k] ** 2), rel=1e-6, abs=0)
