import jax
import numpy as np
import pytest

import regjax as rj
from tests.oracles import OPTIONS, Reference, options, sample


@pytest.mark.parametrize(
    ("family", "ratio", "names"),
    [("squared", 1, ()), ("logistic", 0.5, OPTIONS[:4]), ("poisson", 1, OPTIONS[:3]), ("logistic", 0, ("raw",))],
)
def test_the_gap_bounds_the_excess_at_any_point_and_closes_at_the_minimiser(family, ratio, names):
    X, y = sample(family)
    model = options(X, 0, names, family, ratio)
    problem, fit = rj.problem(X, y, 0.05, **model), rj.fit(X, y, 0.05, tol=1e-11, **model)
    noise = np.random.default_rng(0).normal(size=(40, 5)) * np.geomspace(1e-6, 1, 40)[:, None]
    best = problem.join(fit.coef, fit.intercept)
    points = problem.regulariser.clip(best + noise * (best != 0))
    found = jax.jit(jax.vmap(problem.certificate))(points)
    excess = found.objective - Reference(X, y, **model).minimum(0.05)
    assert np.all(excess <= found.gap + 1e-13)
    assert fit.gap < 1e-11 and found.gap[0] < 1e-5
    assert not found.converged[-1]


def test_the_lasso_gap_is_the_textbook_one():
    X, y = sample()
    X, y, coef, lam = X - X.mean(axis=0), y - y.mean(), np.array([0.2, 0, 0.1, 0]), 0.1
    residual = y - X @ coef
    dual = residual * min(1, lam * 60 / np.abs(X.T @ residual).max())
    expected = (residual @ residual - y @ y + (y - dual) @ (y - dual)) / 120 + lam * np.abs(coef).sum()
    problem = rj.problem(X, y, lam, standardize=False)
    assert problem.certificate(problem.join(coef)).gap == pytest.approx(expected, rel=1e-10)


def test_a_problem_states_the_cost_and_its_rows_average_to_its_smooth_part():
    X, y = sample("poisson")
    model = options(X, 1, OPTIONS[:2], "poisson", 0.5)
    problem, coef = rj.problem(X, y, 0.3, **model), np.array([0.1, -0.2, 0, 0.05])
    x = problem.join(coef, 0.4)
    assert problem.value(x) == pytest.approx(Reference(X, y, **model).objective(coef, 0.4, 0.3), rel=1e-12)
    assert np.mean([problem.rows(x, rows) for rows in np.arange(60).reshape(3, 20)]) == pytest.approx(problem.smooth(x))
    np.testing.assert_allclose(np.append(*problem.split(x)), np.append(coef, 0.4), atol=1e-14)


@pytest.mark.parametrize("family", ["squared", "logistic"])
def test_a_wide_path_has_the_certificates_of_its_points_one_by_one(family):
    X, y = sample(family, 30, 220)
    model = options(X, 0, ("weights",), family)
    path, problem = rj.path(X, y, **model), rj.problem(X, y, 0.0, **model)
    found = jax.jit(jax.vmap(lambda lam, coef, b: problem.at(lam).certificate(problem.join(coef, b))))(
        path.lams, path.coef, path.intercept
    )
    np.testing.assert_allclose(path.objective, found.objective, rtol=1e-12)
    np.testing.assert_allclose(path.gap, found.gap, atol=1e-12)
