import numpy as np
import pytest

import regjax as rj

COEF = np.array([2.0, -1.0, 0.1])


def test_the_values_are_their_formulas():
    assert rj.penalties.Ridge().value(COEF, 3.0) == pytest.approx(1.5 * 5.01)
    assert rj.penalties.Lasso(factors=[1, 2, 0]).value(COEF, 3.0) == pytest.approx(3 * 4)
    assert rj.penalties.ElasticNet(0.25).value(COEF, 2.0) == pytest.approx(2 * (0.25 * 3.1 + 0.375 * 5.01))


@pytest.mark.parametrize("ratio", [0, 0.3, 1])
def test_the_proximal_map_matches_a_search_over_a_fine_grid(ratio):
    factors, grid = np.array([1, 0, 2]), np.linspace(-3, 3, 60_001)[:, None]
    cost = (grid - COEF) ** 2 / 2 + 0.35 * factors * (ratio * np.abs(grid) + (1 - ratio) * grid**2 / 2)
    found = rj.penalties.ElasticNet(ratio, factors=factors).prox(COEF, 0.7, 0.5)
    np.testing.assert_allclose(found, grid[cost.argmin(axis=0), 0], atol=1e-4)


def test_an_infinite_factor_forbids_its_coefficient_even_at_strength_zero():
    penalty = rj.penalties.Lasso(factors=[np.inf, 1, 1])
    assert penalty.value(COEF, 0.0) == np.inf
    assert penalty.value(penalty.prox(COEF, 0.0, 1.0), 1.0) == pytest.approx(1.1)
