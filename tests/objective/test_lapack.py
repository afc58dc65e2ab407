"""The factorisations that SciPy takes over, against their definitions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from regjax.objective import lapack

ROWS = np.random.default_rng(0).normal(size=(2, 9, 5))
MATRICES = ROWS.transpose(0, 2, 1) @ ROWS


@pytest.fixture(autouse=True, params=[0, np.inf], ids=["scipy", "jax"])
def each_library(request, monkeypatch):
    monkeypatch.setattr(lapack, "LARGE", request.param)


def test_the_factors_diagonalise_the_matrix_and_leave_it_as_it_was():
    matrices = jnp.array(MATRICES)
    (values, vectors), inverse = jax.vmap(lapack.eigh)(matrices), jax.vmap(lapack.inverse_factor)(matrices)
    assert_allclose(vectors * values[:, None] @ vectors.mT, MATRICES, atol=1e-12)
    assert_allclose(inverse, np.linalg.inv(np.linalg.cholesky(MATRICES)), atol=1e-13)
    np.testing.assert_array_equal(matrices, MATRICES)


def test_the_log_determinant_has_the_inverse_for_its_gradient():
    gradient = jax.grad(lambda matrix: -2 * jnp.log(jnp.diag(lapack.inverse_factor(matrix))).sum())(MATRICES[0])
    assert_allclose(gradient, np.linalg.inv(MATRICES[0]), atol=1e-13)


def test_a_matrix_with_no_factors_gives_nan():
    assert np.isnan(lapack.inverse_factor(-MATRICES[0])[-1, -1])
    assert np.isnan(lapack.eigh(MATRICES[0] * np.nan)[0]).all()
