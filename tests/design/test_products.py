import jax
import numpy as np
import pytest

from regjax.design import Block, Dense, Standardised
from regjax.design.base import cross_products

rng = np.random.default_rng(0)


@pytest.mark.parametrize("outputs", [(), (3,)])
def test_every_design_gives_the_products_of_its_matrix(outputs):
    X, centre, multiplier = rng.normal(size=(9, 4)), rng.normal(size=4), rng.random(5)
    Z = np.column_stack([np.ones(9), X - centre]) * multiplier
    coef, values, index = rng.normal(size=(5, *outputs)), rng.normal(size=(9, *outputs)), np.array([3, 0, 4])
    for design in (Dense(Z), Block(Z.T), Standardised(Dense(X), centre, multiplier)):
        np.testing.assert_allclose(design.times(coef), Z @ coef)
        np.testing.assert_allclose(design.transposed_times(values), Z.T @ values)
        np.testing.assert_allclose(design.columns(index), Z[:, index].T)
        np.testing.assert_allclose(design.rows(index).columns(), Z[index].T)


def test_cross_products_add_up_over_chunks_and_panels_and_skip_padding():
    X, y, weights = rng.normal(size=(4001, 300)), rng.normal(size=4001), rng.random(4001)
    rows = rng.permutation(4001)[:3900]
    A = np.column_stack([np.ones(4001), X, y])[rows]
    found = jax.jit(cross_products)(Dense(X), y, weights, np.append(rows, [4001, 4001]))
    np.testing.assert_allclose(found, (A.T * weights[rows]) @ A, atol=1e-10)
