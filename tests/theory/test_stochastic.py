"""Claims D1 to D3 of docs/derivations.md."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax as rj
from experiments.tables import VALLEY
from regjax.solvers import LBFGS, SGD, Adam, GradientDescent, Momentum, RobbinsMonro


def row_loss(w, x, y):
    return (x @ w - y) ** 2 / 2


def distance(w, target):
    return (w - target) ** 2 / 2


def quadratic(w, kappa):
    return (w[0] ** 2 + kappa * w[1] ** 2) / 2


@pytest.mark.parametrize("replace", [True, False])
def test_d1_every_possible_batch_gives_the_stated_mean_and_variance(replace):
    noise = rj.check.gradient_noise(row_loss, np.zeros(2), rows=VALLEY)
    assert_allclose([*noise.mean, noise.variance], [-3.5, -4.5, 32.5])
    rows = -VALLEY[1][:, None] * VALLEY[0]
    for size in range(1, 5):
        batches = itertools.product(rows, repeat=size) if replace else itertools.combinations(rows, size)
        means = np.mean(list(batches), axis=1)
        assert_allclose(means.mean(axis=0), noise.mean)
        assert_allclose(noise.batch_variance(size, replace=replace), means.var(axis=0).sum())


@pytest.mark.parametrize(("replace", "variance"), [(True, 32.5 / 2), (False, 32.5 / 3)])
def test_d1_sgd_draws_such_batches_at_their_share_of_a_pass(replace, variance):
    runs = jax.vmap(
        lambda key: rj.minimize(row_loss, np.zeros(2), SGD(1.0, 2, key=key, replace=replace), 1, rows=VALLEY)
    )(np.arange(20_000))
    assert_allclose(runs.x.mean(axis=0), [3.5, 4.5], atol=0.08)
    assert runs.x.var(axis=0).sum() == pytest.approx(variance, rel=0.04)
    assert runs.passes[0, 1] == 0.5


@jax.jit
def ends(step_size):
    """Where 4,000 runs from 5 end, on rows of mean 0 and variance 1."""
    rows = np.array([-1.0, 1.0])
    return jax.vmap(lambda key: rj.minimize(distance, 5.0, SGD(step_size, key=key), 1000, every=None, rows=rows).x)(
        np.arange(4000)
    )


@pytest.mark.parametrize("eta", [0.01, 0.04])
def test_d2_a_constant_step_leaves_a_floor_proportional_to_it(eta):
    assert np.mean(ends(eta) ** 2) == pytest.approx(eta / (2 - eta), rel=0.08)


def test_d2_robbins_monro_steps_converge_and_summable_steps_stall():
    assert np.mean(ends(RobbinsMonro(1.0)) ** 2) == pytest.approx(1 / 1000, rel=0.08)
    # Steps of 1/(k + 2)² leave ∏(1 − 1/j²) = ½ of the distance.
    assert np.mean(ends(RobbinsMonro(0.25, power=2, delay=2))) == pytest.approx(2.5, abs=0.02)


def test_d3_the_best_heavy_ball_contracts_by_the_root_of_kappa():
    run = rj.minimize(quadratic, np.ones(2), Momentum(4 / 121, (9 / 11) ** 2), steps=1000, args=(100.0,))
    errors = np.linalg.norm(run.iterates, axis=1)
    assert (errors[1000] / errors[900]) ** 0.01 == pytest.approx(9 / 11, rel=2e-3)


def test_d3_adam_ignores_each_coordinates_scale():
    assert_allclose(*(rj.minimize(quadratic, np.ones(2), Adam(0.1, eps=0.0), 30, args=(k,)).x for k in (1.0, 1e8)))


def test_d3_adam_can_walk_away_from_the_minimum_of_a_convex_problem():
    targets = np.r_[-15.0, np.ones(9)]
    solver = Adam(RobbinsMonro(0.05, 0.6, 10), b1=0.0, b2=1 / 226, batch_size=1)
    assert rj.minimize(distance, targets.mean(), solver, 5000, rows=targets).x == pytest.approx(1, abs=0.05)


def test_d3_standardising_helps_every_racer_and_adam_needs_it_less_than_descent():
    rng = np.random.default_rng(0)
    standard, units = rng.normal(size=(200, 3)), np.array([30.0, 1.0, 0.03])
    labels = standard.sum(axis=1) + rng.logistic(size=200) > 0
    least = rj.fit(standard, labels, 0.0, loss=rj.losses.Logistic(), intercept=False, tol=1e-11).objective

    def loss(w, X):
        return jnp.mean(rj.losses.Logistic().value(labels.astype(float), X @ w))

    def steps(solver, X):
        close = rj.minimize(loss, np.zeros(3), solver, 5000, args=(X,)).values - least < 1e-4
        return np.argmax(close) if close.any() else np.inf

    racers = GradientDescent("1/L"), Momentum(), Adam(0.1), LBFGS()
    scaled, raw = (np.array([steps(solver, X) for solver in racers]) for X in (standard, standard * units))
    assert np.all(scaled < raw) and np.all(scaled < 200)
    assert raw[3] < raw[2] < raw[0] == np.inf
