import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.metrics import mean_squared_error, roc_auc_score

import regjax as rj

rng = np.random.default_rng(0)
X, W, OFFSET = rng.normal(size=(200, 3)), 1.0 + np.arange(200) % 4, rng.normal(size=200)
Y = X[:, 0] + rng.normal(size=200)
LABELS = np.where(np.sort(Y)[149] < Y, "yes", "no")


def rest(train):
    return np.setdiff1d(np.arange(200), train.rows)


def test_the_score_is_the_mean_error_with_its_textbook_standard_error():
    train, test = rj.hold_out(X, Y)
    fit = rj.fit(train.X, train.y, 0.1)
    errors, result = np.asarray(fit.predict(X[rest(train)]) - Y[rest(train)]) ** 2, test.score(fit)
    assert (result.value, result.se, result.rows) == pytest.approx((errors.mean(), errors.std(ddof=1) / 40**0.5, 40))


def test_weights_offsets_and_groups_follow_their_rows_and_groups_are_the_units_of_the_error():
    groups = np.arange(200) // 5
    train, test = rj.hold_out(X, Y, weights=W, offset=OFFSET, groups=groups)
    rows, fit = rest(train), rj.fit(train.X, train.y, 0.1, weights=train.weights, offset=train.offset)
    assert not set(groups[rows]) & set(train.groups)
    np.testing.assert_array_equal(np.c_[train.y, train.weights, train.offset], np.c_[Y, W, OFFSET][train.rows])
    errors, w = np.asarray(fit.predict(X[rows], OFFSET[rows]) - Y[rows]) ** 2, W[rows] / W[rows].sum()
    means, result = (8 * w * errors).reshape(8, 5).sum(1), test.score(fit)
    spread = (means - 8 * w.reshape(8, 5).sum(1) * (w @ errors)).std(ddof=1)
    assert (result.value, result.se) == pytest.approx((w @ errors, spread / 8**0.5))


def test_classes_are_stratified_and_the_auc_has_delongs_error():
    train, test = rj.hold_out(X, LABELS, key=3)
    assert np.sum(LABELS[rest(train)] == "yes") == 10
    fit = rj.fit(train.X, train.y, 0.01, loss=rj.losses.Logistic())
    chance, positive = np.asarray(fit.predict(X[rest(train)])), LABELS[rest(train)] == "yes"
    wins = chance[positive, None] > chance[~positive]
    auc, wrong = test.score(fit, ["auc", "misclassification"])
    assert auc.value == pytest.approx(roc_auc_score(positive, chance))
    assert auc.se**2 == pytest.approx((wins.mean(1).var() / 10 + wins.mean(0).var() / 30) * 40 / 39)
    assert (wrong.value, wrong.look) == pytest.approx((np.mean((chance > 0.5) != positive), 1))


def test_a_functions_bootstrap_error_is_near_the_exact_one_and_sees_the_transform():
    train, test = rj.hold_out(X, Y)
    fit = rj.fit(train.X * 2, train.y, 0.1)
    exact, resampled = test.score(fit, ["mse", mean_squared_error], transform=lambda X: X * 2)
    assert resampled.value == pytest.approx(float(fit.score(2 * X[rest(train)], Y[rest(train)])))
    assert resampled.se == pytest.approx(exact.se, rel=0.12)


def test_a_second_look_is_refused_unless_it_is_owned_up_to():
    train, test = rj.hold_out(X, Y)
    fit = rj.fit(train.X, train.y, 0.1)
    with pytest.raises(ValueError, match="score must be"):
        test.score(fit, "r3")
    with pytest.raises(ValueError, match="one final model"):
        test.score(rj.path(train.X, train.y, [0.1]))
    first = test.score(fit)
    with pytest.raises(rj.AlreadyOpenedError, match="i_accept_an_optimistic_score=True"):
        test.score(fit)
    second = test.score(fit, i_accept_an_optimistic_score=True)
    assert (first.look, second.look, test.results) == (1, 2, (first, second))
    assert "optimistic" in repr(second) and "optimistic" not in repr(first)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_stay_frames_and_a_level_seen_only_in_the_test_rows_is_scored(library):
    kind = np.where(X[:, 1] > 0, "high", "low")
    kind[rest(rj.hold_out(X, Y)[0])[0]] = "rare"
    frame = library.DataFrame({"x": X[:, 0], "kind": kind, "y": Y})
    train, test = rj.hold_out(frame[["x", "kind"]], frame["y"])
    assert isinstance(train.X, library.DataFrame) and isinstance(train.y, library.Series)
    fit, rows = rj.fit(train.X, train.y, 0.1), rest(train)
    expected = fit.score(pd.DataFrame({"x": X[rows, 0], "kind": kind[rows]}), Y[rows])
    assert test.score(fit).value == pytest.approx(float(expected))


