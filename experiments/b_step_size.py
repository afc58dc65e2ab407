"""B2 and B3. Which way to step, and how far.

On a quadratic, a step of size η multiplies the error along each eigenvector of the Hessian by 1 − ηλᵢ. All of those
factors are smaller than 1 in size exactly when η < 2/L.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from report import Report, panels

import regjax as rj
from regjax.solvers import GradientDescent

report = Report(__doc__)
rng = np.random.default_rng(0)
X, signs = rng.normal(size=(60, 2)) * [1, 3], rng.choice([-1, 1], 60)
H, start = np.array([[3.0, 1.0], [1.0, 2.0]]), np.array([1.0, -2.0])


def logistic(w: Array) -> Array:
    return jnp.mean(jnp.logaddexp(0, -signs * (X @ w)))


def quadratic(w: Array) -> Array:
    return w @ H @ w / 2


def bowl(w: Array) -> Array:
    return (w - 3) ** 2 + 1


report.claim("B2. The gradient's direction, and the step that curvature allows")
gradient, angles = jax.grad(logistic)(start), np.linspace(0, 2 * np.pi, 3600)
directions = np.column_stack([np.cos(angles), np.sin(angles)])
steepest = directions[np.argmin(jax.vmap(logistic)(start + 1e-6 * directions))]
report.equal("the best of 3,600 directions is −∇f/‖∇f‖", -gradient / np.linalg.norm(gradient), steepest, atol=1e-3)

(mu, L), vectors = np.linalg.eigh(H)
found = rj.curvature(quadratic, start)
report.equal("μ, L and κ", [mu, L, L / mu], [found.smallest, found.largest, found.condition])

steepness = rj.curvature(logistic, np.zeros(2)).largest  # the logistic loss curves most at zero
etas = np.linspace(0.05, 1.95, 39) / steepness
drops = logistic(start) - jax.vmap(logistic)(start - etas[:, None] * gradient)
promised = etas * (1 - etas * steepness / 2) * (gradient @ gradient)
report.above("the least drop in f over η(1 − ηL/2)‖∇f‖²", 1, np.min(drops / promised))

errors = rj.minimize(quadratic, start, GradientDescent(0.2), steps=5).iterates @ vectors
report.equal("each eigen-coordinate's factor at η = 0.2", 1 - 0.2 * np.array([mu, L]), errors[5] / errors[4])
under, over = (rj.minimize(quadratic, start, GradientDescent(share * 2 / L), steps=2000) for share in (0.99, 1.01))
report.holds("descent converges at 0.99·(2/L)", under.converged)
report.holds("and diverges at 1.01·(2/L)", over.diverged)

report.claim("B3. f(w) = (w − 3)² + 1 from w = 0, where L = 2")
figure, axes = panels(4, height=3.9)
table = {
    0.25: ("from one side", [1.5, 2.25, 2.625]),
    0.5: ("in one step", [3, 3, 3]),
    0.75: ("overshoots", [4.5, 2.25, 3.375]),
    1.2: ("diverges", [7.2, -2.88, 11.232]),
}
for ax, (eta, (story, iterates)) in zip(axes, table.items(), strict=True):
    run = rj.minimize(bowl, 0.0, GradientDescent(eta), steps=3)
    report.equal(f"the iterates at η = {eta}", iterates, run.iterates[1:])
    report.holds("reported as diverged", run.diverged, predicted=eta > 1)
    reach = 9 if eta > 1 else 3.5
    grid = np.linspace(3 - reach, 3 + reach, 200)
    ax.plot(grid, bowl(grid), color="0.6")
    ax.plot(run.iterates, run.values, "o", color="C3" if run.diverged else "C0")
    arrow = {"arrowstyle": "-|>", "color": ax.lines[-1].get_color(), "lw": 1.5, "shrinkA": 3, "shrinkB": 3}
    for old, new in itertools.pairwise(np.column_stack([run.iterates, run.values])):
        ax.annotate("", new, old, arrowprops=arrow)
    ax.set(title=f"η = {eta}: {story}", xlabel="w", ylim=(0, None))
axes[0].set_ylabel("f(w) = (w − 3)² + 1")

report.finish(bowl=figure)
