import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import regjax as rj


def valley(p):
    return (p["a"] ** 2 + 4 * p["b"] ** 2) / 2 + 1


@pytest.fixture(scope="module")
def run():
    return rj.minimize(valley, {"a": 2.0, "b": 0.0}, rj.solvers.GradientDescent(0.25), steps=10, every=2)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_thinned_run_lies_on_its_predicted_rate(run, ax):
    assert rj.plot.convergence(run, ax, minimum=1, rate=0.75**2, bound=lambda k: 8 / k) is ax
    measured, predicted, bound = ax.lines
    np.testing.assert_allclose(measured.get_xydata(), [(k, 2 * 0.75 ** (2 * k)) for k in range(0, 11, 2)])
    np.testing.assert_allclose(predicted.get_xydata(), measured.get_xydata())
    np.testing.assert_allclose(bound.get_xydata(), [(k, 8 / k) for k in range(2, 11, 2)])
    assert ax.get_yscale() == "log"


def test_errors_at_or_under_zero_are_left_off_the_log_axis(ax):
    rj.plot.convergence([1.0, 0.0, -1e-17], ax, label="$_^{ $")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [1, np.nan, np.nan])
    ax.figure.savefig(io.BytesIO())  # the label would not parse as mathematics


def test_a_trajectory_is_drawn_on_true_contours_with_its_parameters_named(run, ax):
    rj.plot.trajectory(valley, run, ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [(2 * 0.75**k, 0) for k in range(0, 11, 2)])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x['a']", "x['b']")
    rings = ax.collections[0]
    a, b = rings.get_paths()[5].vertices.T
    np.testing.assert_allclose(valley({"a": a, "b": b}), rings.levels[5], rtol=1e-3)


def test_one_parameter_is_drawn_on_the_graph(ax):
    rj.plot.trajectory(lambda w: (w - 3) ** 2, np.array([0.0, 4.5, 2.25]), ax)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [(0, 9), (4.5, 2.25), (2.25, 0.5625)])


def test_what_cannot_be_drawn_is_refused(ax):
    with pytest.raises(ValueError, match="two parameters"):
        rj.plot.trajectory(np.sum, np.zeros((4, 3)), ax)
    with pytest.raises(ValueError, match="one run"):
        rj.plot.convergence(np.ones((2, 5)), ax)
    with pytest.raises(ValueError, match="against must be"):
        rj.plot.convergence(np.ones(5), ax, against="passes")
