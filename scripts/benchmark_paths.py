"""Races lasso paths of 100 strengths, or their cross-validation, against scikit-learn, glmnet and adelie.

Each library runs in a process of its own, from NumPy arrays to NumPy arrays. regjax runs at its defaults. A peer gets
the loosest tolerance at which its objective is within 1e-6 of the null model's of the minimum, at every strength.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, xlogy
from sklearn import datasets

import regjax as rj

HERE = Path(__file__).parent
LOSSES = {"gaussian": rj.losses.Squared(), "binomial": rj.losses.Logistic(), "poisson": rj.losses.Poisson()}
LOOSEST = {"regjax": 0, "sklearn": 1e-2, "glmnet": 1e-7, "adelie": 1e-7}


def simulated(n: int, p: int, family: str, rho: float, true: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Neighbouring columns have correlation rho, and `true` of them carry the signal."""
    random = np.random.default_rng(1)
    X = lfilter([1], [1, -rho], random.normal(size=(n, p)), axis=1)
    eta = X[:, random.permutation(p)[:true]] @ random.normal(size=true)
    eta /= eta.std()
    draws = {
        "gaussian": eta + 0.5 * random.normal(size=n),
        "binomial": random.binomial(1, expit(2 * eta)),
        "poisson": random.poisson(np.exp(0.7 * eta)),
    }
    return X, draws[family], family


def odd_digits() -> tuple[np.ndarray, np.ndarray, str]:
    X, digit = datasets.load_digits(return_X_y=True)
    return X, digit % 2, "binomial"


JOBS = {
    "diabetes": lambda: (*datasets.load_diabetes(return_X_y=True), "gaussian"),
    "tall": lambda: simulated(50_000, 200, "gaussian", 0.7, 40),
    "square": lambda: simulated(800, 800, "gaussian", 0.9, 200),
    "wide": lambda: simulated(200, 30_000, "gaussian", 0.3, 15),
    "digits": odd_digits,
    "logistic-tall": lambda: simulated(20_000, 80, "binomial", 0.7, 20),
    "logistic-wide": lambda: simulated(150, 5_000, "binomial", 0.3, 10),
    "poisson": lambda: simulated(5_000, 150, "poisson", 0.7, 20),
}


def objective(X: np.ndarray, y: np.ndarray, family: str, lams: np.ndarray, fits: np.ndarray) -> np.ndarray:
    eta = fits[:, :1] + fits[:, 1:] @ X.T
    if family == "gaussian":
        rows = (y - eta) ** 2 / 2
    else:
        rows = (np.logaddexp(0, eta) if family == "binomial" else np.exp(eta) + xlogy(y, y) - y) - y * eta
    return rows.mean(axis=1) + lams * np.abs(fits[:, 1:]).sum(axis=1)


def race(name: str, commands: dict[str, list], folds: int, limit: float) -> float:
    """Prints one row of the table, and returns the fastest accurate peer's time over regjax's."""
    X, y, family = JOBS[name]()
    X = X[:, X.std(axis=0) > 0]
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y.astype(float)
    lams = float(rj.lam_max(X, y, loss=LOSSES[family])) * np.geomspace(1, 1e-3 if len(X) > X.shape[1] else 1e-2, 100)
    tight = rj.path(X, y, lams, loss=LOSSES[family], tol=1e-11)
    least = objective(X, y, family, lams, np.column_stack([tight.intercept, tight.coef])) - np.asarray(tight.gap)

    with tempfile.TemporaryDirectory() as folder:
        for file, array in {"X": X, "y": y, "lams": lams}.items():
            array.tofile(Path(folder, file))

        def answer(library: str, tol: float, folds: int) -> np.ndarray:
            subprocess.run([*commands[library], folder, family, str(tol), str(folds)], check=True, timeout=limit)
            return np.fromfile(Path(folder, "answer"))

        def timed(library: str) -> np.ndarray:
            """The first and the best time, or infinity for a library that is too slow or never accurate."""
            try:
                for tol in LOOSEST[library] * 0.1 ** np.arange(6):
                    found = answer(library, tol, 0)
                    whole = len(found) == 2 + len(lams) * (X.shape[1] + 1)
                    if whole and np.all(
                        objective(X, y, family, lams, found[2:].reshape(100, -1)) - least <= 1e-6 * least[0]
                    ):
                        return (answer(library, tol, folds) if folds else found)[:2]
            except subprocess.TimeoutExpired:
                pass
            return np.full(2, np.inf)

        (first, ours), *peers = map(timed, commands)
    ratio = min(best for _, best in peers) / ours
    cells = [
        f"{1e3 * best:,.{int(best < 0.1)}f}" if np.isfinite(best) else "over the limit"
        for _, best in [(0, ours), *peers]
    ]
    print(f"| {name} {len(X):,}×{X.shape[1]:,} | {first:.1f} | {' | '.join(cells)} | {ratio:.1f} |", flush=True)
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--folds", type=int, default=0, help="cross-validate with this many folds")
    parser.add_argument("--glmnet", metavar="RSCRIPT", help="an Rscript that has glmnet")
    parser.add_argument("--adelie", metavar="PYTHON", help="a Python that has adelie, which needs NumPy 1")
    parser.add_argument("--limit", type=float, default=60, help="seconds for one library's runs")
    options = parser.parse_args()
    commands = {library: [sys.executable, HERE / "benchmark_peer.py", library] for library in ("regjax", "sklearn")}
    if options.glmnet:
        commands["glmnet"] = [options.glmnet, HERE / "benchmark_peer.R"]
    if options.adelie:
        commands["adelie"] = [options.adelie, HERE / "benchmark_peer.py", "adelie"]
    print(f"| job | regjax's first call, s | {' | '.join(f'{library}, ms' for library in commands)} | ratio |")
    print("| --- " * (len(commands) + 3) + "|")
    ratios = np.array([race(name, commands, options.folds, options.limit) for name in options.jobs])
    print(f"\nGeometric mean, where a peer finished: {np.exp(np.log(ratios[ratios < np.inf]).mean()):.1f}")
