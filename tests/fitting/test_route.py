"""Each route, and each handover between its stages, ends at the optimum."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import regjax as rj
from regjax import precision
from regjax.fitting import route, run


@pytest.fixture
def stages(monkeypatch):
    """The names of the solvers that have run."""
    names, suits = [], route.Stage.suits

    def spy(stage, trail):
        if verdict := suits(stage, trail):
            names.append(type(stage.solver).__name__)
        return verdict

    monkeypatch.setattr(route.Stage, "suits", spy)
    return names


def correlated(n, p, noise, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3)) @ random.normal(size=(3, p)) + noise * random.normal(size=(n, p))
    X = (X - X.mean(0)) / X.std(0)
    return X, X[:, :4] @ [2, -1, 1, -2] + 0.1 * random.normal(size=n), random


def worst_violation(X, y, path, size=1, mean=lambda eta: eta):
    """Of the group lasso's optimality conditions, for groups of this size, relative to lam."""
    coef, lams = np.asarray(path.coef), np.asarray(path.lams)[:, None]
    pull = ((y - mean(coef @ X.T + np.asarray(path.intercept)[:, None])) @ X / len(y) / lams).reshape(
        len(lams), -1, size
    )
    groups = coef.reshape(pull.shape)
    norms = np.linalg.norm(groups, axis=2, keepdims=True)
    inside = np.abs(pull - size**0.5 * groups / np.where(norms > 0, norms, 1)).max(axis=2)
    return np.where(norms[..., 0] > 0, inside, np.linalg.norm(pull, axis=2) - size**0.5).max()


@pytest.mark.parametrize(("lam", "count"), [(0.3, 1), (1e-3, 1), (1e-3, 2)])
def test_one_fit_on_many_columns_tries_a_few_of_them_if_few_pull_at_first(lam, count, stages, monkeypatch):
    if count == 2:  # a wrong guess
        monkeypatch.setattr(run, "_few_pull", lambda *_: True)
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 780))
    y = X[:, :4] @ [2, -1, 1, -2] + random.normal(size=900)
    fit = rj.fit(X, y, lam, standardize=False)
    as_path = SimpleNamespace(coef=fit.coef[None], intercept=fit.intercept[None], lams=[lam])
    assert stages == ["Exact"] * count and worst_violation(X, y, as_path) < 1e-8 and fit.gap < 1e-10


