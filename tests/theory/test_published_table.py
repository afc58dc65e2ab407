"""Table 3.3 of The Elements of Statistical Learning, on the prostate data of Stamey et al. (1989).

The data are not ours to ship, so these tests run when REGJAX_PROSTATE names a CSV file of them.
"""

import os

import numpy as np
import pandas as pd
import pytest

import regjax as rj

pytestmark = pytest.mark.skipif("REGJAX_PROSTATE" not in os.environ, reason="REGJAX_PROSTATE names no file")


@pytest.mark.parametrize(
    ("strength", "parameters", "row"),
    [
        (0, 8, [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267, 0.521]),
        (24, 5, [2.464, 0.421, 0.239, -0.048, 0.162, 0.227, 0.000, 0.041, 0.132, 0.490]),
    ],
)
def test_least_squares_and_ridge_match_the_table_to_three_decimals(strength, parameters, row):
    table = pd.read_csv(os.environ["REGJAX_PROSTATE"])
    X, y, train = table.loc[:, "lcavol":"pgg45"], table["lpsa"], table["train"].isin([1, "T"])
    X = (X - X.mean()) / X.std(ddof=1)
    fit = rj.fit(X[train], y[train], strength / 67, penalty=rj.penalties.Ridge(), standardize=False)
    np.testing.assert_allclose([fit.intercept, *fit.coef, fit.score(X[~train], y[~train])], row, atol=5e-4)
    assert fit.df == pytest.approx(parameters, abs=5e-3)
