"""The solvers that are built on optax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import regjax as rj
from regjax import solvers

CURVATURES = np.array([1.0, 4.0])
START = np.ones(2)


def bowl(w):
    return jnp.sum(CURVATURES * w**2) / 2


def test_a_step_of_one_over_l_multiplies_each_direction_by_its_factor():
    run = rj.minimize(bowl, START, solvers.GradientDescent("1/L"), 3)
    np.testing.assert_allclose(run.iterates, np.array([0.75, 0.0]) ** np.arange(4)[:, None], atol=1e-14)


@pytest.mark.parametrize("units", [1e-12, 1.0, 1e12])
def test_backtracking_descends_and_converges_in_any_units(units):
    run = rj.minimize(lambda w, c: c * bowl(w - 1), -START, solvers.GradientDescent(), 100, args=(units,))
    assert run.converged and (np.diff(run.values[:20]) < 0).all()
    np.testing.assert_allclose(run.x, 1, atol=1e-9)


@pytest.mark.parametrize("nesterov", [False, True])
def test_momentum_follows_its_recurrence(nesterov):
    x, velocity = START, 0
    for _ in range(5):
        velocity = 0.6 * velocity + CURVATURES * x
        x = x - 0.1 * (CURVATURES * x + 0.6 * velocity if nesterov else velocity)
    np.testing.assert_allclose(rj.minimize(bowl, START, solvers.Momentum(0.1, 0.6, nesterov=nesterov), 5).x, x)


def test_every_setting_of_adamw_can_be_vmapped():
    settings = np.array([[0.1, 0.5, 0.8, 0.9, 1e-2], [0.3, 0.0, 0.5, 0.99, 1e-8]])

    def end(row):
        return rj.minimize(bowl, START, solvers.AdamW(row[0], row[1], b1=row[2], b2=row[3], eps=row[4]), 4).x

    step, decay, b1, b2, eps = settings.T[:, :, None]
    x, m, v = START, 0, 0
    for k in range(1, 5):
        m, v = b1 * m + (1 - b1) * CURVATURES * x, b2 * v + (1 - b2) * (CURVATURES * x) ** 2
        x = x - step * (m / (1 - b1**k) / (np.sqrt(v / (1 - b2**k)) + eps) + decay * x)
    np.testing.assert_allclose(jax.vmap(end)(settings), x)


def test_adamw_decays_a_problems_coefficients_and_not_its_intercept():
    problem = rj.problem([[1.0], [-1.0]], [3.0, -1.0], 0.0, penalty=rj.penalties.Ridge())
    best = problem.join([2.0], 1.0)  # the gradient is zero here, so only the decay acts
    assert best[0] != 0
    coef, intercept = problem.split(rj.minimize(problem, best, solvers.AdamW(0.5, weight_decay=1.0), 1).x)
    np.testing.assert_allclose([coef[0], intercept], [1.0, 1.0])


def test_a_transformation_sees_the_users_pytree():
    method = optax.multi_transform({"go": optax.sgd(0.25), "stay": optax.set_to_zero()}, {"a": "go", "b": "stay"})
    run = rj.minimize(lambda p: p["a"] ** 2 + p["b"] ** 2, {"a": 1.0, "b": 1.0}, solvers.Optax(method), 2)
    assert run.x == {"a": 0.25, "b": 1.0}


def test_an_optax_schedule_sets_each_step():
    solver = solvers.GradientDescent(optax.piecewise_constant_schedule(1.0, {2: 0.5}))
    assert rj.minimize(lambda w: w, 0.0, solver, 4).iterates.tolist() == [0, -1, -2, -2.5, -3]


def drawn(solver, steps):
    """How many times each of six rows is in each batch."""
    run = rj.minimize(lambda w, row: -w @ row, np.zeros(6), solver, steps, rows=np.eye(6))
    return np.diff(run.iterates, axis=0).round(9)


def test_batches_without_replacement_visit_every_row_once_a_pass_in_a_fresh_order():
    passes = drawn(solvers.SGD(2.0, 2, replace=False), 30).reshape(10, 3, 6)
    assert (passes.sum(axis=1) == 1).all() and len(np.unique(passes, axis=0)) > 5


def test_batches_with_replacement_are_uniform_and_fixed_by_the_key():
    keys = [7, jax.random.key(7), jax.random.PRNGKey(7), 8]
    seed, key, legacy, other = (drawn(solvers.SGD(2.0, 2, key=key), 3000) for key in keys)
    assert (seed == key).all() and (seed == legacy).all() and (seed != other).any() and seed.max() == 2
    np.testing.assert_allclose(seed.mean(axis=0), 1 / 3, atol=4 * np.sqrt(2 * 5 / 36 / 3000))


def test_robbins_monro_steps_average_a_problems_rows():
    y = np.array([0.0, 1.0, 5.0, 10.0])
    problem = rj.problem(np.zeros((4, 1)), y, 0.0, penalty=rj.penalties.Ridge())
    run = rj.minimize(problem, problem.join([0.0], 50.0), solvers.SGD(solvers.RobbinsMonro(1.0), replace=False), 8)
    np.testing.assert_allclose(problem.split(run.x)[1], y.mean())
    np.testing.assert_allclose(run.passes, np.arange(9) / 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: solvers.GradientDescent(-1), "step_size must be positive"),
        (lambda: solvers.GradientDescent([0.1, 0.2]), "step_size must be one number"),
        (lambda: solvers.Adam("backtracking"), "step_size must be a positive number, a schedule or"),
        (lambda: solvers.Momentum(0.1, 1.0), "momentum must be at least 0 and below 1"),
        (lambda: solvers.SGD(0.1, 0), "batch_size must be a whole number"),
        (lambda: solvers.SGD(0.1, key=0.5), "key must be"),
        (lambda: solvers.Optax("adam"), "transformation must be"),
        (lambda: solvers.FISTA(0.1, precondition=True), "precondition"),
        (lambda: rj.minimize(bowl, START, solvers.SGD()), "rows="),
        (lambda: drawn(solvers.SGD(0.1, 7, replace=False), 1), "batch_size must not exceed the 6 rows"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