def test_the_split_is_fixed_by_its_key_and_tests_no_row_of_weight_zero():
    first, again, other = (rj.hold_out(X, Y, weights=W - 1, key=key)[0] for key in (None, None, 1))
    assert first.rows.tolist() == again.rows.tolist() != other.rows.tolist()
    assert len(rest(first)) == 30 and (W[rest(first)] > 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"share": 20}, "share must lie"),
        ({"share": 0.001}, "at least 2 test rows"),
        ({"y": Y[:5]}, "y must have one entry"),
        ({"weights": -W}, "weights must"),
        ({"groups": [1, 2]}, "groups must"),
    ],
)
def test_bad_splits_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        rj.hold_out(**{"X": X, "y": Y} | arguments)


def guess(loss, coef, classes=None):
    """A model with these coefficients, which costs no compilation."""
    fit = rj.fit(X[:160], Y[:160], 0.1)
    estimates = fit.estimates._replace(coef=np.array(coef, float), intercept=np.zeros(np.shape(coef)[1:]))
    return rj.Fit(estimates, loss, type(fit.schema)(fit.schema.columns, classes, False))


@pytest.mark.parametrize("kind", [scipy.sparse.coo_matrix, scipy.sparse.csc_array])
def test_a_sparse_matrix_stays_sparse_and_scores_as_the_dense_one(kind):
    (dense, sealed), (sparse, same) = rj.hold_out(X * (X > 0), Y), rj.hold_out(kind(X * (X > 0)), Y)
    np.testing.assert_array_equal(sparse.X.toarray(), dense.X)
    fit = guess(rj.losses.Squared(), [1, 0, 2])
    assert same.score(fit).value == pytest.approx(sealed.score(fit).value)


def test_several_targets_add_their_errors_and_the_wrong_number_is_refused():
    train, test = rj.hold_out(X, pd.DataFrame({"a": Y, "b": OFFSET}))
    with pytest.raises(ValueError, match=r"y must have shape \(40,\)"):
        test.score(guess(rj.losses.Squared(), [1, 0, 0]))
    result = test.score(guess(rj.losses.Squared(), [[0, 1], [0, 0], [0, 0]], ("b", "a")))
    errors = (OFFSET**2 + (Y - X[:, 0]) ** 2)[rest(train)]
    assert (result.value, result.se) == pytest.approx((errors.mean(), errors.std(ddof=1) / 40**0.5))


def test_three_classes_are_stratified_and_scored():
    labels = np.repeat(["a", "b", "c"], [130, 60, 10])
    train, test = rj.hold_out(X, labels)
    assert np.unique(labels[rest(train)], return_counts=True)[1].tolist() == [26, 12, 2]
    assert rj.hold_out(X, pd.get_dummies(labels))[0].rows.tolist() == train.rows.tolist()
    wrong = (np.array([*"abc"])[X.argmax(axis=1)] != labels)[rest(train)]
    result = test.score(guess(rj.losses.Multinomial(), np.eye(3), tuple("abc")), "misclassification")
    assert (result.value, result.se) == pytest.approx((wrong.mean(), wrong.std(ddof=1) / 40**0.5))


def test_events_are_stratified_in_every_form_and_the_cox_deviance_has_the_jackknifes_error():
    time, event = np.exp(-Y), LABELS == "yes"
    forms = [(time, event), pd.DataFrame({"event": event, "time": time}), np.rec.fromarrays([event, time])]
    train, test = rj.hold_out(X, np.column_stack([time, event]))
    assert event[rest(train)].sum() == 10
    assert all(rj.hold_out(X, y)[0].rows.tolist() == train.rows.tolist() for y in forms)

    def deviance(rows):
        terms = [np.log(np.exp(X[rows[time[rows] >= time[i]], 0]).sum()) - X[i, 0] for i in rows[event[rows]]]
        return 2 * sum(terms) / len(rows)

    left = [deviance(np.delete(rest(train), i)) for i in range(40)]
    result = test.score(guess(rj.losses.Cox(), [1, 0, 0]))
    assert (result.value, result.se) == pytest.approx((deviance(rest(train)), np.sqrt(39 * np.var(left))))
