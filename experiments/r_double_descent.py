"""Research: ridge's double descent, as one sweep over seeds, rows and strengths.

With p columns, the least-norm fit's error peaks at n = p rows, where X is nearly singular, so more data can hurt. The
right ridge penalty removes the peak (Hastie, Montanari, Rosset and Tibshirani, 2022; Nakkiran et al., 2021).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from report import Report, panels

import regjax as rj

report = Report(__doc__)
p, noise, seeds = 50, 0.5, 200
truth = np.full(p, p**-0.5)  # of length 1
rows = np.array([10, 20, 30, 40, 45, 50, 55, 60, 75, 100, 150])
strengths = [0.0, 0.3, 2.0, p * noise**2]  # in ‖y − Xβ‖² + λ‖β‖². The last is the best


def risk(seed: Array, n: Array, lam: Array) -> Array:
    """‖β̂ − β‖², which on isotropic columns is the test error less the noise's."""
    table = jax.random.normal(jax.random.key(seed), (rows[-1], p + 1))
    X, y = table[:, :p], table[:, :p] @ truth + noise * table[:, p]
    used = jnp.arange(rows[-1]) < n  # weights of 0 and 1 keep the shapes fixed, so the whole grid is one compiled call
    fit = rj.fit(X, y, lam / n, weights=used, penalty=rj.penalties.Ridge(), intercept=False, standardize=False)
    return jnp.sum((fit.coef - truth) ** 2)


def least_norm_risk(n: np.ndarray) -> np.ndarray:
    """Exact, from the mean of an inverse Wishart matrix. It is infinite within one row of n = p."""
    spare = np.abs(n - p) - 1
    return np.maximum(1 - n / p, 0) + noise**2 * np.minimum(n, p) / np.where(spare > 0, spare, np.nan)


def ridge_risk(n: np.ndarray, lam: float) -> np.ndarray:
    """The limit for large n and p, from the Marchenko–Pastur law."""
    kappa = (p + lam - n + np.sqrt((p + lam - n) ** 2 + 4 * n * lam)) / (
        2 * n
    )  # the penalty that the fit in effect has
    overlap = p / n / (1 + kappa) ** 2
    return ((kappa / (1 + kappa)) ** 2 + noise**2 * overlap) / (1 - overlap)


table = rj.sweep(risk, seed=np.arange(seeds), n=rows, lam=strengths)
figure, ax = panels(1, height=5)
smooth = np.linspace(5, 150, 600)
for lam in strengths:
    risks = table.sel(lam=lam).results
    mean, formula = risks.mean(axis=0), least_norm_risk if lam == 0 else lambda n, lam=lam: ridge_risk(n, lam)
    report.claim(f"λ = {lam:g}, the mean over {seeds} seeds")
    report.equal("the risk at n = 20, 40 and 100", formula(rows[[1, 3, 9]]), mean[np.array([1, 3, 9])], rtol=0.1)
    if lam == 0:
        report.equal("the rows at which it peaks", p, rows[np.argmax(mean)])
    if lam == strengths[-1]:
        report.below("more rows never hurt: the largest change", 0, np.diff(mean).max())
    [line] = ax.plot(smooth, formula(smooth), lw=1.3)
    ax.plot(rows, mean, "o", color=line.get_color(), label=f"λ = {lam:g}" + ", the best" * (lam == strengths[-1]))
ax.axvline(p, color="0.6", lw=0.8, ls=":")
ax.set(title="Double descent at p = 50: measured (dots) on theory (lines)", xlabel="rows n", ylabel="excess test error")
ax.set(yscale="log", ylim=(0.08, 15))
ax.legend(fontsize=12)

report.finish(double_descent=figure)
