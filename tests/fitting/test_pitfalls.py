"""Inputs of the kinds that regression code gets silently wrong."""

import numpy as np
import pytest

import regjax as rj
from tests.oracles import LOSSES, sample

a, b, c = np.repeat([1.0, -1], 4), np.array([1.0, 1, -1, -1] * 2), np.array([1.0, -1] * 4)
H, TARGET = np.column_stack([a, b, c]), 5 + 3 * a - 2 * b + 0.5 * c
WEIGHTS = 1 + np.arange(60) % 4
LOGISTIC = {"loss": LOSSES["logistic"], "standardize": False}


@pytest.mark.parametrize("family", ["squared", "poisson"])
def test_a_constant_column_gets_zero_and_changes_nothing(family):
    X, y = sample(family)
    model = {"loss": LOSSES[family], "weights": WEIGHTS / 7}
    padded, plain = rj.path(np.column_stack([X, np.full(60, 0.1)]), y, **model), rj.path(X, y, **model)
    assert not padded.coef[:, -1].any()
    np.testing.assert_allclose(padded.coef[:, :-1], plain.coef, atol=1e-6)


@pytest.mark.parametrize("family", LOSSES)
def test_shifting_and_rescaling_columns_changes_no_prediction(family):
    X, y = sample(family)
    moved = X * [1e-12, 0.01, 1e9, 1] + [0, 3, 0, 1e4]
    plain, other = (rj.path(Z, y, loss=LOSSES[family], tol=1e-10).predict(Z) for Z in (X, moved))
    np.testing.assert_allclose(other, plain, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("penalty", [rj.penalties.Lasso(), rj.penalties.Ridge()])
def test_a_raw_column_in_tiny_units_still_counts_at_strength_zero(penalty):
    X, y = sample()
    tiny = X * [1e-17, 1, 1e6, 1]
    np.testing.assert_allclose(
        rj.fit(tiny, y, 0, standardize=False, penalty=penalty).predict(tiny), rj.fit(X, y, 0).predict(X)
    )


@pytest.mark.parametrize("dtype", [float, np.int64])
@pytest.mark.parametrize("lam", [0, 1e-9])
def test_a_large_mean_does_not_swamp_the_signal(dtype, lam):
    x = (1_700_000_000 + np.arange(40)).astype(dtype)
    assert rj.fit(x[:, None], 2 + 0.5 * np.arange(40), lam, standardize=False).coef[0] == pytest.approx(0.5, rel=1e-9)


def test_the_stopping_rule_scales_with_the_target():
    np.testing.assert_allclose(rj.fit(H, TARGET * 1e-6, 1e-6, standardize=False).coef, [2e-6, -1e-6, 0], atol=1e-18)


@pytest.mark.parametrize(("factors", "coef"), [((0, 0, 0), (3, -2, 0.5)), ((np.inf, 1, 0), (0, -1, 0.5))])
def test_factors_of_zero_and_infinity(factors, coef):
    np.testing.assert_allclose(rj.fit(H, TARGET, 1, penalty=rj.penalties.Lasso(factors=factors)).coef, coef, atol=1e-14)


def test_the_grid_starts_at_the_fitted_null_model():
    path = rj.path(10 + a[:, None], [1, 1, 0, 0, 0, 0, 0, 0], **LOGISTIC)
    assert (path.lams[0], path.intercept[0]) == pytest.approx((0.25, -np.log(3)))


def test_duplicate_columns_share_under_ridge_and_predict_rightly_under_the_lasso():
    X, y = np.column_stack([a, a, b]), 5 + 4 * a + b
    np.testing.assert_allclose(rj.fit(X, y, 1, penalty=rj.penalties.Ridge()).coef, [4 / 3, 4 / 3, 0.5])
    np.testing.assert_allclose(rj.fit(X, y, 0.5).predict(X), 5 + 3.5 * a + 0.5 * b)
    with pytest.warns(rj.NotUniqueWarning):
        np.testing.assert_allclose(rj.fit(X, y, 0).predict(X), y, rtol=0, atol=1e-13)


def test_a_poisson_fit_does_not_overflow():
    x, y = np.repeat([0, 2000], 4)[:, None], [0, 1, 2, 1, 300, 500, 400, 400]
    fit = rj.fit(x, y, 0, loss=LOSSES["poisson"], standardize=False)
    assert (fit.intercept, fit.coef[0]) == pytest.approx((0, np.log(400) / 2000), abs=1e-7)


def test_huge_counts_and_offsets_give_the_closed_form():
    counts, offset = np.repeat([3e9, 1e9], 4), np.full(8, -30.0)
    fit = rj.fit(a[:, None], counts, 0, loss=LOSSES["poisson"], offset=offset)
    assert (fit.intercept, fit.coef[0]) == pytest.approx((30 + np.log(3e18) / 2, np.log(3) / 2))


def test_a_penalty_tames_perfect_separation():
    assert rj.fit(a[:, None], a > 0, 0.1, **LOGISTIC).coef[0] == pytest.approx(np.log(9), rel=1e-5)


@pytest.mark.parametrize(
    ("y", "lam", "model"),
    [
        (a > 0, 0, LOGISTIC),
        (a > 0, 0, LOGISTIC | {"tol": 0}),
        ([1, 1, 1, 1, 1, 0, 0, 1], 0, LOGISTIC),
        (a > 0, 0.1, LOGISTIC | {"penalty": rj.penalties.Lasso(factors=[0, 1, 1])}),
        ([3, 1, 2, 5, 0, 0, 0, 0], 0, {"loss": LOSSES["poisson"]}),
    ],
)
def test_separation_is_never_called_converged(y, lam, model):
    with pytest.warns(rj.ConvergenceWarning, match="separation"):
        assert not rj.fit(H, y, lam, **model).converged


def test_nearly_parallel_columns_are_solved_exactly():
    np.testing.assert_allclose(rj.fit(np.column_stack([a, a + 0.01 * b]), b, 0, standardize=False).coef, [-100, 100])


def test_running_out_of_steps_warns_from_the_callers_line():
    X, y = sample("logistic")
    with pytest.warns(rj.ConvergenceWarning, match="max_steps") as caught:
        assert not rj.fit(X, y, 0.001, loss=LOSSES["logistic"], max_steps=1).converged
    assert caught[0].filename == __file__


def test_a_column_shaped_target_is_a_target():
    np.testing.assert_allclose(rj.fit(H, TARGET[:, None], 1).coef, [2, -1, 0], atol=1e-14)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    X, y = sample()
    weights, lams, factors = WEIGHTS * 1.0, np.array([0.5, 0.1]), np.ones(4)
    arrays = (X, y, weights, lams, factors)
    before = [array.copy() for array in arrays]
    model = {"weights": weights, "penalty": rj.penalties.Lasso(factors=factors)}
    path, problem = rj.path(X, y, lams, **model), rj.problem(X, y, 0.1, **model)
    assert all(map(np.array_equal, arrays, before))
    for array in arrays:
        array[:] = 7
    for array in before:
        array.flags.writeable = False
    again = rj.path(*before[:2], before[3], weights=before[2])
    np.testing.assert_allclose(path.coef, again.coef)
    np.testing.assert_array_equal(path.lams, again.lams)
    assert problem.value(problem.join(again.coef[1], again.intercept[1])) == pytest.approx(again.objective[1])


@pytest.mark.parametrize("family", LOSSES)
def test_a_row_of_weight_zero_is_a_deleted_row_however_wild(family):
    X, y = sample(family)
    X[30], weights = 1e12, 1.0 * (np.arange(60) != 30)
    kept, deleted = (
        rj.path(X, y, loss=LOSSES[family], weights=weights),
        rj.path(X[weights > 0], y[weights > 0], loss=LOSSES[family]),
    )
    np.testing.assert_allclose(kept.coef, deleted.coef, atol=1e-6)
    assert np.all(kept.gap < 1e-5)


def test_one_row_gives_its_own_target():
    path = rj.path([[1.0, 2.0]], [3.0])
    assert not path.coef.any() and np.all(path.intercept == 3) and path.lams[0] == 1
