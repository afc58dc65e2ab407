"""G1 and G2. Ridge and the lasso are the most probable coefficients under a Gaussian and a Laplace prior.

With noise N(0, σ²), the prior N(0, τ²) gives ridge at λ = σ²/τ², and a Laplace prior of scale b gives the lasso at
λ = σ²/(nb). The posteriors here are built from `jax.scipy.stats` alone, and share no code with regjax's penalties.
"""

import itertools
from collections.abc import Callable

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import stats
from report import Report, panels

import regjax as rj

report = Report(__doc__)
rng = np.random.default_rng(0)
n, p = 30, 4
X = rng.normal(size=(n, p))
y = X @ [1.5, -0.8, 0.2, 0.0] + rng.normal(size=n)
plain = {"intercept": False, "standardize": False}
grid = {"sigma": [0.5, 1.0, 2.0], "scale": [0.03, 0.1, 0.3, 1.0]}
Density = Callable[[Array], Array]


def log_posterior(prior: Callable[..., Array], sigma: float, scale: float) -> Density:
    return lambda beta: stats.norm.logpdf(y, X @ beta, sigma).sum() + prior(beta, 0, scale).sum()


def mode(density: Density) -> Array:
    """The exact maximum. On each of the 3⁴ patterns of signs the log density is quadratic: one Newton step."""

    def summit(signs: Array) -> Array:
        free = signs != 0
        hessian = jnp.where(free[:, None] & free, jax.hessian(density)(signs), jnp.eye(p))
        return signs - jnp.linalg.solve(hessian, free * jax.grad(density)(signs))

    candidates = jax.vmap(summit)(jnp.array(list(itertools.product([-1.0, 0.0, 1.0], repeat=p))))
    return candidates[jnp.argmax(jax.vmap(density)(candidates))]


def sample(density: Density) -> tuple[Array, Array]:
    """40,000 draws from BlackJAX's No-U-Turn sampler, and the standard error of their mean."""
    sampler = blackjax.nuts(density, step_size=0.05, inverse_mass_matrix=jnp.ones(p))

    def step(state: blackjax.mcmc.hmc.HMCState, key: Array) -> tuple[blackjax.mcmc.hmc.HMCState, Array]:
        return sampler.step(key, state)[0], state.position

    draws = jax.lax.scan(step, sampler.init(jnp.ones(p)), jax.random.split(jax.random.key(0), 41_000))[1][1000:]
    return draws, draws.std(axis=0) / jnp.sqrt(blackjax.diagnostics.effective_sample_size(draws[None]))


def both_ways(sigma: Array, scale: Array) -> dict[str, Array]:
    return {
        "Gaussian": mode(log_posterior(stats.norm.logpdf, sigma, scale)),
        "ridge": rj.fit(X, y, sigma**2 / scale**2 / n, penalty=rj.penalties.Ridge(), **plain).coef,
        "Laplace": mode(log_posterior(stats.laplace.logpdf, sigma, scale)),
        "lasso": rj.fit(X, y, sigma**2 / (n * scale), **plain).coef,
    }


table = rj.sweep(both_ways, **grid)
everywhere, chosen = table.results, table.sel(sigma=1.0, scale=0.1).results

report.claim("G1. A Gaussian prior, over 12 pairs (σ, τ)")
report.equal("the MAP less ridge, at most", 0, np.abs(everywhere["Gaussian"] - everywhere["ridge"]).max(), atol=1e-9)
draws, error = sample(log_posterior(stats.norm.logpdf, 1.0, 0.1))
report.below(
    "the posterior mean less ridge, in standard errors", 4, np.max(np.abs(draws.mean(0) - chosen["ridge"]) / error)
)

report.claim("G2. A Laplace prior, over 12 pairs (σ, b)")
report.equal("the MAP less the lasso, at most", 0, np.abs(everywhere["Laplace"] - everywhere["lasso"]).max(), atol=1e-9)
report.equal(
    "its exact zeros over the grid, and the lasso's",
    np.sum(everywhere["Laplace"] == 0),
    np.sum(everywhere["lasso"] == 0),
)
draws, error = sample(log_posterior(stats.laplace.logpdf, 1.0, 0.1))
report.above("the MAP's zeros at σ = 1 and b = 0.1", 0, np.sum(chosen["lasso"] == 0))
report.above("the mean's least distance from 0, in standard errors", 4, np.min(np.abs(draws.mean(axis=0)) / error))

figure, (priors, agreement, posterior) = panels(3)
line = np.linspace(-3.5, 3.5, 401)
priors.plot(line, stats.norm.pdf(line), label="Gaussian: ridge")
priors.plot(line, stats.laplace.pdf(line, scale=0.5**0.5), label="Laplace: lasso")
priors.set(title="Two priors of equal variance", xlabel="β", ylabel="density", ylim=(0, 0.9))
priors.legend(loc="upper left")
agreement.axline((0, 0), slope=1, color="0.7", lw=1)
agreement.plot(everywhere["ridge"].ravel(), everywhere["Gaussian"].ravel(), "o", mfc="none", label="Gaussian and ridge")
agreement.plot(everywhere["lasso"].ravel(), everywhere["Laplace"].ravel(), "x", label="Laplace and lasso")
agreement.set(title="The MAP is the penalised fit", xlabel="coefficient from rj.fit", ylabel="maximum of the posterior")
agreement.legend()
zero = np.argmax(np.abs(draws.mean(axis=0)) * (chosen["lasso"] == 0))
posterior.hist(draws[:, zero], bins=70, density=True, color="C1", alpha=0.45)
posterior.axvline(0, color="k", label="MAP: exactly 0")
posterior.axvline(draws[:, zero].mean(), color="C3", ls="--", label=f"mean: {draws[:, zero].mean():.3f}")
posterior.set(title="A Laplace posterior's mean is not sparse", xlabel=f"$β_{zero + 1}$", ylabel="density")
posterior.legend()

report.finish(priors=figure)
