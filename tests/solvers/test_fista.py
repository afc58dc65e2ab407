import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Lasso

import regjax as rj
from regjax.solvers import FISTA, ISTA


def correlated(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 8)) + 2 * random.normal(size=(30, 1))
    X -= X.mean(axis=0)
    y = X[:, :3] @ [2.0, -2.0, 1.0] + random.normal(size=30)
    return X, y - y.mean(), np.linalg.eigvalsh(X.T @ X / 30)[-1]


@pytest.mark.parametrize("seed", range(5))
def test_backtracking_keeps_the_textbook_bounds(seed):
    X, y, L = correlated(seed)
    problem, best = rj.problem(X, y, 0.05, standardize=False), Lasso(0.05, tol=1e-14, max_iter=10**6).fit(X, y).coef_
    least, k = np.mean((X @ best - y) ** 2) / 2 + 0.05 * np.abs(best).sum(), np.arange(1, 201)
    reach = L / 0.9 * best @ best
    assert (rj.minimize(problem, None, ISTA(), 200).values[1:] - least <= reach / (2 * k)).all()
    assert (rj.minimize(problem, None, FISTA(), 200).values[1:] - least <= 2 * reach / (k + 1) ** 2).all()


def test_a_step_of_one_over_l_follows_the_published_recurrence():
    X, y, L = correlated(0)
    x, ahead, t, expected = np.zeros(8), np.zeros(8), 1.0, []
    for _ in range(20):
        z = ahead - X.T @ (X @ ahead - y) / 30 / L
        new, next_t = np.sign(z) * np.maximum(np.abs(z) - 0.05 / L, 0), (1 + np.sqrt(1 + 4 * t**2)) / 2
        x, ahead, t = new, new + (t - 1) / next_t * (new - x), next_t
        expected.append(x)
    run = rj.minimize(rj.problem(X, y, 0.05, standardize=False), None, FISTA("1/L"), 20)
    np.testing.assert_allclose(run.iterates[1:, 1:], expected, atol=1e-10)


def test_preconditioning_makes_the_columns_units_irrelevant():
    X, y, _ = correlated(1)
    units, solver = np.logspace(-4, 4, 8), FISTA(restart=True, precondition=True)
    problem = rj.problem(X * units, y, 0.0, standardize=False)
    run = rj.minimize(problem, None, solver, 1000, tol=1e-11, every=None)
    np.testing.assert_allclose(problem.split(run.x)[0] * units, np.linalg.lstsq(X, y)[0], atol=1e-8)


def test_fista_does_not_import_optax():
    code = "import sys, regjax as rj; rj.solvers.FISTA(), rj.solvers.Newton(); sys.exit('optax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
