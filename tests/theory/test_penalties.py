"""Claims E1 to F4 of docs/derivations.md."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import regjax as rj
from experiments.tables import ORTHOGONAL, VALLEY
from regjax.solvers import FISTA, ISTA, CoordinateDescent

PLAIN = {"intercept": False, "standardize": False}
rng = np.random.default_rng(0)
X = 2 * rng.normal(size=(30, 1)) + rng.normal(size=(30, 6))
y = X[:, :2] @ [2.0, -1.0] + rng.normal(size=30)


def ridge(X, y, strengths):
    return rj.path(X, y, np.array(strengths) / len(y), penalty=rj.penalties.Ridge(), **PLAIN)


def test_e1_ridge_scales_orthogonal_coefficients_alike_and_never_to_zero():
    coef = ridge(*ORTHOGONAL, [0, 1, 4, 36, 4e12]).coef
    assert_allclose(coef, np.outer([1, 0.8, 0.5, 0.1, 1e-12], [2.4, 1.2]))


def test_e2_each_singular_direction_has_its_factor_and_they_sum_to_the_parameters():
    fit, directions = ridge(*VALLEY, [0, 1, 4, 36, 100])[2], np.array([[1, 1], [1, -1]])
    assert_allclose(fit.coef, [0.55, 1.05])
    assert_allclose(directions @ fit.coef / (directions @ [0.5, 1.5]), [0.8, 0.5])
    assert fit.df == pytest.approx(1.3)


def test_e3_ridge_keeps_the_signs_that_least_squares_flips():
    twins = X[:, :1] + 0.02 * X[:, 1:3]
    target, rows = twins.sum(axis=1) + rng.normal(size=30), rng.integers(30, size=(100, 30))
    flips = (jax.vmap(lambda X, y: ridge(X, y, [0, 5]).coef)(twins[rows], target[rows]) < 0).any(axis=2).mean(axis=0)
    assert flips[0] > 0.25 and flips[1] == 0


def test_e3_ridge_has_one_solution_on_identical_columns():
    column, strengths = VALLEY[0][:, 0], np.array([1e-6, 1e-3, 1, 10, 100])
    halves = column @ VALLEY[1] / (2 * column @ column + strengths)
    assert_allclose(ridge(np.c_[column, column], VALLEY[1], strengths).coef, np.c_[halves, halves])


def test_e3_bias_and_variance_match_their_closed_forms():
    design, truth, lam = VALLEY[0], np.array([0.5, 1.5]), np.array([0.5, 1, 4, 16, 100])
    noises = 2 * np.r_[np.eye(4), -np.eye(4)]  # mean 0 and covariance I exactly, which is all that a linear fit sees
    fits = np.array([ridge(design, design @ truth + noise, lam).coef for noise in noises])
    assert_allclose(
        ((fits.mean(axis=0) - truth) ** 2).sum(axis=1), 2 * (lam / (16 + lam)) ** 2 + 0.5 * (lam / (4 + lam)) ** 2
    )
    assert_allclose(fits.var(axis=0).sum(axis=1), 16 / (16 + lam) ** 2 + 4 / (4 + lam) ** 2)


def test_f1_on_orthogonal_columns_the_lasso_is_a_soft_threshold():
    assert_allclose(rj.path(*ORTHOGONAL, [1, 2, 3], **PLAIN).coef, [[1.4, 0.2], [0.4, 0], [0, 0]])
    values = [rj.cost(point, 0, *ORTHOGONAL, 1.0, **PLAIN) for point in ([1.4, 0.2], [1.4, 0], [2.4, 1.2])]
    assert_allclose(values, [2.605, 2.625, 3.605])


L = np.linalg.eigvalsh(X.T @ X / 30)[-1]


@pytest.mark.parametrize(
    ("solver", "bound"),
    [(ISTA(1 / L), lambda k: L / (2 * k)), (FISTA(1 / L), lambda k: 2 * L / (k + 1) ** 2), (CoordinateDescent(), None)],
)
def test_f2_three_solvers_meet_the_subgradient_conditions_under_their_bounds(solver, bound):
    problem = rj.problem(X, y, 0.3, **PLAIN)
    run = rj.minimize(problem, None, solver, steps=3000)
    coef = np.asarray(problem.split(run.x)[0])
    pull, kept = X.T @ (y - X @ coef) / 30, coef != 0
    assert_allclose(pull[kept], 0.3 * np.sign(coef[kept]))
    assert 0 < kept.sum() < 6 and np.all(np.abs(pull[~kept]) < 0.3)  # X has full rank, so that point is unique
    if bound:
        assert np.all(run.values[1:] - run.value <= bound(run.at[1:]) * (coef @ coef))


@pytest.mark.parametrize("norm", [1, 2])
def test_f3_the_penalised_fit_is_the_best_fit_within_its_own_budget(norm):
    design, target = VALLEY
    coef = np.asarray(rj.fit(design, target, 2.2, penalty=rj.penalties.ElasticNet(2 - norm), **PLAIN).coef)
    t, sides = np.linalg.norm(coef, norm), np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    budget = {"type": "ineq", "fun": lambda b: t - sides @ b if norm == 1 else t**2 - b @ b}
    best = minimize(lambda b: np.mean((target - design @ b) ** 2), np.zeros(2), constraints=budget, tol=1e-12).x
    assert_allclose(coef, best, atol=1e-6)


def test_f4_the_path_starts_at_lam_max_with_the_most_correlated_variable_and_is_piecewise_linear():
    correlations = np.abs(np.corrcoef(X.T, y)[-1, :-1])
    top = correlations.max() * y.std()
    assert rj.lam_max(X, y) == pytest.approx(top)
    coef = np.asarray(rj.path(X, y, top * np.r_[2, 1 + 1e-12, np.linspace(0.999, 0.001, 300)], tol=1e-11).coef)
    assert not coef[:2].any() and list(np.flatnonzero(coef[2])) == [np.argmax(correlations)]
    straight = np.abs(np.diff(coef[2:], 2, axis=0)).max(axis=1) < 1e-9
    np.testing.assert_array_equal(straight, (np.sign(coef[2:-2]) == np.sign(coef[4:])).all(axis=1))
