import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from regjax.design import Sparse, Standardised
from regjax.design.standardised import Centred

N, P = 1100, 300


def matrix(density):
    """Several blocks of entries, with a full row, an empty row and an empty column."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, P)) * (rng.random((N, P)) < density)
    X[7] = rng.normal(size=P)
    X[3] = X[:, 5] = 0
    return X, Sparse.of(sp.csr_array(X)), rng


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-11)


def test_products_equal_the_dense_ones_alone_in_blocks_and_under_vmap():
    X, design, rng = matrix(0.03)
    coef, values = rng.normal(size=(11, P, 2)), rng.normal(size=(11, N))
    close(design.times(coef[0]), X @ coef[0])
    close(design.transposed_times(values[0]), values[0] @ X)
    close(jax.jit(jax.vmap(design.times))(coef), X @ coef)
    close(jax.jit(jax.vmap(design.transposed_times))(values), values @ X)


@pytest.mark.parametrize("taken", [False, True])
def test_products_from_slabs_equal_the_dense_ones_though_some_lines_overflow_them(taken):
    X, _, rng = matrix(0.11)
    X[:, 9] = rng.normal(size=N)
    design, index = Sparse.of(sp.csr_array(X), reused=True), np.r_[9, -1, 5, 10 + rng.permutation(P - 10)[:150]]
    if taken:
        design, X = jax.jit(Sparse.take)(design, index), X[:, index] * (index >= 0)
    by_row, by_column, rest = design.stored.slabs
    counts = [np.count_nonzero(part.value) for part in (by_row, by_column, rest)]
    assert counts[0] == counts[1] > counts[2] > 0 and counts[0] + counts[2] == np.count_nonzero(X)
    coef, values = rng.normal(size=(11, X.shape[1])), rng.normal(size=(N, 2))
    close(jax.jit(jax.vmap(design.times))(coef), coef @ X.T)
    close(jax.jit(design.transposed_times)(values), X.T @ values)
    close(jax.jit(jax.grad(lambda c: design.times(c) @ values[:, 0]))(coef[0]), values[:, 0] @ X)


def test_products_have_derivatives_in_both_modes():
    X, design, rng = matrix(0.03)
    coef = rng.normal(size=(3, P))
    gradient = jax.grad(lambda c: jnp.sum(jax.vmap(design.times)(c) ** 2) / 2)
    value, change = jax.jit(lambda c: jax.jvp(gradient, (c,), (2 * c,)))(coef)
    close(value, coef @ X.T @ X)
    close(change, 2 * coef @ X.T @ X)


@pytest.mark.parametrize("density", [0.03, 0.3])
def test_a_gram_matrix_and_its_derivative_equal_the_dense_ones(density):
    X, design, rng = matrix(density)
    weights, probe = rng.normal(size=N), rng.normal(size=(P, P))
    gram, pull = jax.vjp(jax.jit(design.gram), weights)
    close(gram, X.T * weights @ X)
    close(pull(probe)[0], np.sum(X @ probe * X, axis=1))


def test_cross_products_of_listed_rows_skip_the_padding():
    X, design, rng = matrix(0.03)
    y, weights, rows = rng.normal(size=N), rng.random(N), np.r_[rng.permutation(N)[:700], N, N]
    table = np.column_stack([np.ones(N), X, y])[rows[:-2]]
    close(jax.jit(Sparse.cross_products)(design, y, weights, rows), table.T * weights[rows[:-2]] @ table)


def test_a_working_set_stays_sparse_and_is_centred_and_scaled():
    X, design, rng = matrix(0.03)
    centre, multiplier, weights = rng.normal(size=P), rng.random(P + 1), rng.random(N)
    index, coef = np.r_[rng.permutation(P)[:200] + 1, 0], rng.normal(size=201)
    expected = (np.column_stack([np.ones(N), X - centre]) * multiplier)[:, index]
    part = jax.jit(Standardised.take)(Standardised(design, centre, multiplier), index)
    assert isinstance(part, Centred) and part.base.stored.filled < len(design.stored.row)
    found = jax.jit(lambda d: (d.times(coef), d.transposed_times(weights), d.gram(weights), d.columns()))(part)
    wanted = (expected @ coef, weights @ expected, expected.T * weights @ expected, expected.T)
    jax.tree.map(close, found, wanted)


def test_rows_and_columns_may_be_listed_twice():
    X, design, _ = matrix(0.03)
    rows, columns, weights = np.array([7, 3, 9, 7]), np.array([4, 5, 4]), np.array([0.1, 0.2, 0.3, 0.4])

    def asked(design):
        part = design.rows(rows)
        return part.columns(columns), part.transposed_times(weights), part.moments(weights)[1]

    variance = weights @ (X[rows] - weights @ X[rows]) ** 2
    jax.tree.map(close, jax.jit(asked)(design), (X[rows][:, columns].T, weights @ X[rows], variance))


def test_matrices_with_about_as_many_entries_have_the_same_shapes():
    shapes = {Sparse.of(sp.random_array((N, P), density=d, format="csr")).entries for d in (0.08, 0.085, 0.09)}
    assert len(shapes) == 1
