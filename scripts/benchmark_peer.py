"""Times one Python library for benchmark_paths.py: `benchmark_peer.py LIBRARY FOLDER FAMILY TOL FOLDS`.

The folder holds X, y and lams as raw float64. The first and best times, then the path, are written back to it.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

library, folder, family = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
tol, folds = float(sys.argv[4]), int(sys.argv[5])
y, lams = np.fromfile(folder / "y"), np.fromfile(folder / "lams")
X = np.fromfile(folder / "X").reshape(len(y), -1)
labels = np.arange(len(y)) % max(folds, 1)

if library == "regjax":
    import regjax as rj

    loss = {"gaussian": rj.losses.Squared, "binomial": rj.losses.Logistic, "poisson": rj.losses.Poisson}[family]()
else:
    X = np.asfortranarray(X)  # their preferred layout, free of charge
    warnings.simplefilter("ignore")
    if library == "adelie":
        import adelie
    else:
        from sklearn import linear_model


def peer_path(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A row for each strength: the intercept, then the coefficients."""
    if library == "adelie":
        settings = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
        threads = 2 if X.shape[1] > len(y) else 1
        state = adelie.grpnet(X, getattr(adelie.glm, family)(y), lmda_path=lams, n_threads=threads, **settings)
        return np.column_stack([state.intercepts, state.betas.toarray()])
    if family == "gaussian":
        means = X.mean(axis=0)
        coef = linear_model.lasso_path(X - means, y - y.mean(), alphas=lams, tol=tol, max_iter=10**6)[1].T
        return np.column_stack([y.mean() - coef @ means, coef])
    kind, rows = (
        (linear_model.LogisticRegression, len(y)) if family == "binomial" else (linear_model.PoissonRegressor, 1)
    )
    model = kind(l1_ratio=1, solver="auto", tol=tol, warm_start=True)
    return np.array([np.append(model.set_params(alpha=rows * lam).fit(X, y).intercept_, model.coef_) for lam in lams])


def job() -> tuple[np.ndarray, np.ndarray]:
    if library == "regjax":
        model = {"loss": loss, "standardize": False}
        path = rj.cross_validate(X, y, lams, labels, **model).path if folds else rj.path(X, y, lams, **model)
        return np.asarray(path.intercept), np.asarray(path.coef)
    for k in range(folds):
        X[labels == k] @ peer_path(np.asfortranarray(X[labels != k]), y[labels != k])[:, 1:].T
    fits = peer_path(X, y)
    return fits[:, 0], fits[:, 1:]


times: list[float] = []
while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 1):
    start = time.perf_counter()
    answer = job()
    times.append(time.perf_counter() - start)
np.append([times[0], min(times)], np.column_stack(answer)).tofile(folder / "answer")
