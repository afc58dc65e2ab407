"""Any loss goes with any penalty: the fits are optimal, and depend only on what they should.

Compiling a pair is nearly all of its cost, so every test of a pair keeps the same shapes. By default a quarter of the
pairs run, in which every loss and every penalty comes twice or more. `pytest -m exhaustive` runs the rest.
"""

import itertools
import warnings

import jax
import numpy as np
import pytest

import regjax as rj
from tests.catalogue import LAMS, LOSSES, PENALTIES, Case, N, P
from tests.marks import exhaustive

UNCERTIFIED = ("MCP", "SCAD", "Tikhonov", "your own, with a prox", "your own, smooth")
PAIRS = [
    pytest.param(pair, id=" with ".join(pair), marks=[pytest.mark.exhaustive] if (i + j) % 4 else [])
    for (i, j), pair in zip(np.ndindex(len(LOSSES), len(PENALTIES)), itertools.product(LOSSES, PENALTIES), strict=True)
]
COUNT = itertools.count(1)


@pytest.mark.parametrize(
    ("module", "base", "known"), [(rj.losses, rj.Loss, LOSSES), (rj.penalties, rj.Penalty, PENALTIES)]
)
def test_every_public_class_is_in_the_catalogue(module, base, known):
    members = {name: getattr(module, name) for name in module.__all__}
    classes = {name for name, kind in members.items() if isinstance(kind, type) and base in kind.__mro__[1:]}
    assert len(classes) > 5 and classes <= known.keys()


@pytest.fixture(scope="module", params=PAIRS)
def case(request):
    if next(COUNT) % 12 == 0:
        jax.clear_caches()  # a process may hold only so many memory maps
    case = Case(*request.param)
    case.path = fitted(case)
    return case


def fitted(case, X=None, y=None, **changes):
    return jax.device_get(rj.path(case.X if X is None else X, case.y if y is None else y, LAMS, **case.model | changes))


def determined(case, coef):
    """Where a folded penalty is flat, nothing fixes the shift of a column's coefficients over the classes."""
    shifts = case.names in (("Multinomial", "MCP"), ("Multinomial", "SCAD"))
    return coef - coef.mean(axis=-1, keepdims=True) if shifts else coef


def fits(path):
    return [jax.tree.map(lambda leaf, i=i: leaf[i], path.estimates) for i in range(len(LAMS))]


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7)


def test_the_optimality_conditions_hold(case):
    assert case.path.converged.all() and case.path.coef[3].any()
    np.testing.assert_array_equal(case.path.lams, LAMS)
    for fit in fits(case.path):
        assert case.violation(fit) < 1e-8
        assert fit.objective == pytest.approx(case.objective(fit), rel=1e-10)


# Running out of steps hands over to a second solver, which has to be compiled.
@pytest.mark.parametrize("changes", [{"tol": 0.3}, {"tol": 0.01}, exhaustive({"max_steps": 1})], ids=str)
def test_the_gap_bounds_the_true_excess_and_no_rough_fit_is_called_converged(case, changes):
    loss, penalty = case.names
    if loss in ("Cox", "Custom") or penalty in UNCERTIFIED:
        assert np.isnan(case.path.gap).all()
    else:
        assert np.all(case.path.gap < 1e-8)
    with warnings.catch_warnings(action="ignore", category=rj.ConvergenceWarning):
        rough = fitted(case, **changes)
    for fit, least in zip(fits(rough), case.path.objective, strict=True):
        assert not case.objective(fit) - least > fit.gap + 1e-12
        assert "tol" in changes or not fit.converged or case.violation(fit) < 1e-8


def test_shifting_and_rescaling_columns_only_rescales_coefficients(case):
    units = np.array([1e-12, 0.01, 1e9, 1, 1, 1])
    moved = fitted(case, case.X * units + [0, 3, 0, 1e4, 0, -100])
    assert_same(determined(case, moved.coef).swapaxes(1, -1) * units, determined(case, case.path.coef).swapaxes(1, -1))
    assert_same(moved.objective, case.path.objective)


def test_the_order_of_rows_and_columns_does_not_matter(case):
    rows, columns = map(np.random.default_rng(0).permutation, (N, P))
    changes = {"weights": case.weights[rows], "offset": case.offset[rows], "penalty": case.penalty.make(columns)}
    moved = fitted(case, case.X[rows][:, columns], case.y[rows], **changes)
    assert_same(determined(case, moved.coef), determined(case, case.path.coef)[:, columns])


def test_a_weight_repeats_a_row_and_a_weight_of_zero_deletes_it_however_wild(case):
    # Efron's rule takes repeated events for ties, so under Cox only censored rows are repeated.
    allowed = np.flatnonzero(case.y[:50, 1] == 0) if case.names[0] == "Cox" else np.arange(50)
    rows = np.append(np.arange(50), np.random.default_rng(0).choice(allowed, N - 50))
    counts, wild = np.bincount(rows, minlength=N), case.X.copy()
    wild[50:] *= 1e9
    repeated = fitted(case, case.X[rows], case.y[rows], weights=np.ones(N), offset=case.offset[rows])
    for weighted in (fitted(case, wild, weights=counts), fitted(case, weights=1e10 * counts)):
        assert_same(determined(case, weighted.coef), determined(case, repeated.coef))
        assert_same(weighted.objective, repeated.objective)


def test_dtypes_and_layouts_change_nothing_and_the_callers_arrays_stay_as_they_were(case):
    X = np.round(8 * case.X)
    expected = fitted(case, X).coef
    for other in (X.astype(np.int8), X.astype(np.float32), np.asfortranarray(X), X.tolist()):
        y, weights = case.y.copy(), case.weights.astype(np.uint8)
        assert_same(fitted(case, other, y, weights=weights).coef, expected)
        assert np.array_equal(other, X) and np.array_equal(y, case.y) and np.array_equal(weights, case.weights)


def test_a_constant_column_gets_zero(case):
    X = case.X.copy()
    X[:, 3] = 0.1
    path = fitted(case, X, weights=case.weights / 7)
    assert path.converged.all() and not path.coef[:, 3].any()
