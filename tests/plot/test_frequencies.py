import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import regjax as rj

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 6)), columns=["cost in $ and $_^{", "b", "c", "d", "e", "f"])
y = X.to_numpy() @ [4, -3, 0, 0, 0, 0] + rng.normal(size=60)


def drawn(stable, **options):
    ax = rj.plot.stability(stable, Figure(layout="constrained").subplots(), **options)
    ax.figure.savefig(io.BytesIO())
    return ax, [text.get_text() for text in ax.texts if text.get_text()]


def test_the_selected_variables_are_drawn_and_named_with_the_threshold():
    stable = rj.stability_selection(X, y, q=2, resamples=20, threshold=0.8)
    ax, names = drawn(stable)
    assert sorted(names) == ["b", "cost in $ and $_^{"]
    *curves, threshold = ax.lines
    np.testing.assert_array_equal([line.get_ydata() for line in curves], stable.frequencies.T[stable.ranking[:2]])
    np.testing.assert_array_equal(curves[0].get_xdata(), stable.lams)
    assert list(threshold.get_ydata()) == [0.8, 0.8]
    assert drawn(stable, labels=1)[1] == stable.selected_names[:1]


@pytest.mark.parametrize(("lams", "count"), [([1.0], 2), ([100.0, 200.0], 0)])
def test_one_strength_or_an_empty_selection_can_be_drawn(lams, count):
    assert len(drawn(rj.stability_selection(X, y, lams=lams, resamples=20))[1]) == count


def test_another_kind_of_result_is_refused():
    with pytest.raises(ValueError, match=r"result of rj\.stability_selection"):
        rj.plot.stability(X)
