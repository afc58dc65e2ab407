import jax
import numpy as np
import pytest
from scipy.special import logsumexp

import regjax as rj
from regjax.design import Block
from regjax.fitting.scores import read_score
from regjax.losses import Cox
from regjax.objective.risk import RowRisk

N = 40


def rows(seed, spread=1.0):
    """Tied times with some censored, weights with some zero, and predictors."""
    random = np.random.default_rng(seed)
    y = np.column_stack([random.integers(1, 4 + 5 * seed, N), random.random(N) < 0.7]).astype(float)
    weights = random.integers(0, 4, N).astype(float)
    return y, spread * random.normal(size=N), weights / weights.sum()


def half_deviance(y, eta, weights, ties):
    """The definition, one event time at a time, on the rows of positive weight."""
    (time, event), eta, weights = y[weights > 0].T, eta[weights > 0], weights[weights > 0]
    total = 0.0
    for moment in np.unique(time[event == 1]):
        tied, at_risk = (time == moment) & (event == 1), time >= moment
        total -= weights[tied] @ eta[tied]
        for share in np.arange(tied.sum()) / tied.sum() * (ties == "efron"):
            hazard = logsumexp(eta[at_risk], b=(weights * (1 - share * tied))[at_risk])
            total += weights[tied].mean() * (hazard - np.log(weights[tied].sum() * (1 - share)))
    return total


@jax.jit
def derivatives(loss, y, eta, weights, columns):
    risk, x = RowRisk(Block(columns), loss.prepared(y, weights), y, weights, eta), np.zeros(3)
    return *risk.value_and_grad(x), risk.hessian(x), jax.vmap(risk.hessian_product(x))(np.eye(3))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("spread", [1, 60, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_the_loss_and_its_derivatives_follow_the_definition_however_far_apart_the_hazards(ties, spread, seed):
    (y, eta, weights), columns = rows(seed, spread), np.random.default_rng(9).normal(size=(3, N))
    eta = np.where(weights > 0, eta, 1e6)
    value, slope, hessian, products = derivatives(Cox(ties), y, eta, weights, columns)
    assert value == pytest.approx(half_deviance(y, eta, weights, ties), rel=1e-11)
    for column, entry, row in zip(1e-4 * columns, slope, products, strict=True):
        up, down = (half_deviance(y, eta + side * column, weights, ties) for side in (1, -1))
        assert entry == pytest.approx((up - down) / 2e-4, abs=1e-7)
        up, down = (derivatives(Cox(ties), y, eta + side * column, weights, columns)[1] for side in (1, -1))
        np.testing.assert_allclose(row, (up - down) / 2e-4, atol=1e-7)
    np.testing.assert_allclose(hessian, products, atol=1e-12)


def test_hazards_in_the_order_of_the_events_leave_no_loss():
    y, _, weights = rows(1)
    y[:, 1] = 1
    value = derivatives(Cox("breslow"), y, -1000 * y[:, 0], weights, np.zeros((3, N)))[0]
    assert value == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_the_comparable_pairs(seed):
    y, eta, weights = rows(seed)
    (time, event), eta = y.T, np.round(eta, seed % 3)
    outlived = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = np.outer(weights * event, weights) * outlived
    expected = np.sum(pairs * (1 + np.sign(eta[:, None] - eta)) / 2) / pairs.sum()
    assert read_score("concordance", Cox()).of(Cox(), y, eta[None], weights)[0] == pytest.approx(expected, rel=1e-12)


def test_nothing_grows_as_the_square_of_the_rows():
    n = 200_000
    y, eta, columns = (jax.ShapeDtypeStruct(shape, float) for shape in [(n, 2), (n,), (3, n)])
    text = str(jax.make_jaxpr(derivatives)(Cox(), y, eta, eta, columns))
    text += str(jax.make_jaxpr(read_score("concordance", Cox()).of)(Cox(), y, columns, eta))
    assert f"{n}" in text and f"{n},{n}" not in text


def test_an_unknown_rule_for_ties_is_refused():
    with pytest.raises(ValueError, match='ties must be "efron" or "breslow"'):
        Cox("exact")


def test_a_column_with_a_large_mean_does_not_overflow_the_hazards():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 1))
    outcomes = np.column_stack([random.exponential(np.exp(-x[:, 0])), np.ones(60)])
    near, far = (rj.fit(x + shift, outcomes, 0.01, loss=rj.losses.Cox()) for shift in (0, 2020))
    assert near.intercept == 0
    np.testing.assert_allclose(far.predict(x + 2020), np.exp((x - x.mean()) @ near.coef), rtol=1e-8)
