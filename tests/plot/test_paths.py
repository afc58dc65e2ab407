import io
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import regjax as rj

rng = np.random.default_rng(0)
NAMES = ["cost in $ and $_^{", "a name that is far too long to be shown whole, no. 2", *(f"v{j}" for j in range(12))]
X = pd.DataFrame(rng.normal(size=(60, 14)), columns=NAMES)
y = X.to_numpy() @ np.r_[5, -3, np.full(12, 0.01)] + 0.3 * rng.normal(size=60)


@pytest.fixture(scope="module")
def cv():
    return rj.cross_validate(X, y, [0.1, 3.0, 0.0, 1.0, 0.01, 0.03], folds=3)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def labels(ax):
    ax.figure.savefig(io.BytesIO(), dpi=ax.figure.dpi)
    return [text for text in ax.texts if text.get_text()]


def test_curves_follow_the_sorted_grid_with_zero_at_its_end(cv, ax):
    assert rj.plot.path(cv.path, ax) is ax and ax.get_xscale() == "log"
    places, first = ax.lines[0].get_data()
    np.testing.assert_array_equal(places[:-1], [3, 1, 0.1, 0.03, 0.01])
    np.testing.assert_array_equal(first, cv.path.coef[np.argsort(-cv.lams), 0])
    assert 0 < places[-1] < 0.01
    assert {tick.get_position()[0]: tick.get_text() for tick in ax.get_xticklabels()}[places[-1]] == "0"


def test_names_are_verbatim_apart_and_inside_the_axes(cv, ax):
    texts = labels(rj.plot.path(cv, ax))
    assert len(texts) == 10 and NAMES[0] in [text.get_text() for text in texts]
    assert any(text.get_text().endswith("whole, no. 2") for text in texts)
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_the_top_axis_counts_the_variables_kept(cv, ax):
    [top] = rj.plot.path(cv, ax).child_axes
    counts = {tick.get_position()[0]: tick.get_text() for tick in top.get_xticklabels()}
    assert top.get_xlabel() == "variables kept" and counts[3.0] == str(np.count_nonzero(cv.path.coef[1]))


@pytest.mark.parametrize("draw", [rj.plot.path, rj.plot.cross_validation])
def test_both_chosen_strengths_are_marked(cv, ax, draw):
    marked = [line.get_xdata()[0] for line in draw(cv, ax).lines if "lambda" in line.get_label()]
    assert marked == [cv.lam_1se, cv.lam_min]


def test_error_bars_span_one_standard_error(cv, ax):
    bars = np.array(rj.plot.cross_validation(cv, ax).containers[0][2][0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, np.column_stack([cv.mean - cv.se, cv.mean + cv.se])[np.argsort(-cv.lams)])


@pytest.mark.parametrize("index", [1, 2])
def test_one_strength_is_drawn_as_points(cv, index):
    ax = rj.plot.path(cv.path[index : index + 1])
    assert labels(ax) and ax.lines[-1].get_marker() == "o" and ax.get_xlim()[0] > ax.get_xlim()[1]
    plt.close(ax.figure)


def test_scale_puts_the_coefficients_in_common_units(cv, ax):
    rj.plot.path(cv.path, ax, scale=np.full(14, 2.0))
    assert ax.lines[0].get_ydata()[-1] == 2 * cv.path.coef[2, 0]


def test_twenty_thousand_ridge_curves_are_one_artist(ax):
    wide = rng.normal(size=(8, 20_000))
    rj.plot.path(rj.path(wide, wide[:, 7], [1e4, 1e3, 1e2], penalty=rj.penalties.Ridge()), ax)
    assert len(ax.lines) == 10 and len(ax.collections[-1].get_segments()) == 19_990
    assert ax.child_axes[0].get_xlabel() == "effective parameters"


def test_the_wrong_kind_of_result_is_refused(cv, ax):
    with pytest.raises(ValueError, match="cv must be the result"):
        rj.plot.cross_validation(cv.path, ax)
    with pytest.raises(ValueError, match="path must be one result"):
        rj.plot.path(cv.best(), ax)
