import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj
from regjax.solvers import FISTA, LBFGS, SGD, Adam, GradientDescent, Newton


def bowl(w):
    return (w - 3) ** 2 + 1


@pytest.mark.parametrize(
    ("step", "expected", "converged", "diverged"),
    [
        (0.25, [1.5, 2.25, 2.625], False, False),
        (0.5, [3, 3, 3], True, False),
        (0.75, [4.5, 2.25, 3.375], False, False),
        (1.2, [7.2, -2.88, 11.232], False, True),
    ],
)
def test_descent_on_the_bowl_records_every_iterate_from_the_start(step, expected, converged, diverged):
    run = rj.minimize(bowl, 0, GradientDescent(step), steps=3)
    np.testing.assert_allclose(run.iterates, [0, *expected])
    np.testing.assert_allclose(run.values, bowl(np.array([0, *expected])))
    assert (run.x, run.steps, run.converged, run.diverged) == (run.iterates[-1], 3, converged, diverged)


@pytest.mark.parametrize("options", [{}, {"iterates": False}, {"every": 7}, {"every": None}])
def test_an_overflowing_run_is_frozen_at_its_last_finite_iterate(options):
    run = rj.minimize(bowl, 0.0, GradientDescent(5e9), 100, **options)
    assert run.diverged and not run.converged and run.steps == 15 and np.isfinite(run.values).all()
    np.testing.assert_allclose(run.x, 3 - 3 * (1 - 1e10) ** 15)
    assert run.values[-1] == run.value and run.at[-1] == run.passes[-1] == 15


def test_a_thinned_mini_batch_run_reports_overflow_without_nan():
    run = rj.minimize(lambda w, y: (w - y) ** 2, 0.0, SGD(1e9), 100, every=10, rows=[1.0, 2.0])
    assert run.diverged and np.isfinite(run.iterates).all() and not np.isnan(run.values).any()


def test_a_run_that_is_above_its_start_but_falling_has_not_diverged():
    run = rj.minimize(bowl, 0.0, GradientDescent(lambda k: jnp.where(k == 0, 5.0, 0.01)), 3)
    assert run.value > run.values[0] and not run.diverged


def test_thinning_keeps_the_multiples_and_the_last():
    run = rj.minimize(bowl, 0.0, GradientDescent(0.25), 10, every=4, iterates=False, record=lambda w: {"error": 3 - w})
    assert run.at.tolist() == [0, 4, 8, 10] and run.iterates is None
    np.testing.assert_allclose(run.recorded["error"], 3 * 0.5 ** np.array([0, 4, 8, 10]))


def test_memory_does_not_grow_with_the_steps_when_recording_is_off():
    def needed(steps):
        run = jax.jit(lambda w: rj.minimize(lambda w: jnp.sum(w**2), w, Adam(), steps, every=None))
        analysis = run.lower(jnp.ones(100)).compile().memory_analysis()
        return analysis.temp_size_in_bytes + analysis.output_size_in_bytes

    assert needed(10**7) == needed(100)


def test_each_lane_stops_on_its_own_gradient_and_repeats_its_last_iterate():
    runs = jax.vmap(lambda step: rj.minimize(bowl, 0.0, GradientDescent(step), 40, tol=1e-3))(jnp.array([0.25, 0.5, 2]))
    assert runs.steps.tolist() == [13, 1, 40]  # the gradient is 6/2¹³ after 13 steps
    assert runs.converged.tolist() == [True, True, False] and runs.diverged.tolist() == [False, False, True]
    np.testing.assert_allclose(runs.iterates[0], 3 - 3 * 0.5 ** np.minimum(np.arange(41), 13))


def test_neither_tiny_units_nor_a_steep_start_pass_for_convergence():
    assert not rj.minimize(lambda w: 1e-20 * bowl(w), 0.0, GradientDescent(0.25), 3).converged
    assert not rj.minimize(lambda w: jnp.exp(w) - w, 60.0, Newton(), 40).converged


def test_a_start_at_the_minimum_to_rounding_has_converged():
    run = rj.minimize(lambda w: (w**2 - 2) ** 2, np.sqrt(2), GradientDescent(0.01), 3)
    assert run.converged and not run.diverged


def test_separated_classes_never_converge():
    problem = rj.problem([[1.0], [-1.0]], [1, 0], 0.0, loss=rj.losses.Logistic())
    run = rj.minimize(problem, problem.join([25.0]), FISTA(), 3)
    assert problem.optimal(run.x) and not run.converged


