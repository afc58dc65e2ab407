import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import regjax as rj
from regjax.design import Sparse, base

rng = np.random.default_rng(0)
X = 4.0 * (rng.normal(size=(60, 4)) > 0.5)
y = X @ [1, -0.5, 0, 0.2] + rng.normal(size=60)
w = 1.0 + np.arange(60) % 4
LOGISTIC = rj.losses.Logistic()


def same(found, expected, tolerance=1e-9):
    assert np.all(found.converged)
    assert_allclose(found.coef, expected.coef, rtol=tolerance, atol=tolerance)
    assert_allclose(found.objective, expected.objective, rtol=tolerance)


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format_gives_the_dense_fit_and_predictions(layout, kind):
    sparse = getattr(sp, f"{layout}_{kind}")(X)
    found, expected = rj.fit(sparse, y, 0.1, weights=w), rj.fit(X, y, 0.1, weights=w)
    same(found, expected)
    assert_allclose(found.predict(sparse), expected.intercept + X @ expected.coef)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32, np.longdouble])
def test_every_real_dtype_is_read(dtype):
    dense = (30 * X).astype(dtype)
    same(rj.fit(sp.csc_array(dense), y, 0.1, weights=w), rj.fit(dense, y, 0.1, weights=w))


@pytest.mark.parametrize("dtype", [int, float])
def test_duplicates_zeros_and_unsorted_indices_are_read_and_left_as_they_were(dtype):
    draw = np.random.default_rng(1)
    messy = sp.csr_array((draw.integers(-1, 3, 180).astype(dtype), draw.integers(0, 4, 180), 3 * np.arange(61)))
    before = [part.copy() for part in (messy.data, messy.indices, messy.indptr)]
    same(rj.fit(messy, y, 0.01, weights=w), rj.fit(messy.toarray(), y, 0.01, weights=w))
    assert all(map(np.array_equal, before, (messy.data, messy.indices, messy.indptr)))


def test_a_frame_of_sparse_columns_stays_sparse_and_keeps_its_names():
    frame = pd.DataFrame(X, columns=list("abcd")).astype(pd.SparseDtype(float, 0))
    fit = rj.fit(frame, y, 0.1, weights=w)
    same(fit, rj.fit(X, y, 0.1, weights=w))
    assert fit.names == tuple("abcd") and rj.problem(frame, y, 0.1).risk.design.sparse
    assert_allclose(fit.predict(frame[list("dcba")]), fit.predict(X))


def test_a_problem_keeps_its_own_copy_of_the_entries():
    sparse = sp.csr_array(X)
    problem = rj.problem(sparse, y, 0.1)
    before = problem.value(jnp.ones(5))
    sparse.data[:] = 0
    assert problem.value(jnp.ones(5)) == before


def test_bad_entries_are_named_by_row_and_column():
    bad = X.copy()
    bad[0], bad[5, 2], bad[9, 1] = 0, np.nan, np.inf
    with pytest.raises(ValueError, match=r"has NaN at row 5, column 2 \(and 1 more\)"):
        rj.fit(sp.csc_array(bad), y, 0.1)
    with pytest.raises(ValueError, match="has infinity at row 3, column 1"):
        rj.fit(X, y, 0.1, weights=w).predict(sp.csr_array(bad[6:]))
    for wrong, message in [(1j * X, "real numbers"), (1e200 * X, "overflow"), (X[:0], "no rows"), (y, "and columns")]:
        with pytest.raises(ValueError, match=message):
            rj.fit(sp.coo_array(wrong), y, 0.1)


def test_a_matrix_with_no_entries_gives_the_null_model():
    fit = rj.fit(sp.csr_array((60, 4)), y, 0.1, weights=w)
    assert fit.converged and not fit.coef.any()
    assert_allclose(fit.intercept, np.average(y, weights=w))


@pytest.mark.parametrize("loss", [rj.losses.Squared(), LOGISTIC])
@pytest.mark.parametrize("weights", [w / 7, w * (np.arange(60) < 25)], ids=["all rows", "few rows"])
def test_constant_columns_and_large_means_change_nothing(loss, weights):
    plain = X * [1, 1, 1, 0]
    moved = (plain + np.array([0, 1.7e9, 0, 0.1])) * (weights > 0)[:, None]
    model = dict(loss=loss, weights=weights, tol=1e-9)
    same(rj.fit(sp.csr_array(moved), y > 0, 0.01, **model), rj.fit(plain, y > 0, 0.01, **model), 1e-7)


def test_cross_validation_gives_the_dense_curve():
    found, expected = (rj.cross_validate(data, y, folds=3, weights=w) for data in (sp.csr_array(X), X))
    assert_allclose(found.lams, expected.lams, rtol=1e-12)
    assert_allclose(found.scores, expected.scores, rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(found.path)).score(sp.coo_array(X), y), expected.path.score(X, y))


def test_derivatives_in_the_weights_and_the_target_are_the_dense_ones():
    def gradient(data):
        return jax.jit(jax.grad(lambda w, y: rj.fit(data, y, 0.1, weights=w).coef.sum(), (0, 1)))(w, y)

    assert_allclose(gradient(sp.csr_array(X)), gradient(X), atol=1e-10)


def test_ridge_needs_no_dense_columns(monkeypatch):
    """A matrix this small would be factorised as an array, so the limit is lowered. The shape is new to every cache."""
    monkeypatch.setattr(base, "SMALL_CELLS", 0)
    monkeypatch.setattr(Sparse, "columns", None)
    found = rj.path(sp.csr_array(X[:59]), y[:59], [0.5, 0], penalty=rj.penalties.Ridge(), standardize=False)
    centred = X[:59] - X[:59].mean(axis=0)
    solutions = [np.linalg.solve(centred.T @ centred + 59 * lam * np.eye(4), centred.T @ y[:59]) for lam in (0.5, 0)]
    assert_allclose(found.coef, solutions, rtol=1e-10)


def test_a_wide_path_meets_the_optimality_conditions_on_sparse_working_sets():
    draw = np.random.default_rng(2)
    wide = sp.random_array((600, 6000), density=0.01, random_state=draw, format="csr")
    target = wide @ draw.normal(size=6000) > 0
    lams = float(rj.lam_max(wide, target, loss=LOGISTIC, standardize=False)) * np.geomspace(1, 0.05, 10)
    path = rj.path(wide, target, lams, loss=LOGISTIC, standardize=False)
    coef = np.asarray(path.coef)
    residual = target - 1 / (1 + np.exp(-coef @ wide.T - np.asarray(path.intercept)[:, None]))
    pull = residual @ wide / 600 / lams[:, None]
    assert path.converged.all() and path.nonzero[0] == 0 and path.nonzero[-1] > 100
    assert np.abs(pull).max() < 1 + 2e-4 and np.abs(pull - np.sign(coef))[coef != 0].max() < 2e-4
