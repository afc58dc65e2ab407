"""Times one `rj.fit`, and one prediction, against scikit-learn's estimator for the same model.

The two must agree to 1% of the largest coefficient.
"""

import functools
from typing import Any

import numpy as np
from benchmark_race import print_header, print_row
from benchmark_selection import data, timed
from sklearn import linear_model

import regjax as rj

SHAPES = [(400, 20), (20_000, 400), (200_000, 40), (400, 10_000), (3_000, 2_500)]
NAMES = ["lasso", "ridge", "least squares", "logistic ridge", "Poisson ridge", "predict"]


def cell(ours: Any, theirs: Any, repeats: int) -> str:
    """regjax's milliseconds, and scikit-learn's time over that."""
    (own, found), (other, expected) = timed(ours, repeats), timed(theirs, repeats)
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())
    return f"{1e3 * min(own):,.{2 if min(own) < 0.01 else 0}f} ({min(other) / min(own):.1f})"


def row(n: int, p: int) -> list[str]:
    X, y = data(n, p)
    random, repeats = np.random.default_rng(1), 50 if n * p < 10**5 else 3
    classes, counts = 1.0 * (random.logistic(size=n) < 2 * y), random.poisson(np.exp(y / 2))
    lam, ridge = 0.1 * np.abs(y @ X).max() / n, functools.partial(dict, penalty=rj.penalties.Ridge())
    by_column = np.asfortranarray(X)  # which coordinate descent gets outside the timing
    jobs = [
        (y, lam, {}, linear_model.Lasso(lam), by_column),
        (y, 0.1, ridge(), linear_model.Ridge(0.1 * n), X),
        (y, 0, ridge(), linear_model.LinearRegression(), X),
        (classes, 0.01, ridge(loss=rj.losses.Logistic()), linear_model.LogisticRegression(alpha=0.01 * n, tol=1e-6), X),
        (
            counts,
            0.01,
            ridge(loss=rj.losses.Poisson()),
            linear_model.PoissonRegressor(alpha=0.01, tol=1e-6, max_iter=1000),
            X,
        ),
    ]

    def race(target: np.ndarray, lam: float, model: dict, peer: Any, rows: np.ndarray) -> str:
        ours = functools.partial(rj.fit, X, target, lam, standardize=False, **model)
        return cell(lambda: ours().coef, lambda: peer.fit(rows, target).coef_.ravel(), repeats)

    cells, fit, peer = [race(*job) for job in jobs], rj.fit(X, y, lam, standardize=False), jobs[0][3]
    return [*cells, cell(lambda: fit.predict(X), lambda: peer.predict(X), 3 * repeats)]


if __name__ == "__main__":
    print_header("data", *NAMES)
    for n, p in SHAPES:
        print_row(f"{n:,}×{p:,}", *row(n, p))
