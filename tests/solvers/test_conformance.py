"""Every solver, through `fit`, `path` and `minimize`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import Lasso

import regjax as rj
from regjax import solvers

random = np.random.default_rng(0)
X = random.normal(size=(40, 4)) + 0.5 * random.normal(size=(40, 1))
y = X @ [2.0, -1.0, 0.0, 0.0] + 3 + 0.3 * random.normal(size=40)
RIDGE = {"penalty": rj.penalties.Ridge(), "standardize": False}
LAMS = [1.0, 0.1]

PROXIMAL = [solvers.ISTA(), solvers.FISTA(), solvers.CoordinateDescent(), solvers.Newton()]
SMOOTH = [
    solvers.GradientDescent(),
    solvers.Momentum(),
    solvers.Adam(0.02),
    solvers.AdamW(0.02, weight_decay=0.0),
    solvers.SGD(0.2, batch_size=40, replace=False),
    solvers.LBFGS(),
    solvers.Optax(optax.sgd, learning_rate=0.1, momentum=0.5),
]


def each(some):
    return pytest.mark.parametrize("solver", some, ids=lambda solver: type(solver).__name__)


def ridge(lam):
    centred = X - X.mean(axis=0)
    return np.linalg.solve(centred.T @ centred / 40 + lam * np.eye(4), centred.T @ y / 40)


def test_every_exported_solver_is_covered():
    assert {type(solver).__name__ for solver in PROXIMAL + SMOOTH} == set(solvers.__all__) - {"Solver", "RobbinsMonro"}


@each(PROXIMAL + SMOOTH)
def test_a_ridge_path_is_certified_at_the_closed_form(solver):
    path = rj.path(X, y, LAMS, solver=solver, tol=1e-8, **RIDGE)
    np.testing.assert_allclose(path.coef, [ridge(lam) for lam in LAMS], atol=1e-7)
    assert path.converged.all() and (path.gap < 1e-12).all()


@each(PROXIMAL + SMOOTH)
def test_minimize_stops_at_a_problems_closed_form(solver):
    problem = rj.problem(X, y, 0.1, **RIDGE)
    run = rj.minimize(problem, None, solver, 5000, tol=1e-8, every=None)
    np.testing.assert_allclose(problem.split(run.x)[0], ridge(0.1), atol=1e-7)
    assert run.converged and not run.diverged and 0 < run.steps < 5000 and 0 < run.passes[-1] < np.inf


@each(PROXIMAL + SMOOTH)
def test_minimize_stops_at_the_minimum_of_a_function_of_a_pytree(solver):
    def cost(p, row, target):
        return (row @ p["w"] + p["b"] - target) ** 2 / 2 + 0.05 * jnp.sum(p["w"] ** 2)

    run = rj.minimize(cost, {"w": np.zeros(4), "b": 0}, solver, 5000, tol=1e-8, every=None, rows=(X, y))
    np.testing.assert_allclose(run.x["w"], ridge(0.1), atol=1e-7)
    assert run.converged and run.steps < 5000


@each(PROXIMAL)
def test_the_proximal_solvers_fit_the_lasso_with_exact_zeros(solver):
    expected = Lasso(0.2, tol=1e-14, max_iter=100_000).fit(X, y).coef_
    fit = rj.fit(X, y, 0.2, solver=solver, tol=1e-10, standardize=False)
    np.testing.assert_allclose(fit.coef, expected, atol=1e-9)
    np.testing.assert_array_equal(fit.coef == 0, expected == 0)
    assert fit.converged and (expected == 0).any()


@each(SMOOTH)
@pytest.mark.parametrize("model", [{}, {**RIDGE, "bounds": (0, None)}], ids=["lasso", "bounds"])
def test_a_smooth_solver_refuses_kinks_and_names_one_that_takes_them(solver, model):
    with pytest.raises(ValueError, match=f"{type(solver).__name__} needs a smooth.*FISTA"):
        rj.fit(X, y, 0.1, solver=solver, **model)
    with pytest.raises(ValueError, match=f"{type(solver).__name__} needs a smooth.*FISTA"):
        rj.minimize(rj.problem(X, y, 0.1, **model), None, solver)


def test_twenty_steps_of_descent_on_nearly_equal_columns_warn_where_the_default_solver_is_exact():
    a, b = np.repeat([1.0, -1.0], 4), np.tile([1.0, 1.0, -1.0, -1.0], 2)
    columns = np.c_[a, a + 0.01 * b]
    with pytest.warns(rj.ConvergenceWarning):
        fit = rj.fit(columns, b, 0.0, solver=solvers.GradientDescent(), max_steps=20, **RIDGE)
    assert not fit.converged and fit.steps == 20
    problem = rj.problem(columns, b, 0.0, **RIDGE)
    with pytest.warns(rj.ConvergenceWarning, match="had not converged after 20 steps"):
        assert not rj.minimize(problem, None, solvers.GradientDescent(), 20, tol=1e-5).converged
    np.testing.assert_allclose(rj.fit(columns, b, 0.0, standardize=False).coef, [-100, 100], rtol=1e-8)


@each([solvers.FISTA(restart=True, precondition=True), solvers.CoordinateDescent(), solvers.LBFGS()])
def test_line_searches_survive_poisson_overflow_down_to_rounding(solver):
    x, counts = np.repeat([0.0, 2000.0], 4)[:, None], [0, 1, 2, 1, 300, 500, 400, 400]
    fit = rj.fit(x, counts, 0.0, loss=rj.losses.Poisson(), solver=solver, tol=1e-11, **RIDGE)
    np.testing.assert_allclose([fit.intercept, 2000 * fit.coef[0]], [0, np.log(400)], atol=1e-7)


class TwoTargets(rj.Loss):
    def value(self, y, eta):
        return jnp.sum((y - eta) ** 2, axis=1) / 2

    def outputs(self, y):
        return y.shape[1:]


@each([solvers.FISTA(restart=True, precondition=True), solvers.CoordinateDescent()])
def test_several_outputs_are_fitted_within_bounds(solver):
    targets = np.c_[y, -y]
    problem = rj.problem(X, targets, 0.1, loss=TwoTargets(), bounds=(0, None), standardize=False)
    run = rj.minimize(problem, None, solver, tol=1e-10, every=None)
    expected = Lasso(0.1, positive=True, tol=1e-14).fit(X, targets).coef_.T
    np.testing.assert_allclose(problem.split(run.x)[0], expected, atol=1e-9)


def test_a_solvers_settings_can_be_vmapped_through_fit():
    fits = jax.vmap(lambda step: rj.fit(X, y, 0.1, solver=solvers.GradientDescent(step), **RIDGE))(
        jnp.array([0.2, 9.0])
    )
    assert fits.converged.tolist() == [True, False]
    np.testing.assert_allclose(fits.coef[0], ridge(0.1), atol=1e-5)
