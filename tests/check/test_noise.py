import numpy as np
import pytest

import regjax as rj

rng = np.random.default_rng(0)
X, y, w = rng.normal(size=(25, 3)), rng.normal(size=25), rng.normal(size=3)
ROWS = (X @ w - y)[:, None] * X


def loss(w, row, target):
    return (row @ w - target) ** 2 / 2


def test_the_noise_is_the_total_variance_of_the_row_gradients():
    noise = rj.check.gradient_noise(loss, w, rows=(X, y))
    np.testing.assert_allclose(noise.mean, ROWS.mean(axis=0))
    assert noise.variance == pytest.approx(ROWS.var(axis=0).sum())
    assert noise.batch_variance(25, replace=False) == 0


def test_a_problem_without_an_intercept_has_the_same_noise_and_curvature():
    problem = rj.problem(X, y, 0.5, penalty=rj.penalties.Ridge(), intercept=False, standardize=False)
    assert rj.check.gradient_noise(problem, problem.join(w)).variance == pytest.approx(ROWS.var(axis=0).sum())
    condition = np.linalg.cond(X.T @ X / 25 + 0.5 * np.eye(3))
    assert rj.curvature(problem, problem.start).condition == pytest.approx(condition)


@pytest.mark.parametrize("data", [None, (X, y[1:])])
def test_data_without_one_number_of_rows_is_refused(data):
    with pytest.raises(ValueError, match="one length"):
        rj.check.gradient_noise(loss, w, rows=data)


def test_a_batch_larger_than_the_data_needs_replacement():
    with pytest.raises(ValueError, match="size must be a batch of the 25 rows"):
        rj.check.gradient_noise(loss, w, rows=(X, y)).batch_variance(26, replace=False)
