"""Runs of strengths by pivoting alone, and their repair."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

import regjax as rj
from regjax.solvers.exact import Exact
from regjax.solvers.walk import Limits, Trail, walk


@jax.jit
def walked(problem, lams, error):
    """A path from a tableau whose entries are off by this share."""
    state = Exact().init(problem, problem.start)
    state = state._replace(tableau=state.tableau._replace(unit=state.tableau.unit * (1 + error)))
    return walk(problem, Exact(), lams, Trail.begin(problem.start, len(lams)), Limits(1e-4, 500, len(lams)), state)[0]


def correlated(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(40, 4)) @ random.normal(size=(4, 25)) + 0.3 * random.normal(size=(40, 25))
    X, y = X - X.mean(axis=0), X[:, :6] @ random.normal(size=6) + random.normal(size=40)
    knots, _, coef = lars_path(X, y - y.mean(), method="lasso")
    lams = knots[0] * np.geomspace(1.1, 1e-4, 60)
    expected = np.transpose([np.interp(lams, knots[::-1], row[::-1]) for row in coef])
    return rj.problem(X, y, 1.0, standardize=False), jnp.asarray(lams), expected


@pytest.mark.parametrize("error", [0.0, 1e-6])
@pytest.mark.parametrize("seed", range(5))
def test_a_path_on_which_variables_leave_matches_lars_though_the_tableau_is_a_little_wrong(seed, error):
    problem, lams, expected = correlated(seed)
    assert ((expected[:-1] != 0) & (expected[1:] == 0)).any()
    trail = walked(problem, lams, error)
    assert trail.reached == 60 and trail.optimal.all() and not trail.stalled
    assert_allclose(trail.points[:, 1:], expected, atol=1e-7)


def test_it_gives_up_on_a_tableau_that_is_far_wrong_and_keeps_only_what_is_right():
    problem, lams, expected = correlated(0)
    trail = walked(problem, lams, 0.3)
    assert trail.stalled and trail.reached == 1 and not trail.optimal[1:].any()
    assert_allclose(trail.points[0, 1:], expected[0], atol=1e-12)
