"""Cross products made on the host, or by XLA in the caller's own array, against the plain formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax as rj
from regjax.design import summed, tiles
from regjax.design.memory import aligned
from regjax.design.tiles import Tiles

N, P = 701, 210


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(summed, "MANY_TERMS", 0)
    monkeypatch.setattr(summed, "CHUNK", 200)
    monkeypatch.setattr(tiles, "TILE_ENTRIES", 2**14)


def data(dtype=float, offset=0):
    random = np.random.default_rng(offset)
    X = aligned((N * P + offset,), dtype)[offset:].reshape(N, P)
    X[:] = 100 + 10 * random.normal(size=X.shape)
    return X, X[:, :3].sum(axis=1) + random.normal(size=N), random.integers(0, 3, N) + 0.0


def plainly(X, y, weights):
    rows = np.column_stack([np.ones(len(y)), X - np.full(P, 99.0), y])
    return (rows.T * weights) @ rows


@pytest.mark.parametrize(("dtype", "offset"), [(float, 0), (float, 1), (float, 7), (np.float32, 1), (np.int16, 3)])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda X: X[::-1]])
def test_the_sums_do_not_depend_on_how_x_lies_in_memory(dtype, offset, layout):
    X, y, weights = data(dtype, offset)
    X, weights[[0, -1]] = layout(X), [2, 3]
    for given in (weights, None):
        found = summed.summed(Tiles(X, np.full(P, 99.0)), y, given)
        assert_allclose(found, plainly(X, y, 1 if given is None else given), rtol=1e-12, atol=1e-7)


def test_lists_of_rows_may_be_padded_or_miss_whole_bands():
    X, y, weights = data()
    lists = np.array([np.r_[np.arange(5), np.full(295, N)], np.random.default_rng(0).permutation(N)[:300]])
    for found, rows in zip(Tiles(X, np.full(P, 99.0)).cross_products(y, weights, lists), lists, strict=True):
        rows = rows[rows < N]
        assert_allclose(found, plainly(X[rows], y[rows], weights[rows]), rtol=1e-12, atol=1e-7)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray])
@pytest.mark.parametrize(("row", "value"), [(0, np.nan), (5, np.inf), (N - 1, -np.inf)])
def test_a_bad_entry_is_named_even_in_a_row_of_no_weight(layout, row, value):
    X, y, weights = data(offset=2)
    X[row, 1], weights[row] = value, 0
    with pytest.raises(ValueError, match=f"X must be finite, but has .* at row {row}, column 1"):
        rj.fit(layout(X), y, 0.1, weights=weights)


def test_a_result_does_not_read_x_again():
    X, y, _ = data(offset=2)
    centred, lam = X - X.mean(axis=0), 0.5
    fit = rj.fit(X, y, lam, penalty=rj.penalties.ElasticNet(1e-12), standardize=False)
    X[:] = np.nan
    gram = centred.T @ centred / N
    inverse = np.linalg.inv(gram + lam * np.eye(P))
    assert_allclose(fit.coef, inverse @ centred.T @ y / N, atol=1e-9)
    assert_allclose(fit.df, np.trace(inverse @ gram), rtol=1e-9)
