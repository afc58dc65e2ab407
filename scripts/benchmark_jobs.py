"""Seeded problems for the path benchmarks, and their objectives in NumPy, so that no library marks its own work."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import expit, logsumexp, ndtri, softmax, xlogy

POWER, DELTA, OUTPUTS = 1.5, 1.0, 5
GROUP, L1_RATIO, MCP_GAMMA, SCAD_GAMMA = 5, 0.5, 3.0, 3.7


def slope_weights(p: int) -> np.ndarray:
    """Benjamini and Hochberg's sequence, for a false discovery rate of 0.1."""
    return ndtri(1 - 0.05 * np.arange(1, p + 1) / p)


def differences(p: int) -> Any:
    return sparse.csr_matrix(sparse.eye(p - 1, p, k=1) - sparse.eye(p - 1, p))


@dataclass
class Job:
    """A path's fits have a row for each strength: the intercept, then the coefficients, then any axis of outputs."""

    X: Any
    y: np.ndarray
    loss: str
    penalty: str = "lasso"

    @property
    def convex(self) -> bool:
        return self.penalty not in ("mcp", "scad")

    def grid(self, ratio: float) -> np.ndarray:
        """100 strengths, down to `ratio` of one at which about nothing is selected."""
        if self.penalty == "tikhonov":
            return np.geomspace(1e3, ratio, 100)
        pull = np.abs(self.X.T @ self._null_residual()) / len(self.y)
        if self.penalty == "slope":
            pull = np.cumsum(np.sort(pull)[::-1]) / np.cumsum(slope_weights(len(pull)))
        elif self.penalty == "rows":
            pull = np.linalg.norm(pull, axis=1)
        elif "group" in self.penalty:
            pull = np.linalg.norm(pull.reshape(-1, GROUP), axis=1) / np.sqrt(GROUP)
        return pull.max() * np.geomspace(1, ratio, 100)

    def objective(self, lams: np.ndarray, fits: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            pairs = zip(lams, fits, strict=True)
            return np.array([self._risk(self.X @ x[1:] + x[0]) + self._charge(x[1:], lam) for lam, x in pairs])

    def _null_residual(self) -> np.ndarray:
        y = self.y
        if self.loss == "huber":
            centre = brentq(lambda b: np.clip(y - b, -DELTA, DELTA).sum(), y.min(), y.max())
            return np.clip(y - centre, -DELTA, DELTA)
        if self.loss == "cox":
            _, when, count = np.unique(y[:, 0], return_inverse=True, return_counts=True)
            return y[:, 1] - np.cumsum(np.bincount(when, y[:, 1]) / np.cumsum(count[::-1])[::-1])[when]
        if self.loss == "multinomial":
            y = np.eye(OUTPUTS)[y.astype(int)]
        return (y - y.mean(axis=0)) * y.mean() ** {"gamma": -1, "tweedie": 1 - POWER}.get(self.loss, 0)

    def _risk(self, eta: np.ndarray) -> float:
        y, a, b = self.y, 1 - POWER, 2 - POWER
        rows = {
            "gaussian": lambda: (y - eta) ** 2 / 2,
            "mgaussian": lambda: (y - eta) ** 2 / 2,
            "binomial": lambda: np.logaddexp(0, eta) - y * eta,
            "poisson": lambda: np.exp(eta) - y * eta + xlogy(y, y) - y,
            "gamma": lambda: y * np.exp(-eta) + eta - np.log(y) - 1,
            "tweedie": lambda: y**b / (a * b) - y * np.exp(a * eta) / a + np.exp(b * eta) / b,
            "huber": lambda: ((y - eta) ** 2 - np.maximum(np.abs(y - eta) - DELTA, 0) ** 2) / 2,
            "multinomial": lambda: logsumexp(eta, axis=1) - eta[np.arange(len(y)), y.astype(int)],
            "cox": lambda: _efron(y[:, 0], y[:, 1], eta),
        }
        return rows[self.loss]().sum() / len(y)

    def _charge(self, coef: np.ndarray, lam: float) -> float:
        size = np.abs(coef)

        def by_group() -> float:
            return lam * np.sqrt(GROUP) * np.linalg.norm(coef.reshape(-1, GROUP), axis=1).sum()

        def bent(start: float, end: float) -> float:
            """The slope is lam up to start * lam, and falls evenly to nothing at end * lam."""
            capped = np.minimum(size, end * lam)
            return (lam * capped - np.maximum(capped - start * lam, 0) ** 2 / (2 * (end - start))).sum()

        return {
            "lasso": lambda: lam * size.sum(),
            "rows": lambda: lam * np.linalg.norm(coef, axis=1).sum(),
            "group": by_group,
            "sparse-group": lambda: L1_RATIO * lam * size.sum() + (1 - L1_RATIO) * by_group(),
            "mcp": lambda: bent(0, MCP_GAMMA),
            "scad": lambda: bent(1, SCAD_GAMMA),
            "slope": lambda: lam * slope_weights(len(size)) @ np.sort(size)[::-1],
            "tikhonov": lambda: lam * np.sum(np.diff(coef) ** 2) / 2,
        }[self.penalty]()


def _efron(time: np.ndarray, event: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Each event's share of the partial likelihood, less its share of the saturated model's."""
    _, when = np.unique(time, return_inverse=True)
    hazard = np.exp(eta)
    at_risk = np.cumsum(np.bincount(when, hazard)[::-1])[::-1]
    deaths, dying = np.bincount(when, event), np.bincount(when, event * hazard)
    died = np.flatnonzero(event)[np.argsort(when[event > 0], kind="stable")]
    k = when[died]
    rank = np.arange(len(k)) - np.searchsorted(k, k)
    return np.log((at_risk[k] - rank / deaths[k] * dying[k]) / (deaths[k] - rank)) - eta[died]


def standardised(X: Any, y: np.ndarray, loss: str, penalty: str = "lasso") -> Job:
    """Columns of deviation 1, centred too unless they are sparse. Constant ones are dropped."""
    if sparse.issparse(X):
        deviation = np.sqrt(X.power(2).mean(axis=0).A1 - X.mean(axis=0).A1 ** 2)
        X = sparse.csc_matrix(X[:, deviation > 0] @ sparse.diags(1 / deviation[deviation > 0]))
    else:
        X = X[:, X.std(axis=0) > 0]
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    return Job(X, y.astype(float), loss, penalty)


def simulated(n: int, p: int, loss: str, rho: float, true: int, penalty: str = "lasso", density: float = 1) -> Job:
    """`true` columns carry the signal. If X is dense, neighbouring columns have correlation rho."""
    random = np.random.default_rng(1)
    if density < 1:
        X = sparse.random(n, p, density, "csc", random_state=random)
    else:
        X = lfilter([1], [1, -rho], random.normal(size=(n, p)), axis=1)
    run = GROUP if "group" in penalty else 1
    chosen = (run * random.permutation(p // run)[: true // run, None] + np.arange(run)).ravel()
    eta = X[:, chosen] @ random.normal(size=(true, OUTPUTS) if loss in ("mgaussian", "multinomial") else true)
    eta /= eta.std()

    def survival() -> np.ndarray:
        death, censoring = random.exponential(np.exp(-eta)), random.exponential(3, n)
        return np.column_stack([np.ceil(365 * np.minimum(death, censoring)), death <= censoring])

    draws = {
        "gaussian": lambda: eta + 0.5 * random.normal(size=n),
        "mgaussian": lambda: eta + 0.5 * random.normal(size=eta.shape),
        "binomial": lambda: random.binomial(1, expit(2 * eta)),
        "poisson": lambda: random.poisson(np.exp(0.7 * eta)),
        "gamma": lambda: random.gamma(3, np.exp(0.7 * eta) / 3),
        "tweedie": lambda: random.gamma(random.poisson(2 * np.exp(0.35 * eta)), np.exp(0.35 * eta) / 2),
        "huber": lambda: eta + 0.5 * random.standard_t(2.5, n),
        "multinomial": lambda: random.multinomial(1, softmax(2 * eta, axis=1)).argmax(axis=1),
        "cox": survival,
    }
    return standardised(X, draws[loss](), loss, penalty)
