import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import regjax as rj
from regjax.solvers.exact import Exact
from regjax.solvers.walk import Limits, Trail
from regjax.solvers.working_set import _largest, first_promise, screened_walk


def test_a_large_set_takes_the_most_promising_columns_and_the_first_of_those_that_tie():
    promise = np.random.default_rng(0).exponential(size=5000).round(1).astype(np.float32)
    promise[[0, 77]] = np.inf
    for count in (1025, 4990):
        expected = np.sort(np.argsort(-promise, stable=True)[:count])
        assert_array_equal(_largest(jnp.asarray(promise), count), expected)


def test_the_points_that_an_earlier_stage_left_are_written_over():
    X = np.linalg.qr(np.column_stack([np.ones(60), np.random.default_rng(0).normal(size=(60, 40))]))[0][:, 1:] * 60**0.5
    coef, lams = np.r_[3, -2, np.zeros(38)], jnp.array([2.5, 1.0])
    problem = rj.problem(X, X @ coef, 1.0)
    trail = Trail.begin(problem.start, 2)._replace(points=jnp.ones((2, 41)))
    found = screened_walk(problem, Exact(), lams, trail, Limits(1e-6, 10, 2), first_promise(problem, lams, trail), 16)[
        0
    ]
    assert_allclose(found.points[:, 1:], np.sign(coef) * np.maximum(np.abs(coef) - lams[:, None], 0), atol=1e-12)
