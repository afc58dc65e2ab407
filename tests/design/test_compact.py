"""A matrix kept in a narrow dtype, against NumPy and against its own float64 copy."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import regjax as rj
from regjax.design import compact
from regjax.design.compact import Compact
from regjax.fitting import levels, shifting


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(shifting, "SPARE_ENTRIES", 0)
    monkeypatch.setattr(levels, "SPARE_ENTRIES", 0)
    monkeypatch.setattr(compact, "CHUNK_ENTRIES", 2**18)


def data(shape, dtype=np.float32):
    random = np.random.default_rng(0)
    X = (100 + 5 * random.normal(size=shape)).astype(dtype)
    return X, 1.0 * (X[:, 0] + 3 * random.logistic(size=len(X)) > X[:, 1])


@pytest.mark.parametrize(("shape", "dtype"), [((53, 7), np.float32), ((7, 53), np.int8), ((7, 53), bool)])
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_the_products_do_not_depend_on_the_chunks(shape, dtype, outputs, monkeypatch):
    monkeypatch.setattr(compact, "CHUNK_ENTRIES", 80)
    random = np.random.default_rng(1)
    values, origin = random.integers(0, 3, shape).astype(dtype), random.normal(size=shape[1])
    design, X, weights = (
        Compact(jnp.asarray(values), jnp.asarray(origin)),
        values - origin,
        random.dirichlet([1] * shape[0]),
    )
    slopes, coef = (jnp.asarray(random.normal(size=(length, *outputs))) for length in shape)
    assert_allclose(design.times(coef), X @ coef, atol=1e-13)
    assert_allclose(design.transposed_times(slopes), X.T @ slopes, atol=1e-13)
    assert_allclose(design.gram(jnp.asarray(weights)), X.T * weights @ X, atol=1e-13)
    assert_allclose(design.moments(jnp.asarray(weights)), [weights @ X, weights @ (X - weights @ X) ** 2], atol=1e-13)
    assert_allclose(design.part(jnp.array([3, 1]), jnp.array([5, 0])).columns(), X[np.ix_([3, 1], [5, 0])].T)


@pytest.mark.parametrize("shape", [(40_000, 30), (60, 20_000)])
def test_cross_validation_gives_what_the_widened_copy_does(shape, all_large):
    X, y = data(shape)
    model = {"lams": [0.2, 0.1, 0.05], "folds": 3, "loss": rj.losses.Logistic(), "tol": 1e-10}
    narrow, wide = rj.cross_validate(X, y, **model), rj.cross_validate(X.astype(float), y, **model)
    assert_allclose(narrow.scores, wide.scores, rtol=1e-8)
    assert_allclose(narrow.path.coef, wide.path.coef, atol=1e-9)
    assert_allclose(narrow.path.predict(X), wide.path.predict(X.astype(float)), atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, jnp.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_x_is_kept_as_it_is_in_a_copy_of_its_own(form, dtype, all_large):
    X, y = data((40_000, 30), dtype)
    kept, expected = rj.problem(form(X), y, 0.1).risk.design.base.values, X.copy()
    X[:] = 0
    assert kept.dtype == dtype
    np.testing.assert_array_equal(kept, expected)


def test_a_bad_entry_is_named(all_large):
    X, y = data((40_000, 30))
    X[39_999, 7] = np.nan
    with pytest.raises(ValueError, match="row 39999, column 7"):
        rj.fit(X, y, 0.1, loss=rj.losses.Logistic())
    with pytest.raises(ValueError, match="row 1, column 'a'"):
        rj.fit(pl.DataFrame({"a": [1, None, 3]}, {"a": pl.Int8}), [1, 2, 3], 0.1)


def test_no_product_widens_the_whole_matrix():
    def work(values, origin, weights):
        design = Compact(values, origin)
        return design.gram(weights), design.moments(weights), design.times(design.transposed_times(weights))

    n, p = 10**6, 200
    shapes = map(jax.ShapeDtypeStruct, [(n, p), (p,), (n,)], [np.int8, float, float])
    assert jax.jit(work).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < n * p / 4
