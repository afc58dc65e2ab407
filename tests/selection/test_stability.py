import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import regjax as rj
from regjax.fitting.model import read_task
from regjax.losses import Logistic, Poisson
from regjax.penalties import ElasticNet, Lasso, Ridge
from regjax.selection.folds import generator
from regjax.selection.stability import _pair
from tests.marks import exhaustive

H = np.tile(np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, 1, -1, -1] * 2, [1, -1] * 4], float).T, (10, 1))


def data(n=80, p=300):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X, X[:, [0, 3, 6]] @ [2.0, -2.0, 2.0] + random.normal(size=n)


def plain_loop(X, y, lams, resamples, **model):
    """Which variables each half keeps at each strength, by a path on all the columns."""
    task, random = read_task(X, y, model), generator(None)
    halves = np.concatenate([_pair(task, random) for _ in range(resamples // 2)])
    by_row = [name for name in ("weights", "offset") if name in model]
    paths = [rj.path(X[i], y[i], lams, **{**model, **{name: model[name][i] for name in by_row}}) for i in halves]
    return np.array([path.coef != 0 for path in paths])


def awkward():
    X, y = data(81)
    random = np.random.default_rng(1)
    X[:, 100:200] = random.random((81, 100)) < 0.03
    X[:, 20:30] *= 1e-12
    X[:, 30:40] += 1e6
    factors = random.uniform(0.5, 2, 300)
    factors[[10, 11]] = 0, np.inf
    lower, upper = np.where(np.arange(300) % 2, 0, -np.inf), np.where(np.arange(300) % 5, np.inf, 0.3)
    lower[12] = 0.1
    rows = {"weights": 1.0 + np.arange(81) % 4, "offset": X[:, 50] / 3}
    return X, y, {"penalty": ElasticNet(0.9, factors=factors), "bounds": (lower, upper), **rows}


@pytest.mark.parametrize("case", ["lasso", exhaustive("logistic"), "awkward", exhaustive("raw")])
def test_frequencies_on_a_grid_are_those_of_a_plain_loop_over_the_halves(case):
    X, y = data()
    X, y, model = {
        "lasso": (X, y, {}),
        "logistic": (X, y > 0, {"loss": Logistic()}),
        "awkward": awkward(),
        "raw": (X * np.linspace(1, 0.5, 300) + 0.2, y, {"standardize": False, "intercept": False}),
    }[case]
    lams = np.array([0.6, 1.5, 0.3]) / (5 if case == "logistic" else 1)
    stable, kept = rj.stability_selection(X, y, resamples=20, lams=lams, **model), plain_loop(X, y, lams, 20, **model)
    np.testing.assert_array_equal(stable.lams, lams)
    np.testing.assert_allclose(stable.frequencies, kept.mean(axis=0))
    np.testing.assert_allclose(stable.frequency, kept.mean(axis=0).max(axis=0))
    candidates = np.ones(300, bool)
    candidates[[10, 11, 12]] = case != "awkward"
    candidates &= np.ptp(X, axis=0) > 0
    q = kept.any(axis=1)[:, candidates].sum(axis=1).mean()
    np.testing.assert_allclose([stable.q, stable.expected_false], [q, q**2 / (0.2 * candidates.sum())])


def test_a_budget_keeps_the_first_q_variables_to_enter_each_path():
    X, y = data()
    stable = rj.stability_selection(X, y, q=5, resamples=20)
    kept = plain_loop(X, y, np.asarray(stable.lams), 20)
    entered = np.logical_or.accumulate(kept, axis=1)
    within = entered.sum(axis=2) <= 5
    early = within.all(axis=0)
    assert early.sum() > 5 and not kept[:, 0].any()
    np.testing.assert_allclose(stable.frequencies[early], kept.mean(axis=0)[early])
    at_most = entered[np.arange(20), np.minimum(within.sum(axis=1), len(early) - 1)]
    assert np.all(stable.frequency <= at_most.mean(axis=0) + 1e-12)
    assert 4.5 < stable.frequency.sum() <= 5 + 1e-12


def test_the_signal_is_selected_and_named():
    X, y = data()
    stable = rj.stability_selection(pd.DataFrame(X).add_prefix("gene"), y, q=5, threshold=0.75)
    assert sorted(stable.selected_names) == ["gene0", "gene3", "gene6"]
    np.testing.assert_array_equal(np.flatnonzero(stable.selected), [0, 3, 6])
    assert stable.expected_false == pytest.approx(25 / (0.5 * 300))
    assert list(stable.to_frame().index[:3]) == stable.selected_names
    assert "3 of 300 variables" in repr(stable) and "gene3" in repr(stable) and len(repr(stable)) < 200
    assert repr(pickle.loads(pickle.dumps(stable))) == repr(stable)


@pytest.mark.parametrize(("X", "penalty"), [(H, Lasso()), (np.tile(H, 2), ElasticNet(0.5))])
def test_ties_and_copies_never_exceed_the_budget(X, penalty):
    stable = rj.stability_selection(X, H.sum(axis=1), q=1, penalty=penalty)
    assert stable.frequency.sum() == pytest.approx(1)


def test_more_copies_of_a_column_than_a_working_set_holds_never_exceed_the_budget():
    X, y = data()
    X[:, 100:] = X[:, :1]
    stable = rj.stability_selection(X, y, q=5, resamples=4, penalty=ElasticNet(0.5))
    assert 4 <= stable.frequency.sum() <= 5 + 1e-12


def test_an_unpenalised_column_is_always_kept_and_counts_in_neither_the_budget_nor_the_bound():
    stable = rj.stability_selection(H, H.sum(axis=1), q=1, penalty=Lasso(factors=[0, 1, 1]))
    assert stable.frequency[0] == 1 and stable.frequency[1:].sum() == pytest.approx(1)
    assert stable.expected_false == pytest.approx(1 / (0.2 * 2))


@pytest.mark.parametrize("seed", range(5))
def test_halves_are_complementary_stratified_and_skip_rows_of_weight_zero(seed):
    y, weights = np.isin(np.arange(80), [3, 40]), np.arange(80) % 16 != 0
    halves = _pair(read_task(H, y, {"loss": Logistic(), "weights": weights}), generator(seed))
    assert halves.shape == (2, 37) and len(np.unique(halves)) == 74 and weights[halves].all()
    np.testing.assert_array_equal(y[halves].sum(axis=1), [1, 1])


def test_the_halves_are_the_same_on_every_run_unless_a_key_is_given():
    X, y = data()
    one, again, other = (rj.stability_selection(X, y, 5, 20, key=key) for key in (None, None, jax.random.key(1)))
    np.testing.assert_array_equal(one.frequency, again.frequency)
    assert np.any(one.frequency != other.frequency)


def test_a_constant_target_selects_nothing():
    stable = rj.stability_selection(data()[0], np.full(80, 7.0), q=5, resamples=4)
    assert not stable.frequency.any() and stable.converged.all()


def test_fits_that_do_not_converge_warn():
    with pytest.warns(rj.ConvergenceWarning, match="in 4 of 4 half-samples"):
        assert not rj.stability_selection(H, H.sum(axis=1), 1, 4, max_steps=0).converged.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"q": 0}, "q must be a whole number"),
        ({"q": [0.1, 0.2]}, "A grid goes in lams"),
        ({"q": 4}, "only 3 variables"),
        ({"resamples": 7}, "resamples must be even"),
        ({"threshold": 0.5}, "threshold must be above 0.5"),
        ({"lams": [1, 0]}, "lams must be above 0"),
        ({"penalty": Ridge()}, "Ridge does not"),
        ({"weights": np.arange(80) < 3}, "at least 4 rows"),
        ({"loss": Poisson()}, "y has too few events"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rj.stability_selection(H, np.arange(80) == 0, **arguments)


def test_a_group_is_one_variable_and_its_columns_enter_together():
    X = np.random.default_rng(0).normal(size=(120, 8))
    groups = np.array([0, 1, 1, 1, 2, 2, 3, 3])
    y = X @ [4.0, 6.0, 0.0, 0.0, 0.3, 0.0, 0.0, 0.0]
    stable = rj.stability_selection(X, y, q=2, resamples=4, threshold=0.75, penalty=rj.penalties.GroupLasso(groups))
    np.testing.assert_array_equal(stable.frequency, groups < 2)
    assert stable.expected_false == 2**2 / (0.5 * 4)
    with pytest.raises(ValueError, match="q is 5, but there are only 4 variables"):
        rj.stability_selection(X, y, q=5, penalty=rj.penalties.GroupLasso(groups))


@pytest.mark.parametrize("case", ["sparse", "targets", exhaustive("cox")])
def test_other_data_keeps_the_columns_that_carry_the_signal(case):
    random = np.random.default_rng(0)
    X = random.normal(size=(120, 8)) * (random.random((120, 8)) < 0.5)
    hazard = np.exp(3 * X[:, 1] - 3 * X[:, 5])
    X, y, model = {
        "sparse": (scipy.sparse.csr_array(X), np.log(hazard), {}),
        "targets": (X, X[:, [1, 5]], {}),
        "cox": (X, (random.exponential(1 / hazard), np.arange(120) % 5 > 0), {"loss": rj.losses.Cox()}),
    }[case]
    stable = rj.stability_selection(X, y, q=2, resamples=4, **model)
    np.testing.assert_array_equal(stable.frequency, np.isin(range(8), [1, 5]))


def test_the_two_indicators_of_a_two_level_column_are_one_variable():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(120, 6)), columns=list("abcdef"))
    X["kind"] = random.choice(["this", "that"], 120)
    stable = rj.stability_selection(X, 9.0 * (X["kind"] == "this") + X["a"], q=2, resamples=4, threshold=0.75)
    assert sorted(stable.selected_names) == ["a", "kind=that", "kind=this"]
    assert stable.expected_false == 2**2 / (0.5 * 7)