@pytest.mark.parametrize("every", [1, None])
def test_a_run_can_be_differentiated_in_its_step(every):
    slope = jax.grad(lambda step: rj.minimize(bowl, 0.0, GradientDescent(step), 3, every=every).x)(0.1)
    np.testing.assert_allclose(slope, 18 * (1 - 2 * 0.1) ** 2)


@pytest.mark.parametrize(
    "solver", [LBFGS(), Adam(np.float64(0.03)), FISTA(restart=True)], ids=["LBFGS", "Adam", "FISTA"]
)
def test_an_equinox_model_is_trained_in_its_own_dtype(solver):
    x = jnp.linspace(-1, 1, 20)[:, None]
    model = eqx.nn.MLP(1, "scalar", 8, 1, jnp.tanh, dtype=jnp.float32, key=jax.random.key(0))
    run = rj.minimize(lambda net, x: (net(x) - x[0] ** 2) ** 2, model, solver, 300, every=100, rows=x)
    np.testing.assert_allclose(jax.vmap(run.x)(x), x[:, 0] ** 2, atol=0.1)
    assert run.x.layers[0].weight.dtype == jnp.float32 and run.iterates.layers[0].weight.shape == (4, 8, 1)


def test_newton_goes_downhill_where_the_curvature_is_negative():
    run = rj.minimize(lambda w: (w**2 - 1) ** 2, 0.1, Newton(), 50, tol=1e-10)
    np.testing.assert_allclose(run.x, 1)


def test_new_numbers_do_not_recompile():
    traces = 0

    def cost(w, centre):
        nonlocal traces
        traces += 1
        return (w - centre) ** 2

    rj.minimize(cost, 0.0, GradientDescent(0.25), 1, args=(1.0,))
    compiled = traces
    assert rj.minimize(cost, 2, GradientDescent(0.5), 1, args=(7.0,)).x == 7 and traces == compiled


def test_a_variable_that_the_cost_reads_is_never_stale():
    shift, centre = 0.0, np.ones(1)

    def error(w):
        return w - centre[0] - shift

    def cost(w):
        return error(w) ** 2

    ends = [rj.minimize(cost, 0.0, GradientDescent(0.5), 1).x]
    shift = 2.0
    ends.append(rj.minimize(cost, 0.0, GradientDescent(0.5), 1).x)
    centre += 4
    assert [*ends, rj.minimize(cost, 0.0, GradientDescent(0.5), 1).x] == [1, 3, 7]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": 3}, "f must be a function"),
        ({"f": lambda w: w * jnp.ones(2)}, r"f must return one real number, but returns float64\[2\]"),
        ({"f": lambda w: jnp.log(w - 1)}, "f must be finite at x0"),
        ({"x0": np.nan}, "x0 must be finite"),
        ({"x0": None}, "x0 must hold at least one parameter"),
        ({"solver": GradientDescent}, "solver must be an instance"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"every": 0}, "every must be a whole number"),
        ({"tol": -1}, "tol must be finite and not negative"),
        ({"record": False}, "record must be a function"),
        ({"rows": (np.ones(2), np.ones(3))}, "rows must be arrays of one length"),
        ({"f": rj.problem([[1.0], [2.0]], [1.0, 2.0], 0.1)}, r"x0 must have shape \(2,\)"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        rj.minimize(**{"f": bowl, "x0": 0.0, "solver": GradientDescent(0.1), "steps": 3, **change})


@pytest.mark.parametrize("step", [0.25, 1.9, 30.0])
def test_a_run_ends_at_the_same_iterate_however_little_is_recorded(step):
    solver = rj.solvers.GradientDescent(step)
    whole, ends = (rj.minimize(lambda w: (w - 3) ** 2, 0.0, solver, 450, every=every) for every in (1, None))
    assert (ends.x, ends.steps, ends.diverged) == (whole.x, whole.steps, step > 1)
    assert (ends.steps < 450) == (step > 1)


def test_a_step_that_changes_a_shape_is_named():
    class Widening(rj.Solver):
        def init(self, problem, x):
            return 0.0

        def step(self, problem, x, state):
            return x[:, None] - x, state

    with pytest.raises(ValueError, match=r"Widening\.step must keep the shapes"):
        rj.minimize(lambda w: (w**2).sum(), np.ones(2), Widening(), 3)