def test_newton_takes_over_groups_that_are_too_collinear_for_gradient_steps(stages):
    X, y, _ = correlated(80, 24, 1e-3)
    path = rj.path(X, y, np.geomspace(1, 1e-7, 15), penalty=rj.penalties.GroupLasso(np.arange(24) // 3))
    assert stages == ["Sprint", "Nested"] and worst_violation(X, y, path, 3) < 1e-3


def test_working_sets_of_groups_widen_as_the_support_grows(stages):
    X, _, random = correlated(40, 800, 10.0)
    y = random.normal(size=40)
    path = rj.path(X, y, np.geomspace(1, 0.01, 15), penalty=rj.penalties.GroupLasso(np.arange(800) // 8))
    assert len(stages) > 1 and worst_violation(X, y, path, 8) < 1e-3


@pytest.mark.parametrize(("size", "l1_ratio"), [(8, 0.5), (200, 0.01)])
def test_a_group_enters_though_no_part_of_it_could_alone(size, l1_ratio):
    X, _, random = correlated(40, 800, 10.0)
    y, penalty = random.normal(size=40), rj.penalties.SparseGroupLasso(np.arange(800) // size, l1_ratio)
    lams = float(rj.lam_max(X, y, penalty=penalty)) * np.geomspace(0.999, 0.05, 15)
    path = rj.path(X, y, lams, penalty=penalty)
    assert path.steps.max() < 100 and (path.gap < 1e-3 * path.objective).all()


@pytest.mark.parametrize("noise", [1.0, 1e-4])
def test_passes_in_float32_certify_what_holds_in_float64(stages, noise):
    X, signal, random = correlated(3000, 24, noise)
    X[:, -1] = X[:, 0]
    y, model = random.random(3000) < expit(signal / signal.std()), {"loss": rj.losses.Logistic()}
    path = rj.path(X, y, np.geomspace(0.1, 1e-6, 15), **model)
    assert stages[0] == "Narrowed" and worst_violation(X, y, path, mean=expit) < 1.02e-4
    assert not (path.coef[:, 0] * path.coef[:, -1]).any()  # a column and its copy


@pytest.mark.parametrize(("p", "noise"), [(24, 1.0), (24, 1e-3), (800, 10.0)])
def test_an_accelerator_takes_the_strengths_side_by_side(stages, monkeypatch, p, noise):
    monkeypatch.setattr(precision, "accelerated", lambda: True)
    X, y, _ = correlated(40, p, noise)
    path = rj.path(X, y, np.geomspace(1, 1e-7 if noise < 1 else 0.01, 16), max_steps=5000)
    assert stages[0] == "Sprint" and ("Newton" in stages) == (noise < 1)
    assert worst_violation(X, y, path) < 1.01e-4


@pytest.mark.parametrize("n", [80, 12])
def test_tikhonov_matches_the_normal_equations_over_its_default_grid(n):
    X, y, _ = correlated(n, 24, 1.0)
    matrix = 1e3 * np.diff(np.eye(24), 2, axis=0)
    path = rj.path(X, y, penalty=rj.penalties.Tikhonov(matrix))
    for fit in (path[0], path[50], path[99]):
        stacked = np.vstack([X, np.sqrt(n * float(fit.lam)) * matrix])
        expected = np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(22)))[0]
        np.testing.assert_allclose(fit.coef, expected, atol=1e-8)
    # The grid runs from the two straight lines that the penalty leaves free to nearly every parameter.
    assert float(path.df[0]) == pytest.approx(2, abs=0.05) and path.df[-1] > 0.95 * min(n - 1, 24)


@pytest.mark.parametrize("noise", [1.0, 1e-3])
def test_sparse_counts_take_quasi_newton_moves_until_columns_nearly_repeat(stages, noise):
    random = np.random.default_rng(0)
    X = (random.random((1500, 160)) < 0.08) * random.normal(size=(1500, 160))
    X = np.hstack([X, X * (1 + noise * random.normal(size=X.shape))])
    y = random.poisson(np.exp(X[:, :8].sum(axis=1) / 3))
    lams = np.geomspace(0.1, 0.02 if noise == 1 else 1e-6, 15)
    path = rj.path(sparse.csr_array(X), y, lams, loss=rj.losses.Poisson(), standardize=False)
    assert stages == ["Orthant", "Newton"][: 1 + (noise < 1)] and worst_violation(X, y, path, mean=np.exp) < 1.01e-4


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_ridge_matches_the_normal_equations_though_free_columns_explain_most_of_the_rest(intercept):
    X, y, random = correlated(30, 700, 1e-3)
    factors, weights = np.r_[0, 0, 0, random.uniform(0.5, 2, 697)], np.arange(30) % 3
    model = {"penalty": rj.penalties.Ridge(factors=factors), "weights": weights, "intercept": intercept}
    path = rj.path(X, y, [1e-3, 1e-6], standardize=False, **model)
    rows = np.column_stack([X, np.full(30, intercept)]) * np.sqrt(weights / 30)[:, None]
    for fit in path:
        stacked = np.vstack([rows, np.diag(np.sqrt(float(fit.lam) * np.append(factors, 0)))])
        expected = np.linalg.lstsq(stacked, np.append(y * np.sqrt(weights / 30), np.zeros(701)))[0]
        np.testing.assert_allclose(fit.coef, expected[:-1], atol=1e-7)
        assert fit.steps == 1


def test_a_coarse_grid_on_wide_data_is_not_solved_over_and_over():
    """A strength at which a round has missed a column takes a step more."""
    X, y, _ = correlated(40, 800, 0.5)
    path = rj.path(X, y, np.geomspace(1, 1e-3, 15))
    assert path.steps.sum() < 22 and worst_violation(X, y, path) < 1e-6


def test_new_groups_and_parameters_compile_nothing(caplog):
    X, y, _ = correlated(80, 24, 1.0)
    rj.fit(X, y, 0.1, penalty=rj.penalties.SparseGroupLasso(np.arange(24) // 3, 0.5))
    with jax.log_compiles():
        rj.fit(X, y, 0.2, penalty=rj.penalties.SparseGroupLasso(np.arange(24) % 5, 0.3))
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("logistic", [False, True])
def test_a_wide_gap_that_skips_the_unused_columns_still_bounds_the_excess(logistic):
    X, y, _ = correlated(40, 800, 10.0)
    y, loss = (y > 0, rj.losses.Logistic()) if logistic else (y, rj.losses.Squared())
    lams = np.geomspace(0.5, 0.01, 15)
    rough, exact = (rj.path(X, y, lams, loss=loss, tol=tol) for tol in (0.3, 1e-11))
    excess = rough.objective - exact.objective
    assert excess.max() > 1e-6 and (rough.gap >= excess - 1e-15).all() and exact.gap.max() < 1e-7


def test_classes_that_separate_under_a_folded_penalty_are_not_called_converged():
    X, _, _ = correlated(80, 24, 1.0)
    with pytest.warns(rj.ConvergenceWarning, match="separation"):
        path = rj.path(X, X[:, 0] > 0, [1.0, 0.05], loss=rj.losses.Logistic(), penalty=rj.penalties.MCP())
    assert path.converged.tolist() == [True, False]
