import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import Lasso

import regjax as rj

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 6)) + rng.normal(size=(40, 1))
y = X[:, 0] - 2 * X[:, 1] + rng.normal(size=40)
SOLUTION = Lasso(0.3, fit_intercept=False, tol=1e-14, max_iter=10_000).fit(X, y).coef_
V = np.array([2.0, -0.3, 0.7])


def lasso(w):
    return jnp.mean((y - X @ w) ** 2) / 2 + 0.3 * jnp.sum(jnp.abs(w))


def l1(w):
    return jnp.sum(jnp.abs(w))


def box(w):
    return jnp.where(jnp.all(jnp.abs(w) <= 1), 0, jnp.inf)


def soft(v, step):
    return np.sign(v) * np.maximum(np.abs(v) - step, 0)


def test_a_minimiser_at_a_kink_passes():
    assert 0 in SOLUTION and rj.check.optimal(lasso, SOLUTION)


@pytest.mark.parametrize("wrong", [SOLUTION * 1.01, SOLUTION * np.r_[0, np.ones(5)], np.zeros(6)])
def test_any_other_point_fails_with_a_lower_one(wrong):
    result = rj.check.optimal(lasso, wrong)
    assert not result.ok and lasso(wrong) - lasso(result.witness) == pytest.approx(result.drop) and result.drop > 0


def test_a_saddle_fails_though_its_gradient_is_zero():
    assert not rj.check.optimal(lambda w: w @ w - 2.001 * w[0] * w[1], np.zeros(5))


def test_the_floor_of_a_narrow_valley_fails():
    def valley(w):
        return 1e8 * (w[0] - 0.7 * w[1]) ** 2 + (w[1] - 2) ** 2

    assert not rj.check.optimal(valley, np.array([0.7, 1.0]))
    assert rj.check.optimal(valley, np.array([1.4, 2.0]))


def test_any_of_many_minimisers_passes():
    wide = X[:3]
    assert rj.check.optimal(lambda w: jnp.sum((wide @ w - y[:3]) ** 2), np.linalg.pinv(wide) @ y[:3])


def test_a_problem_is_judged_by_its_subgradient_conditions():
    model = {"intercept": False, "standardize": False}
    problem = rj.problem(X, y, 0.3, **model)
    assert rj.check.optimal(problem, problem.join(SOLUTION))
    assert rj.check.optimal(problem, rj.fit(X, y, 0.3, **model))
    wrong = problem.join(SOLUTION * np.r_[0, np.ones(5)])
    result = rj.check.optimal(problem, wrong)
    assert not result.ok and result.worst == "x[1]" and problem(result.witness) < problem(wrong)


def test_a_point_outside_a_problems_bounds_fails():
    problem = rj.problem(X, y, 0.3, bounds=(0, np.inf))
    assert "bounds" in rj.check.optimal(problem, problem.join(-np.ones(6))).message


@pytest.mark.parametrize(
    ("f", "by_hand"),
    [
        (l1, soft),
        (jnp.linalg.norm, lambda v, step: v * max(0, 1 - step / np.linalg.norm(v))),
        (box, lambda v, step: np.clip(v, -1, 1)),
        (lambda w: jnp.sum(w != 0), lambda v, step: np.where(v**2 > 2 * step, v, 0)),
    ],
    ids=["l1", "group", "box", "l0"],
)
def test_right_proximal_maps_pass(f, by_hand):
    assert rj.check.prox(f, by_hand, V)


@pytest.mark.parametrize(
    ("f", "by_hand"),
    [
        (l1, lambda v, step: np.where(np.abs(v) > step, v, 0)),
        (l1, lambda v, step: soft(v, 1.0)),
        (l1, lambda v, step: soft(v, 1.001 * step)),
        (jnp.linalg.norm, soft),
        (box, lambda v, step: v),
    ],
    ids=["hard threshold", "forgets the step", "slightly off", "not grouped", "infeasible"],
)
def test_wrong_proximal_maps_fail(f, by_hand):
    assert not rj.check.prox(f, by_hand, V)


def test_a_failed_proximal_map_comes_with_a_better_answer():
    result = rj.check.prox(l1, lambda v, step: soft(v, step) * np.array([0.5, 1, 1]), V)
    assert result.worst == "x[0]"
    assert np.sum((result.witness - V) ** 2) / 2 + l1(result.witness) < np.sum((np.r_[0.5, 0, 0] - V) ** 2) / 2 + 0.5


def test_a_penalty_is_checked_through_its_own_methods():
    penalty = rj.penalties.ElasticNet(0.3, factors=[1, 0, 2])
    assert rj.check.prox(penalty.value, penalty.prox, V, lam=0.7)
    assert not rj.check.prox(penalty.value, rj.penalties.Lasso().prox, V, lam=0.7)
