"""Times `rj.leave_one_out` against scikit-learn's RidgeCV, and `rj.stability_selection` against a loop over its LARS.

Both sides must give the same answer before a time counts.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import RidgeCV, lars_path

import regjax as rj

LEAVE_ONE_OUT_TARGET, STABILITY_TARGET = 2, 4
Q, RESAMPLES = 10, 100


def timed(function: Callable[[], Any], repeats: int) -> tuple[list[float], Any]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(function())
        seconds.append(time.perf_counter() - start)
    return seconds, result


def show(job: str, ours: list[float], theirs: list[float], target: float) -> None:
    ratio = min(theirs) / min(ours)
    print(
        f"{job}: regjax {1e3 * min(ours):.0f} ms (at first {ours[0]:.1f} s), scikit-learn {1e3 * min(theirs):.0f} ms, "
        f"{ratio:.1f} times faster. Target {target}: {'met' if ratio >= target else 'MISSED'}"
    )


def data(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns are correlated, and 20 of them carry a signal of three times the noise's variance."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    signal = X[:, random.choice(p, 20, replace=False)] @ random.normal(size=20)
    return X, signal / signal.std() + random.normal(size=n) / np.sqrt(3)


def race_leave_one_out(n: int, p: int) -> None:
    X, y = data(n, p)
    lams = np.geomspace(100, 1e-4, 100)
    alphas = lams * (n - 1)  # a refit's mean is over one row fewer
    model = {"penalty": rj.penalties.Ridge(), "standardize": False}
    ours, mean = timed(lambda: rj.leave_one_out(X, y, lams, **model).mean, 8)
    theirs, _ = timed(lambda: RidgeCV(alphas).fit(X, y), 5)
    np.testing.assert_allclose(mean, RidgeCV(alphas, store_cv_results=True).fit(X, y).cv_results_.mean(0), rtol=1e-8)
    show(f"leave-one-out, {len(lams)} ridge strengths on {n:,}×{p:,}", ours, theirs, LEAVE_ONE_OUT_TARGET)


def race_stability(n: int, p: int) -> None:
    X, y = data(n, p)

    by_column = X.T.copy()  # LARS is several times faster on this layout, which it gets outside the timing

    def by_lars() -> np.ndarray:
        random, counts = np.random.default_rng(0), np.zeros(p)
        for _ in range(RESAMPLES // 2):
            for rows in np.sort(random.permutation(n).reshape(-1, 2).T):
                half = by_column.take(rows, axis=1).T
                half -= half.mean(axis=0)
                half /= np.sqrt(np.einsum("ij,ij->j", half, half))
                counts[lars_path(half, y[rows] - y[rows].mean(), method="lasso", max_iter=Q, copy_X=False)[1]] += 1
        return counts / RESAMPLES

    ours, frequency = timed(lambda: rj.stability_selection(X, y, Q, RESAMPLES).frequency, 4)
    theirs, expected = timed(by_lars, 2)
    # The halves are the same. A grid and exact knots can differ on which of two near ties is the last to enter.
    np.testing.assert_allclose(frequency, expected, atol=0.1)
    show(f"stability selection, {RESAMPLES} halves of {n:,}×{p:,} with q={Q}", ours, theirs, STABILITY_TARGET)


if __name__ == "__main__":
    race_leave_one_out(10_000, 200)
    race_stability(20_000, 500)
    race_stability(500, 20_000)
