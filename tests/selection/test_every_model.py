"""Selection under the newer losses and penalties, against plain loops over `rj.path`."""

import numpy as np
import pytest
from scipy import sparse

import regjax as rj
from tests.catalogue import FACTORS, GROUPS, LAMS, Case, N, P
from tests.marks import exhaustive

FOLDS = np.arange(N) % 3


def without(case, rows, **changes):
    """The linear predictors of all rows, from a path that has not seen some."""
    model = case.model | changes
    path = rj.path(case.X, case.y, LAMS, **model | {"weights": model["weights"] * ~rows})
    return np.asarray(path.predict(case.X, case.offset, "link"))


def held_deviance(case, rows, **changes):
    """What some rows add to the deviance of the others, per unit of their weight."""
    total, weights = case.loss.total, case.weights
    added = [
        total(case.y, eta, weights) - total(case.y, eta, weights * ~rows) for eta in without(case, rows, **changes)
    ]
    return 2 * np.array(added) / weights[rows].sum()


def one_by_one(case, **changes):
    etas = [without(case, np.arange(N) == i, **changes)[:, i] for i in range(N)]
    return np.asarray(case.loss.loss.mean(np.stack(etas, axis=1)))


def shortcut(case, X=None, **changes):
    return rj.leave_one_out(case.X if X is None else X, case.y, LAMS, keep_predictions=True, **case.model | changes)


@pytest.mark.parametrize("names", [("Cox", "Lasso"), exhaustive(("Multinomial", "GroupLasso"))], ids=" with ".join)
def test_each_fold_is_a_separate_fit(names):
    case = Case(*names)
    scores = rj.cross_validate(case.X, case.y, LAMS, FOLDS, **case.model).scores
    np.testing.assert_allclose(scores, [held_deviance(case, k == FOLDS) for k in range(3)], rtol=1e-7)


@pytest.mark.parametrize("names", [("Cox", "Lasso"), ("Squared", "SCAD")], ids=" with ".join)
def test_leave_one_out_refits_where_no_formula_holds(names):
    case = Case(*names)
    expected = [held_deviance(case, np.arange(N) == i) for i in range(0, N, 7)]
    np.testing.assert_allclose(shortcut(case).scores[::7], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("names", [("Squared", "Tikhonov"), ("several targets", "Ridge")], ids=" with ".join)
def test_leave_one_out_is_exact_under_a_quadratic_penalty(names):
    case, changes = Case(*names), {"weights": np.ones(N), "standardize": False}
    np.testing.assert_allclose(shortcut(case, **changes).predictions, one_by_one(case, **changes), atol=1e-8)


@pytest.mark.parametrize("names", [("Multinomial", "GroupLasso"), ("Squared", "SLOPE")], ids=" with ".join)
def test_one_step_closes_most_of_the_gap_between_training_and_refits(names):
    case = Case(*names)
    loo, expected = shortcut(case, standardize=False), one_by_one(case, standardize=False)
    error, gap = (np.abs(found - expected).mean() for found in (loo.predictions, loo.path.predict(case.X, case.offset)))
    assert error < gap / 5


def test_a_row_that_a_coefficient_rests_on_is_refitted():
    case = Case("Squared", "SLOPE")
    case.X[:, 3] = np.arange(N) == 7
    case.y[7] += 30
    np.testing.assert_allclose(shortcut(case).predictions[:, 7], without(case, np.arange(N) == 7)[:, 7], atol=1e-7)


def test_leave_one_out_on_sparse_columns_is_the_dense_one():
    case = Case("Squared", "Lasso")
    X = 4.0 * (case.X > 0.5)
    np.testing.assert_allclose(shortcut(case, sparse.csr_array(X)).mean, shortcut(case, X).mean, rtol=1e-8)


def test_the_only_row_of_a_class_cannot_be_left_out():
    case = Case("Multinomial", "Lasso")
    with pytest.raises(ValueError, match="leaving out row 5 leaves rows that cannot be fitted"):
        rj.leave_one_out(case.X, np.where(np.arange(N) == 5, 2, np.arange(N) % 2), **case.plain)


def test_relaxing_slope_is_slope_on_the_columns_that_it_kept():
    case = Case("Squared", "SLOPE")
    relaxed = rj.relaxed_lasso(case.X, case.y, LAMS, phi=0.3, **case.model)
    kept = np.asarray(rj.path(case.X, case.y, LAMS, **case.model).coef[2]) != 0
    assert 0 < kept.sum() < P
    expected = rj.path(case.X * kept, case.y, 0.3 * LAMS, **case.model).coef[2]
    np.testing.assert_allclose(relaxed.coef[2], expected, atol=1e-7)
    assert np.all(relaxed.gap < 1e-8)


def test_the_adaptive_group_lasso_weighs_a_group_by_its_pilots_size():
    case = Case("Multinomial", "GroupLasso")
    adaptive = rj.adaptive_lasso(case.X, case.y, LAMS, pilot_lam=LAMS[0], **case.model)
    pilot = rj.fit(case.X, case.y, LAMS[0], **case.model | {"penalty": rj.penalties.Ridge(factors=FACTORS)})
    size = np.array([np.sqrt(np.mean((np.asarray(pilot.coef) * case.scale)[group == GROUPS] ** 2)) for group in GROUPS])
    penalty = rj.penalties.GroupLasso(GROUPS, factors=FACTORS * size.max() / size)
    expected = rj.path(case.X, case.y, LAMS, **case.model | {"penalty": penalty})
    np.testing.assert_allclose(adaptive.coef, expected.coef, atol=1e-7)


@pytest.mark.exhaustive
def test_tuning_a_strength_for_each_group_lowers_the_cross_validated_partial_likelihood():
    case = Case("Cox", "GroupLasso")
    tuned = rj.tune(case.X, case.y, LAMS[0], FOLDS, by=GROUPS, steps=4, stop_early=False, **case.model)
    penalty = rj.penalties.GroupLasso(GROUPS, factors=tuned.penalty.factors * tuned.lam / LAMS[0])
    scores = [held_deviance(case, k == FOLDS, penalty=penalty)[0] for k in range(3)]
    assert tuned.history.score[tuned.step] == pytest.approx(
        np.average(scores, weights=np.bincount(FOLDS, case.weights))
    )
    assert tuned.history.score[tuned.step] < tuned.history.score[0] and np.ptp(tuned.strengths) > 0
    with pytest.raises(ValueError, match="must not split a group"):
        rj.tune(case.X, case.y, by="column", **case.model)
