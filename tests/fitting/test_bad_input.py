import numpy as np
import pytest

import regjax as rj
from tests.oracles import LOSSES, sample

X, y = sample()


def spoilt(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


@pytest.mark.parametrize("function", [rj.fit, rj.path, rj.cross_validate, rj.problem])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoilt(X, (3, 2), np.nan)}, "X must be finite, but has NaN at row 3, column 2"),
        ({"X": spoilt(X, (30, 0), -np.inf)}, "X .* -infinity at row 30, column 0"),
        ({"X": np.ma.masked_greater(X, 2)}, "X .* NaN"),
        ({"X": X * 1e200}, "X has values so large"),
        ({"X": X * 1j}, "X must hold real numbers"),
        ({"X": X[:, 0]}, "X must have rows and columns"),
        ({"X": X[:0], "y": y[:0]}, "X has no rows"),
        ({"X": X[:, :0]}, "X has no columns"),
        ({"y": spoilt(y, 5, np.inf)}, "y .* infinity at index 5"),
        ({"y": y[:-1]}, "y has length 59, but X has 60 rows"),
        ({"y": X[:, :2], "loss": rj.losses.Huber()}, "y must be one value per row"),
        ({"y": ["a"] * 60}, "y must hold real numbers"),
        ({"y": np.arange(60) % 3, "loss": LOSSES["logistic"]}, "y must be two classes.* 2 at index 2"),
        ({"y": np.ones(60), "loss": LOSSES["logistic"]}, "y has only one class"),
        ({"y": spoilt(np.ones(60), 7, -1), "loss": LOSSES["poisson"]}, "y must not be negative.* index 7"),
        ({"y": np.zeros(60), "loss": LOSSES["poisson"]}, "y is zero in every row"),
        ({"weights": spoilt(np.ones(60), 4, -1)}, "weights must not be negative.* index 4"),
        ({"weights": np.zeros(60)}, "weights are all zero"),
        ({"weights": np.ones(6)}, "weights has length 6"),
        ({"offset": spoilt(y, 1, np.nan)}, "offset .* NaN at index 1"),
        ({"lam": -1}, "lams? must be finite and not negative"),
        ({"lam": np.nan}, "lams? .* NaN"),
        ({"bounds": (1, 0)}, "lower bounds must not exceed the upper"),
        ({"bounds": (np.zeros(3), 1)}, "bounds .* 4 columns"),
        ({"penalty": rj.penalties.Lasso(factors=[1, 1])}, "factors .*4 columns"),
        ({"loss": "logistic"}, "loss must be an instance"),
        ({"penalty": rj.penalties.Ridge}, "penalty must be an instance"),
        ({"tol": -1}, "tol must"),
        ({"max_steps": -1}, "max_steps must"),
    ],
)
def test_bad_input_names_the_argument_and_the_cause(function, change, message):
    call = {"X": X, "y": y, "lam": 0.1} | change
    lam = call.pop("lam")
    with pytest.raises(ValueError, match=message):
        function(call.pop("X"), call.pop("y"), lam if function in (rj.fit, rj.problem) else [lam], **call)


def test_a_penalty_refuses_bad_settings():
    with pytest.raises(ValueError, match="l1_ratio must lie between 0 and 1, but is 2"):
        rj.penalties.ElasticNet(2)
    with pytest.raises(ValueError, match="factors must not be negative"):
        rj.penalties.Lasso(factors=[1, -1])


def test_a_mistyped_keyword_is_not_ignored():
    with pytest.raises(TypeError, match="standardise"):
        rj.fit(X, y, 0.1, standardise=False)


def test_a_grid_passed_to_fit_points_to_path():
    with pytest.raises(ValueError, match=r"rj\.path"):
        rj.fit(X, y, [0.1, 0.2])
