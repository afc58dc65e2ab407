"""Runs one Python library for benchmark_race.py: `benchmark_peer.py LIBRARY`.

Each line of input asks for one call: the loss, penalty, tolerance, folds, number of strengths, time limit, folder and
threads. The folder holds the job as raw float64. The path is written back to it, and the seconds are printed.
"""

import signal
import sys
import time
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from benchmark_jobs import DELTA, GROUP, L1_RATIO, MCP_GAMMA, POWER, SCAD_GAMMA, differences, slope_weights
from scipy import sparse
from threadpoolctl import threadpool_limits

LIBRARY = sys.argv[1]
Fits = tuple[np.ndarray, np.ndarray]  # intercepts and coefficients, a row for each strength
COMPILING: list[float] = []  # XLA's seconds for each function of this job


def note_compiling(event: str, seconds: float, **_: Any) -> None:
    if event.endswith("backend_compile_duration"):
        COMPILING.append(seconds)


def by_regjax(X: Any, loss: str, penalty: str, tol: float, labels: np.ndarray | None) -> Callable[..., Fits]:
    import regjax as rj

    losses, penalties, p = rj.losses, rj.penalties, X.shape[1]
    model = {
        "loss": {
            "gaussian": lambda: losses.Squared(),
            "mgaussian": lambda: losses.Squared(),
            "binomial": lambda: losses.Logistic(),
            "poisson": lambda: losses.Poisson(),
            "gamma": lambda: losses.Gamma(),
            "tweedie": lambda: losses.Tweedie(POWER),
            "huber": lambda: losses.Huber(DELTA),
            "multinomial": lambda: losses.Multinomial(),
            "cox": lambda: losses.Cox(),
        }[loss](),
        "penalty": {
            "lasso": lambda: penalties.Lasso(),
            "rows": lambda: penalties.GroupLasso(),
            "group": lambda: penalties.GroupLasso(np.arange(p) // GROUP),
            "sparse-group": lambda: penalties.SparseGroupLasso(np.arange(p) // GROUP, L1_RATIO),
            "mcp": lambda: penalties.MCP(MCP_GAMMA),
            "scad": lambda: penalties.SCAD(SCAD_GAMMA),
            "slope": lambda: penalties.SLOPE(slope_weights(p)),
            "tikhonov": lambda: penalties.Tikhonov(differences(p).toarray()),
        }[penalty](),
        "standardize": False,
        **({"tol": tol} if tol else {}),
    }

    def solve(X: Any, y: np.ndarray, lams: np.ndarray) -> Fits:
        path = rj.path(X, y, lams, **model) if labels is None else rj.cross_validate(X, y, lams, labels, **model).path
        return np.asarray(path.intercept), np.asarray(path.coef)

    return solve


def by_sklearn(X: Any, y: np.ndarray, lams: np.ndarray, loss: str, penalty: str, tol: float) -> Fits:
    from sklearn import linear_model

    if loss in ("gaussian", "mgaussian"):
        means, centre = np.asarray(X.mean(axis=0)).ravel(), y.mean(axis=0)
        columns = (
            {"X": X, "X_offset": means, "X_scale": np.ones_like(means)} if sparse.issparse(X) else {"X": X - means}
        )
        coef = linear_model.lasso_path(**columns, y=y - centre, alphas=lams, tol=tol, max_iter=10**6)[1].T
        return centre - np.tensordot(coef, means, (1, 0)), coef
    settings = {"l1_ratio": 1, "solver": "auto", "tol": tol, "warm_start": True}
    if loss in ("binomial", "multinomial"):
        model, lams = linear_model.LogisticRegression(**settings), len(y) * lams
    else:
        power = {"poisson": 1, "tweedie": POWER, "gamma": 2}[loss]
        model = linear_model.TweedieRegressor(power=power, **settings)
    fits = [np.r_[model.set_params(alpha=lam).fit(X, y).intercept_, model.coef_.T.ravel()] for lam in lams]
    shaped = np.reshape(fits, (len(lams), 1 + X.shape[1], -1))
    return shaped[:, 0], shaped[:, 1:]


def by_skglm(X: Any, y: np.ndarray, lams: np.ndarray, loss: str, penalty: str, tol: float) -> Fits:
    from skglm import datafits, penalties, solvers

    p, means, centre = X.shape[1], np.zeros(X.shape[1]), 0.0
    if loss == "gaussian" and not sparse.issparse(X):
        means, centre = X.mean(axis=0), y.mean()
        X, y, intercept = X - means, y - centre, False
    else:
        intercept = loss != "cox"
    groups, ones = (np.arange(0, p + 1, GROUP, dtype=np.int32), np.arange(p, dtype=np.int32)), np.ones(p)
    weights = np.full(p // GROUP, np.sqrt(GROUP))
    term = {
        "lasso": lambda: penalties.L1(1.0),
        "group": lambda: penalties.WeightedGroupL2(1.0, weights, *groups),
        "sparse-group": lambda: penalties.WeightedL1GroupL2(1.0, (1 - L1_RATIO) * weights, L1_RATIO * ones, *groups),
        "mcp": lambda: penalties.MCPenalty(1.0, MCP_GAMMA),
        "scad": lambda: penalties.SCAD(1.0, SCAD_GAMMA),
        "slope": lambda: penalties.SLOPE(slope_weights(p), 1.0),
    }[penalty]()
    datafit = {
        "gaussian": lambda: datafits.QuadraticGroup(*groups) if "group" in penalty else datafits.Quadratic(),
        "binomial": datafits.Logistic,
        "gamma": datafits.Gamma,
        "huber": lambda: datafits.Huber(DELTA),
        "cox": lambda: datafits.Cox(use_efron=True),
    }[loss]()
    settings = {"tol": tol, "max_iter": 1000, "fit_intercept": intercept}
    if penalty == "slope":
        solver = solvers.FISTA(max_iter=10**5, tol=tol, opt_strategy="fixpoint")
    elif "group" in penalty:
        solver = solvers.GroupBCD(ws_strategy="subdiff" if penalty == "group" else "fixpoint", **settings)
    else:
        solver = (solvers.AndersonCD if loss in ("gaussian", "huber") else solvers.ProxNewton)(**settings)

    y, fits = 2 * y - 1 if loss == "binomial" else y, [np.zeros(p + intercept)]
    for term.alpha in lams:
        w = fits[-1].copy()
        fits.append(solver.solve(X, y, datafit, term, w, X @ w[:p] + w[p:].sum())[0])
    found = np.array(fits[1:])
    return found[:, p:].sum(axis=1) + centre - found[:, :p] @ means, found[:, :p]


def by_glum(X: Any, y: np.ndarray, lams: np.ndarray, loss: str, penalty: str, tol: float) -> Fits:
    import glum

    family = glum.TweedieDistribution(POWER) if loss == "tweedie" else loss
    D = differences(X.shape[1])
    P2 = (D.T @ D).tocsc()
    if penalty == "tikhonov" and X.shape[1] >= 2000:  # there glum's check fails on a sparse matrix, or a singular one
        P2 = P2.toarray() + 1e-12 * np.eye(X.shape[1])
    term = {"l1_ratio": 0, "P2": P2} if penalty == "tikhonov" else {"l1_ratio": 1}
    model = glum.GeneralizedLinearRegressor(family=family, alpha_search=True, alphas=lams, gradient_tol=tol, **term)
    return model.fit(X, y).intercept_path_, model.coef_path_


def by_adelie(X: Any, y: np.ndarray, lams: np.ndarray, loss: str, penalty: str, tol: float) -> Fits:
    import adelie

    settings = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    groups = np.arange(0, X.shape[1], GROUP) if penalty == "group" else None
    threads = 2 if X.shape[1] > len(y) else 1
    state = adelie.grpnet(X, getattr(adelie.glm, loss)(y), groups=groups, lmda_path=lams, n_threads=threads, **settings)
    return state.intercepts, state.betas.toarray()


@lru_cache(maxsize=1)
def read(folder: Path) -> tuple[Any, np.ndarray, np.ndarray]:
    def numbers(name: str) -> np.ndarray:
        return np.fromfile(folder / name)

    n, p = numbers("shape").astype(int)
    if (folder / "X").exists():
        X = numbers("X").reshape(n, p)
        X = X if LIBRARY == "regjax" else np.asfortranarray(X)  # their preferred layout, free of charge
    else:
        X = sparse.csc_matrix((numbers("data"), numbers("indices").astype(int), numbers("indptr").astype(int)), (n, p))
    if LIBRARY == "regjax":
        import jax

        jax.clear_caches()  # so that each job's first call compiles everything
        COMPILING.clear()
    return X, numbers("y").reshape(n, -1).squeeze(), numbers("lams")


def prepared(loss: str, penalty: str, tol: float, folds: int, count: int, folder: Path) -> Callable[[], Fits]:
    X, y, lams = read(folder)
    lams, labels = lams[:count], np.arange(len(y)) % max(folds, 1)
    if LIBRARY == "regjax":
        solve = by_regjax(X, loss, penalty, tol, labels if folds else None)
        return lambda: solve(X, y, lams)
    peer = {"sklearn": by_sklearn, "skglm": by_skglm, "glum": by_glum, "adelie": by_adelie}[LIBRARY]

    def job() -> Fits:
        for k in range(folds):
            X[labels == k] @ peer(np.asfortranarray(X[labels != k]), y[labels != k], lams, loss, penalty, tol)[1].T
        return peer(X, y, lams, loss, penalty, tol)

    return job


class OutOfTime(BaseException):
    """Not an Exception, which a library might catch."""


def give_up(*_: Any) -> None:
    raise OutOfTime


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, give_up)
    if LIBRARY == "regjax":
        import jax

        jax.monitoring.register_event_duration_secs_listener(note_compiling)
    else:
        warnings.simplefilter("ignore")
        warnings.showwarning = lambda *_, **__: None
    for line in sys.stdin:
        loss, penalty, tol, folds, count, limit, folder, threads = line.rstrip("\n").split("\t")
        job = prepared(loss, penalty, float(tol), int(folds), int(count), Path(folder))
        try:
            with threadpool_limits(int(threads) if int(threads) and LIBRARY != "regjax" else None):
                signal.setitimer(signal.ITIMER_REAL, float(limit))
                start = time.perf_counter()
                intercepts, coefs = job()
                seconds = time.perf_counter() - start
                signal.setitimer(signal.ITIMER_REAL, 0)
            np.concatenate([intercepts[:, None], coefs], axis=1).tofile(Path(folder, "answer"))
            np.sum(COMPILING).tofile(Path(folder, "compiling"))
        except (OutOfTime, SystemError):  # Numba turns the one into the other
            if signal.getitimer(signal.ITIMER_REAL)[0]:
                raise
            seconds = np.inf
        print(seconds, flush=True)
