import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj
from regjax.solvers import SGD, GradientDescent, Momentum

X = np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
y = np.array([3.7, 1.1, -1.3, -3.5])


def descend(step, centre):
    return rj.minimize(lambda w: (w - centre) ** 2, 0.0, GradientDescent(step), 3)


def test_numeric_axes_are_traced_once_and_labelled_in_the_order_given():
    traces = []

    def function(step, centre):
        traces.append(1)
        return descend(step, centre)

    rj.sweep(function, step=[0.2, 0.4], centre=[0, 1, 2])
    table = rj.sweep(function, step=[0.1, 0.1 * 3], centre=range(1, 4))
    assert len(traces) == 1 and table.names == ("step", "centre") and table.looped == ()
    assert not table.converged.any()  # with no warning, since the runs were given no tolerance
    np.testing.assert_allclose(table.results.x, np.outer([1 - 0.8**3, 1 - 0.4**3], [1, 2, 3]))
    np.testing.assert_allclose(table.sel(step=0.3, centre=2).results.iterates, 2 - 2 * 0.4 ** np.arange(4))


def test_axes_that_change_shapes_or_code_are_looped_over():
    def function(scale, n, solver):
        return rj.minimize(lambda w: scale * jnp.ones(n).sum() * w, 0.0, solver, 2).x

    table = rj.sweep(function, scale=[1.0, 10.0], n=[1, 3], solver=[GradientDescent(1.0), Momentum(1.0, 0.5)])
    assert table.looped == ("n", "solver") and table.axes["solver"].tolist() == ["GradientDescent", "Momentum"]
    np.testing.assert_allclose(table.results, -np.einsum("i,j,k->ijk", [1, 10], [1, 3], [2, 2.5]))


def test_a_result_whose_shape_changes_is_kept_point_by_point():
    table = rj.sweep(lambda a, n: a * jnp.arange(n), a=[1, 2], n=[2, 3])
    assert table.results.shape == (2, 2) and table.sel(a=2, n=3).results.tolist() == [0, 2, 4]


def test_a_function_that_cannot_be_traced_is_called_point_by_point():
    table = rj.sweep(lambda a, word: len(word * a), {"word": {"short": "x", "long": "xyz"}}, a=[1, 2])
    assert table.sel(word="long").results.tolist() == [3, 6]


def test_seeds_keys_and_vectors_are_vmapped():
    def function(key, start):
        return rj.minimize(lambda w, row: w @ row, start, SGD(1.0, key=key), 3, rows=X).x

    starts = np.array([[0.0, 0.0], [5.0, 5.0]])
    expected = [[function(seed, start) for start in starts] for seed in range(3)]
    for keys in (range(3), jax.vmap(jax.random.key)(jnp.arange(3))):
        table = rj.sweep(function, key=keys, start=starts)
        assert table.looped == ()
        np.testing.assert_array_equal(table.results, expected)


def test_a_grid_that_exceeds_the_memory_runs_in_chunks_with_the_same_results():
    widths = []

    def function(a):
        def watch(lanes):
            widths.append(lanes.size)
            return lanes

        a = jax.pure_callback(watch, jax.typeof(a), a, vmap_method="expand_dims")
        return jnp.sort(a * jnp.arange(1000.0))[500]

    np.testing.assert_allclose(rj.sweep(function, a=np.arange(101.0), memory=100_000).results, 500 * np.arange(101))
    assert len(widths) > 1 and 8000 * max(widths) <= 100_000


def test_it_warns_with_the_coordinates_of_a_fit_that_did_not_converge():
    def function(step, lam):
        return rj.fit(X, y, lam, penalty=rj.penalties.Ridge(), solver=GradientDescent(step), max_steps=200)

    with pytest.warns(rj.ConvergenceWarning, match=r"converge at \(step=0.9, lam=3.0\)\.$"):
        table = rj.sweep(function, step=[0.2, 0.9], lam=[1.0, 3.0])
    assert table.converged.tolist() == table.results.converged.tolist() == [[True, True], [True, False]]
    np.testing.assert_allclose(table.sel(step=0.2, lam=3).results.coef, [0.6, 0.3], rtol=1e-4)
    assert {"step", "lam", "objective", "gap", "converged"} <= set(table.frame())


def test_it_warns_of_a_run_that_missed_its_tolerance_even_if_only_a_number_is_returned():
    def function(step):
        return rj.minimize(lambda w: w**2, 1.0, GradientDescent(step), 3, tol=1e-6).value

    with pytest.warns(rj.ConvergenceWarning, match=r"at \(step=0.1\)\.$"):
        rj.sweep(function, step=[0.1, 0.5])


def test_the_frame_has_a_row_per_point_or_per_entry():
    table = rj.sweep(lambda a, b: {"sum": a + b, "both": jnp.stack([a, b]), "a": -a}, a=[1, 2], b=[10, 20])
    expected = {"a": [1, 1, 2, 2], "b": [10, 20, 10, 20], "a_result": [-1, -1, -2, -2], "sum": [11, 21, 12, 22]}
    assert table.frame().to_dict("list") == expected
    long = table.sel(b=20).frame("both", "sum").to_dict("list")
    assert long == {"a": [1, 1, 2, 2], "index": [0, 1, 0, 1], "both": [1, 20, 2, 20], "sum": [21, 21, 22, 22]}


def test_an_error_in_the_function_comes_through():
    with pytest.raises(TypeError, match="incompatible shapes"):
        rj.sweep(lambda a: a * jnp.ones(2) + jnp.ones(3), a=[1.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rj.sweep(descend), "at least one axis"),
        (lambda: rj.sweep(descend, step=0.1), "'step' must be a list"),
        (lambda: rj.sweep(descend, step=[]), "'step' is empty"),
        (lambda: rj.sweep(descend, step=[0.1], loop="n"), "loop names 'n'"),
        (lambda: rj.sweep(lambda a: a, a=[1]).sel(a=2), "no label 2"),
        (lambda: rj.sweep(lambda a: a, a=[1]).sel(b=1), "no axis 'b'"),
        (lambda: rj.sweep(lambda a: a, a=[1]).frame("loss"), "no result 'loss'"),
        (lambda: rj.sweep(lambda a: a, a=["x", "y"]), "only its numbers may differ"),
        (lambda: rj.sweep(lambda a: {a: 1}, a=["x", "y"]), "same structure"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
