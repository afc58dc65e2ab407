import jax
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import isotonic_regression

import regjax as rj
from regjax.penalties import MCP, SCAD, SLOPE, GroupLasso, SparseGroupLasso, Tikhonov

a, b, c = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, 1, -1, -1] * 2, [1, -1] * 4], float)
H, y = np.column_stack([a, b, c]), 5 + 3 * a - 2 * b + 4 * c


@pytest.mark.parametrize("penalty", [MCP(1.5), SCAD(2.5)])
@pytest.mark.parametrize("step", [0.4, 1.5, 4.0])
def test_a_folded_proximal_map_is_the_global_minimiser_even_where_it_is_not_convex(penalty, step):
    grid, points = np.linspace(-6, 6, 24_001), np.random.default_rng(0).uniform(-5, 5, 200)
    price = jax.vmap(lambda w: penalty.value(w[None], 0.8))
    found = np.asarray(penalty.prox(points, 0.8, step))
    best = ((grid - points[:, None]) ** 2 / 2 + step * np.asarray(price(grid))).min(axis=1)
    assert ((found - points) ** 2 / 2 + step * price(found) <= best + 1e-12).all()


def test_folded_values_follow_their_formulas():
    assert [float(MCP(3).value(np.array([w]), 2.0)) for w in (1.0, -9.0)] == pytest.approx([2 - 1 / 6, 6])
    assert [float(SCAD(3).value(np.array([w]), 2.0)) for w in (1.0, 4.0, -9.0)] == pytest.approx([2, 7, 8])


@pytest.mark.parametrize("seed", range(5))
def test_the_sorted_proximal_map_is_an_isotonic_regression(seed):
    random = np.random.default_rng(seed)
    point, weights = np.round(3 * random.normal(size=60), seed), np.sort(random.exponential(2, 60))[::-1]
    order = np.argsort(-np.abs(point))
    sizes = isotonic_regression(np.abs(point)[order] - 0.7 * weights, increasing=False).x.clip(0)
    found = jax.jit(SLOPE.prox)(SLOPE(weights), point, 0.7, 1.0)
    np.testing.assert_allclose(found[order], np.sign(point[order]) * sizes, atol=1e-13)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["group", "sparse group", "sorted"])
def test_the_dual_norm_is_the_least_strength_that_keeps_zero(kind, seed):
    random = np.random.default_rng(seed)
    groups, pull = random.integers(0, 4, 12), random.normal(size=(12, 2))
    penalty = {"group": GroupLasso(groups), "sparse group": SparseGroupLasso(groups, 0.8), "sorted": SLOPE()}[kind]
    least, prox = jax.jit(type(penalty).dual_norm)(penalty, pull, 0.0), jax.jit(type(penalty).prox)
    assert (
        not prox(penalty, pull, least * (1 + 1e-10), 1.0).any() and prox(penalty, pull, least * (1 - 1e-10), 1.0).any()
    )


def test_groups_need_not_be_contiguous_and_take_any_labels():
    # The columns are orthonormal, so the group (3, 4) shrinks by lam·√2 of its length 5.
    fit = rj.fit(H, y, 1.0, penalty=GroupLasso(["u", "v", "u"]), tol=1e-10)
    np.testing.assert_allclose(fit.coef, [3 * (1 - 2**0.5 / 5), -1, 4 * (1 - 2**0.5 / 5)])
    assert rj.lam_max(H, y, penalty=GroupLasso(["u", "v", "u"])) == pytest.approx(5 / 2**0.5)


@pytest.mark.parametrize("factors", [[0, np.inf], [0, np.inf, 0]])
def test_factors_go_by_group_or_by_column(factors):
    np.testing.assert_allclose(rj.fit(H, y, 1.0, penalty=GroupLasso([0, 1, 0], factors=factors)).coef, [3, 0, 4])


def test_a_categorical_column_is_one_group_and_others_are_grouped_by_name():
    frame = pd.DataFrame({"a": a, "kind": np.where(b > 0, "x", "y"), "c": c})
    for groups, labels in [(None, [0, 1, 1, 2]), ({"a": "u", "c": "u"}, [0, 1, 1, 0]), ([7, 8, 7], [0, 1, 1, 0])]:
        matrix, model = np.column_stack([a, b > 0, b < 0, c]), {"standardize": False, "tol": 1e-10}
        expected = rj.fit(matrix, y, 0.5, penalty=GroupLasso(labels), **model).coef
        np.testing.assert_allclose(rj.fit(frame, y, 0.5, penalty=GroupLasso(groups), **model).coef, expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"penalty": GroupLasso([0, 1])}, "groups has length 2"),
        (lambda: {"penalty": GroupLasso([0, np.nan, 1])}, "none missing"),
        (lambda: {"penalty": GroupLasso([0, 0, 1], factors=[1, 2, 1])}, "the same throughout a group"),
        (lambda: {"penalty": GroupLasso(), "bounds": (0, None)}, "bounds need .* GroupLasso"),
        (lambda: {"penalty": SLOPE([1, 2, 3])}, "not rise"),
        (lambda: {"penalty": SLOPE([2, 1])}, "2 weights, but there are 3"),
        (lambda: {"penalty": MCP(1)}, "above 1"),
        (lambda: {"penalty": SCAD(2)}, "above 2"),
        (lambda: {"penalty": Tikhonov(np.eye(2))}, "2 columns, but X has 3"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        rj.fit(H, y, 1.0, **make())
