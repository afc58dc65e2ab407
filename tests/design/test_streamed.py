"""A memory-mapped X that stays in its file. Tiles are made small, so that little data takes many of them."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from sklearn.linear_model import Lasso

import regjax as rj
from regjax.design import memory, tiles
from regjax.design.tiles import Tiles
from regjax.fitting import mapped
from tests.oracles import LOSSES, Reference, options, sample

LAMS = np.array([0.3, 0.1, 0.03])


@pytest.fixture
def in_file(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "LOADED_ENTRIES", 0)
    monkeypatch.setattr("regjax.fitting.shifting.SMALL_ENTRIES", 0)
    monkeypatch.setattr(tiles, "TILE_ENTRIES", 100)

    def save(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return save


@pytest.fixture
def entries_read(monkeypatch):
    sizes, read = [], Tiles.read
    monkeypatch.setattr(Tiles, "read", lambda *given, **out: sizes.append((tile := read(*given, **out)).size) or tile)
    return sizes


@pytest.fixture
def no_memory(monkeypatch):
    """Each file seems a thousand million times its size to the check on loading it."""
    monkeypatch.setattr(mapped, "require_memory", lambda needed, *rest: memory.require_memory(1e9 * needed, *rest))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(230, 7), (9, 130)])
@pytest.mark.parametrize("index", [None, np.array([8, 2, 2, 5])])
def test_products_by_tiles_are_those_of_the_whole_matrix(in_file, order, shape, index):
    random = np.random.default_rng(0)
    X, origin = np.asarray(random.integers(-9, 9, shape), np.int8, order), random.normal(size=shape[1])
    file, A = Tiles(in_file(X), origin, index), (X - origin)[slice(None) if index is None else index]
    (n, p), some = A.shape, np.array([3, -1, 0])
    coef, y, w = random.normal(size=(2, 3, p)), random.normal(size=n), random.dirichlet(np.ones(n))
    few, whole, lists = coef * (np.arange(p) == 4), np.column_stack([np.ones(n), A, y]), np.array([[3, 0], [1, n]])
    pairs = [
        (file.times(coef), coef @ A.T),
        (file.times(few), few @ A.T),
        (file.transposed_times(y), y @ A),
        (file.columns(some), A.T[some]),
        (file.moments(w), [w @ A, w @ (A - w @ A) ** 2]),
        (file.gram(y, some), A.T[some] * y @ A[:, some]),
        (file.cross_products(y, w, lists), [whole[i].T * w[i] @ whole[i] for i in ([0, 3], [1])]),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), ("i2", "C"), (">f8", "F"), ("?", "C")])
def test_a_file_of_any_type_is_fitted_in_one_pass(in_file, entries_read, dtype, order):
    X, y = sample()
    X = np.asarray(X > 0 if dtype == "?" else X, dtype, order)
    model, file = options(X, 0, ["weights", "offset"]), in_file(X)
    path = rj.path(file, y, LAMS, **model)
    assert sum(entries_read) == X.size and max(entries_read) <= tiles.TILE_ENTRIES
    for fit in path:
        assert Reference(X, y, **model).violation(fit.coef, fit.intercept, fit.lam) < 1e-10
    expected = np.asarray(path.coef) @ X.T + np.asarray(path.intercept)[:, None]
    np.testing.assert_allclose(path.predict(file, offset=0), expected, atol=1e-12)
    assert rj.lam_max(file, y) == pytest.approx(np.abs((y - y.mean()) @ X / X.astype(float).std(axis=0)).max() / 60)


@pytest.mark.parametrize(("score", "passes"), [("deviance", 2), ("mae", 3)])
def test_all_the_folds_share_one_pass(in_file, entries_read, score, passes):
    (X, y), labels = sample(), np.arange(60) % 3
    cv = rj.cross_validate(in_file(X), y, LAMS, labels, score=score, standardize=False)
    assert sum(entries_read) == passes * X.size
    for k, i in np.ndindex(3, len(LAMS)):
        errors = (Lasso(LAMS[i], tol=1e-13).fit(X[labels != k], y[labels != k]).predict(X) - y)[labels == k]
        assert cv.scores[k, i] == pytest.approx(np.mean(np.abs(errors) ** (1 if score == "mae" else 2)), rel=1e-8)


def test_a_wide_file_is_solved_on_working_sets(in_file, entries_read):
    X, y = sample("squared", 40, 300)
    for fit in rj.path(in_file(X), y, LAMS):
        assert Reference(X, y).violation(fit.coef, fit.intercept, fit.lam) < 1e-9
    assert 0 < sum(entries_read) < 15 * X.size


def test_least_squares_streams_too(in_file, entries_read):
    X, y = sample()
    expected = np.linalg.lstsq(np.column_stack([np.ones(60), X]), y)[0][1:]
    np.testing.assert_allclose(rj.fit(in_file(X), y, 0).coef, expected, rtol=1e-10)
    assert 0 < max(entries_read) <= tiles.TILE_ENTRIES


def test_another_loss_streams_only_what_cannot_be_loaded(in_file, request):
    (X, y), logistic = sample("logistic"), {"loss": LOSSES["logistic"]}
    assert not mapped.streams(in_file(X), logistic)
    request.getfixturevalue("no_memory")
    assert mapped.streams(in_file(X), logistic)
    fit = rj.fit(in_file(X), y, 0.03, tol=1e-9, **logistic)
    assert Reference(X, y, **logistic).violation(fit.coef, fit.intercept, 0.03) < 1e-9


def test_what_can_neither_stream_nor_be_loaded_is_refused(in_file, no_memory):
    X, y = sample()
    with pytest.raises(ValueError, match=r"Loading the memory-mapped X .* default solver"):
        rj.fit(in_file(X), y, 0.1, solver=rj.solvers.FISTA())
    with pytest.raises(ValueError, match="Loading the memory-mapped X"):
        rj.stability_selection(in_file(X), y)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN at row 57, column 2"), (1e200, "squares overflow")])
def test_a_bad_entry_in_the_file_is_named(in_file, value, message):
    X, y = sample()
    X[57, 2] = value
    with pytest.raises(ValueError, match=message):
        rj.fit(in_file(np.asfortranarray(X)), y, 0.1)


def test_the_file_is_never_copied_and_is_let_go(in_file, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_ENTRIES", 2**13)
    X, y = sample("squared", 10_000, 100)
    file = in_file(X.astype(np.float32))
    rj.lam_max(file, y)  # compiling allocates too
    tracemalloc.start()
    rj.lam_max(file, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.nbytes / 4
    held = weakref.ref(file)
    del file
    gc.collect()
    assert held() is None
