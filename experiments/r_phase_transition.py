"""Research: the lasso finds the true variables once there are about 2k·log(p − k) rows.

With k true variables among p Gaussian columns, the chance of recovering their signs climbs from 0 to 1 as
θ = n / (2k·log(p − k)) passes 1, whatever p is (Wainwright, 2009).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from report import Report, panels
from scipy import stats

import regjax as rj

report = Report(__doc__)
sparsity = {32: 4, 64: 6, 128: 8}  # k for each p
noise, lam, seeds = 0.05, 0.05, 150
thetas = np.linspace(0.4, 2.4, 9)


def rows(p: int, theta: Array) -> Array:
    return jnp.round(theta * 2 * sparsity[p] * np.log(p - sparsity[p]))


def recovered(p: int, theta: Array, seed: Array) -> Array:
    truth = np.arange(p) < sparsity[p]
    most = round(thetas[-1] * 2 * sparsity[p] * np.log(p - sparsity[p]))
    table = jax.random.normal(jax.random.key(seed), (most, p + 1))
    X, y = table[:, :p], table[:, :p] @ truth + noise * table[:, p]
    used = jnp.arange(most) < rows(p, theta)  # weights of 0 and 1 keep the shapes fixed, so θ is vmapped too
    fit = rj.fit(X, y, lam, weights=used, intercept=False, standardize=False)
    return jnp.all(jnp.sign(fit.coef) == truth)


def chance(p: int, theta: np.ndarray) -> np.ndarray:
    """The chance that no false variable enters the fit on the true ones, at these finite sizes.

    Given the true columns and the noise, each false column's xⱼᵀr/n is an independent Gaussian, and must stay within
    ±λ. Its variance has two parts, each a scaled χ² or the inverse of one, and the chance is averaged over them.
    """
    k, n, rng = sparsity[p], np.asarray(rows(p, theta)), np.random.default_rng(0)
    shape = (4000, len(n))
    variance = lam**2 * k / rng.chisquare(n - k + 1, shape) + noise**2 * rng.chisquare(n - k, shape) / n**2
    return np.mean((1 - 2 * stats.norm.sf(lam / np.sqrt(variance))) ** (p - k), axis=0)


table = rj.sweep(recovered, p=list(sparsity), theta=thetas, seed=np.arange(seeds), loop="p")
figure, (by_rows, rescaled) = panels(2, sharey=True)
smooth = np.linspace(0.3, 2.5, 23)
for p, k in sparsity.items():
    measured, predicted = table.sel(p=p).results.mean(axis=1), chance(p, thetas)
    report.claim(f"p = {p} and k = {k}, over {seeds} seeds")
    allowed = 3 * np.sqrt(0.25 / seeds)  # three standard errors of a share
    report.equal(
        "the chance at θ = 0.4, 0.9 and 2.4", predicted[[0, 2, 8]].round(3), measured[np.array([0, 2, 8])], atol=allowed
    )
    report.below("the largest miss along the curve", allowed, np.abs(measured - predicted).max())
    report.equal("θ where the chance is one half", 1, np.interp(0.5, measured, thetas), atol=0.2)
    for ax, place in ((by_rows, lambda theta, p=p: rows(p, theta)), (rescaled, lambda theta: theta)):
        [line] = ax.plot(place(smooth), chance(p, smooth), lw=1.3)
        ax.plot(place(thetas), measured, "o", color=line.get_color(), label=f"p = {p}, k = {k}")
by_rows.set(title="Measured (dots) on theory (lines)", xlabel="rows n", ylabel="chance of exact recovery")
by_rows.legend()
rescaled.axvline(1, color="0.6", lw=0.8, ls=":")
rescaled.set(title="Rescaled, they all rise near θ = 1", xlabel="θ = n / (2k·log(p − k))")

report.finish(phase_transition=figure)
