"""Weights, offsets, factors, bounds, no intercept and raw columns, against the optimality conditions."""

from itertools import combinations

import jax
import numpy as np
import pytest

import regjax as rj
from tests.marks import exhaustive
from tests.oracles import LOSSES, OPTIONS, Reference, options, sample

MODELS = [(family, ratio) for family in LOSSES for ratio in (0, 0.5, 1)]
# Between them these rows hold every pair of options on together, off together, and one without the other.
PATTERNS = ["111111", "000000", "001010", "101101", "010111", "110010", "101001", "110110", "010100"]
CASES = [
    (exhaustive if shift and i % 2 else pytest.param)(
        *model, tuple(name for name, bit in zip(OPTIONS, pattern, strict=True) if bit == "1"), shape
    )
    for shape, shift in (((60, 6), 0), ((30, 220), 4))
    for i, (model, pattern) in enumerate(zip(MODELS, np.roll(PATTERNS, shift), strict=True))
]


def test_the_patterns_cover_every_pair_of_options():
    for i, j in combinations(range(len(OPTIONS)), 2):
        assert {pattern[i] + pattern[j] for pattern in PATTERNS} == {"00", "01", "10", "11"}


@pytest.mark.parametrize(("family", "ratio", "names", "shape"), CASES)
def test_a_default_path_starts_at_lam_max_and_meets_the_optimality_conditions(family, ratio, names, shape):
    for seed, rho in enumerate((0.3, 0.99)):
        X, y = sample(family, *shape, seed, rho)
        model = options(X, seed, names, family, ratio)
        path, reference = jax.device_get(rj.path(X, y, tol=1e-5, **model)), Reference(X, y, **model)
        assert path.converged.all()
        for coef, b, lam, objective in zip(path.coef, path.intercept, path.lams, path.objective, strict=True):
            assert reference.violation(coef, b, lam) <= 1e-5 * lam + 1e-12
            assert objective == pytest.approx(reference.objective(coef, b, lam), rel=1e-10, abs=1e-12)
        assert model["intercept"] or not path.intercept.any()
        if ratio:
            penalised, rest = reference.l1 > 0, np.clip(0, reference.lower, reference.upper)
            assert np.array_equal(path.coef[0][penalised], rest[penalised])
            assert reference.violation(path.coef[0], path.intercept[0], path.lams[0] * (1 - 1e-6)) > 1e-8 * path.lams[0]
            assert rj.lam_max(X, y, **model) == pytest.approx(float(path.lams[0]), rel=1e-9)


@pytest.mark.parametrize("family", LOSSES)
def test_the_cost_is_the_objective_that_fit_minimises(family):
    X, y = sample(family)
    for names in (OPTIONS[:4], OPTIONS):
        model = options(X, 3, names, family, 0.4)
        fit, reference = rj.fit(X, y, 0.02, **model), Reference(X, y, **model)
        assert rj.cost(fit.coef, fit.intercept, X, y, 0.02, **model) == pytest.approx(float(fit.objective), rel=1e-12)
        assert fit.objective == pytest.approx(reference.minimum(0.02), rel=1e-9)
        assert rj.cost(fit.coef - np.array([0, 0, 1, 0]), 0.0, X, y, 0.02, **model) == np.inf


def test_standardize_takes_one_flag_per_column():
    X, y = sample()
    flags = np.array([True, False, True, False])
    fit = rj.fit(X, y, 0.1, standardize=flags)
    assert Reference(X, y, standardize=flags).violation(fit.coef, fit.intercept, 0.1) < 1e-12


@pytest.mark.parametrize("standardize", [True, False])
def test_a_column_of_ones_stands_in_for_the_intercept(standardize):
    X, y = sample()
    penalty = rj.penalties.Lasso(factors=None if standardize else [0, 1, 1, 1, 1])
    own = rj.path(np.column_stack([np.ones(60), X]), y, intercept=False, standardize=standardize, penalty=penalty)
    usual = rj.path(X, y, standardize=standardize)
    np.testing.assert_allclose(own.coef, np.column_stack([usual.intercept, usual.coef]), atol=1e-9)


def test_the_cost_of_a_batch_with_one_class_is_defined():
    assert rj.cost([0.0], 0.0, [[1.0], [2.0]], [1, 1], 0.1, loss=LOSSES["logistic"]) == pytest.approx(np.log(2))
