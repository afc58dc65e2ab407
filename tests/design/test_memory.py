from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
import scipy.sparse as sp

import regjax as rj
from regjax.design import Dense, Standardised, base
from regjax.design.memory import aligned
from regjax.fitting import levels, shifting


@pytest.fixture
def one_gigabyte(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e9))


def test_an_aligned_array_starts_on_a_cache_line():
    assert all(aligned((n, 3), np.float32).ctypes.data % 64 == 0 for n in range(1, 20))


@pytest.mark.parametrize(
    ("X", "strengths", "message"),
    [
        (np.broadcast_to(1.0, (50, 10**7)), 1, r"X of shape \(50, 10000000\) needs about 4\.0 GB"),
        (sp.csr_array((50, 10**7)), 1, r"a sparse X of shape \(50, 10000000\) with 0 entries needs about 2\.0 GB"),
        (sp.csr_array((50, 10**5)), 5000, r"100,000 columns at 5,000 strengths needs about 4\.0 GB"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_amount(X, strengths, message, one_gigabyte):
    with pytest.raises(ValueError, match=message + r" of memory, but 1\.0 GB is available"):
        rj.path(X, np.arange(50.0), np.linspace(2, 1, strengths))


def test_a_large_dense_matrix_is_never_copied_for_products_or_a_gram_matrix():
    n, p = 4 * base.SPARE_ENTRIES // 200, 200
    X, row, column = (jax.ShapeDtypeStruct(shape, float) for shape in ((n, p), (p,), (n,)))

    def work(X, row, weights):
        design = Standardised(Dense(X), row, jax.numpy.ones(p + 1)).take()
        return design.gram(weights), design.times(design.transposed_times(weights))

    assert jax.jit(work).lower(X, row, column).compile().memory_analysis().temp_size_in_bytes < n * p


@pytest.mark.parametrize("library", [pd, pl])
def test_a_large_frame_is_shifted_where_it_was_encoded_and_stays_as_it_was(library, monkeypatch):
    monkeypatch.setattr(levels, "SPARE_ENTRIES", 0)
    monkeypatch.setattr(shifting, "scratch", None)  # which would make a second copy
    X = np.random.default_rng(0).normal(size=(40, 35))
    frame = library.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    found = rj.problem(frame, X[:, 0], 0.1)
    np.testing.assert_allclose(found.risk.design.base.values + found.units.origin, X, atol=1e-14)
    np.testing.assert_array_equal(frame.to_numpy(), X)
    X[3, 34] = np.inf
    with pytest.raises(ValueError, match="infinity at row 3, column 'x34'"):
        rj.problem(library.DataFrame({f"x{j}": column for j, column in enumerate(X.T)}), X[:, 0], 0.1)
