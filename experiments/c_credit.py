"""C2. On real data, standardising lowers the condition number by ten orders of magnitude.

The credit data hold bills in hundreds of thousands beside codes of 1 and 2. A column's units enter the Hessian squared.

    python experiments/c_credit.py [FILE.csv] [--offline]
"""

import jax
import jax.numpy as jnp
import numpy as np
from report import Report, magnitude, panels
from tables import credit

import regjax as rj

features, target = credit()
report = Report(__doc__)


def conditioning(X: np.ndarray, y: np.ndarray) -> tuple[list[float], np.ndarray]:
    """The logistic loss's κ at zero and at the optimum, and its Hessian's spectrum at zero."""
    design = jnp.column_stack([np.ones(len(X)), X])

    def loss(w: jax.Array) -> jax.Array:
        return jnp.mean(rj.losses.Logistic().value(y, design @ w))

    fit = rj.fit(X, y, 0.0, loss=rj.losses.Logistic())
    points = jnp.stack([jnp.zeros(24), jnp.append(fit.intercept, fit.coef)])
    kappas = jax.vmap(lambda w: rj.curvature(loss, w).condition)(points)
    return kappas, np.linalg.svd(design, compute_uv=False) ** 2 / (4 * len(X))


# κ depends a little on which rows are drawn, so the tolerances are those of sampling.
for seed in range(3):
    report.claim(f"C2. 18,000 random training rows, draw {seed + 1}")
    train = np.random.default_rng(seed).permutation(len(features))[:18_000]
    X, y = features[train], target[train]
    raw, raw_spectrum = conditioning(X, y)
    scaled, scaled_spectrum = conditioning((X - X.mean(axis=0)) / X.std(axis=0), y)  # by the training rows alone
    report.equal("κ on raw columns, at zero and at the optimum", [4.5e12, 3.5e12], raw, rtol=0.05)
    report.equal("κ on standardised columns", [295, 460], scaled, rtol=0.05)
    report.equal("raw κ at zero, from the singular values of X", raw_spectrum[0] / raw_spectrum[-1], raw[0], rtol=1e-6)

figure, ax = panels(1, height=4.8)
for name, spectrum, colour in (("raw", raw_spectrum, "C3"), ("standardised", scaled_spectrum, "C0")):
    ax.semilogy(
        np.arange(1, 25), spectrum, "o", color=colour, label=f"{name}: κ = {magnitude(spectrum[0] / spectrum[-1])}"
    )
ax.set(title="The logistic Hessian of the credit data, at zero", xlabel="rank", ylabel="eigenvalue")
ax.legend(fontsize=12)

report.finish(credit=figure)
