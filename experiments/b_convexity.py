"""B1. Least squares and the logistic loss are convex, and a neural network's loss is not.

A convex graph lies under its chords and over its tangents. A flat tangent is then a floor under the whole graph, so a
zero gradient is a global minimum.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from report import Report, panels

import regjax as rj

report = Report(__doc__)
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 2))
y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=40)


def squares(w: Array) -> Array:
    return jnp.mean((X @ w - y) ** 2) / 2


def logistic(w: Array) -> Array:
    return jnp.mean(jnp.logaddexp(0, -np.sign(y) * (X @ w)))


def network(model: eqx.nn.MLP) -> Array:
    return jnp.mean((jax.vmap(model)(X) - y) ** 2) / 2


report.claim("B1. Chords, tangents and the Hessian")
for name, f in (("least squares", squares), ("logistic", logistic)):
    report.holds(f"{name} passes all three tests", rj.check.convex(f, np.zeros(2)))
    starts = 5 * rng.normal(size=(20, 2))
    ends = jax.vmap(lambda start, f=f: rj.minimize(f, start, rj.solvers.LBFGS(), 100, tol=1e-8).value)(starts)
    report.equal("and 20 starts all end at one value: their range", 0, np.ptp(ends), atol=1e-12)

model = eqx.nn.MLP(2, "scalar", width_size=3, depth=1, activation=jnp.tanh, key=jax.random.key(0))
verdict = rj.check.convex(network, model)
report.holds("the network fails all three", verdict.chord and verdict.tangent and verdict.hessian)
(a, rest), b = eqx.partition(verdict.chord.a, eqx.is_array), eqx.filter(verdict.chord.b, eqx.is_array)


def network_between(t: Array) -> Array:
    return network(eqx.combine(jax.tree.map(lambda a, b: (1 - t) * a + t * b, a, b), rest))


rise = network_between(0.5) - (network_between(0.0) + network_between(1.0)) / 2
report.equal("its witness, recomputed: the graph over the chord", verdict.chord.violation, rise)

figure, axes = panels(3)
lines = {
    "Least squares": lambda t: squares(jnp.array([4 * t - 2, 5 * t - 2])),
    "Logistic": lambda t: logistic(jnp.array([-2 * t, 9 * t - 2])),
    "A neural network: the witness": network_between,
}
t = np.linspace(0, 1, 101)
for ax, (title, along) in zip(axes, lines.items(), strict=True):
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(along)))(t)
    chord = values[0] + t * (values[-1] - values[0])
    ax.plot(t, values, label="loss")
    ax.plot(t, chord, "o-", markevery=100, lw=1.4, label="chord")
    ax.plot(t[10:61], values[35] + slopes[35] * (t[10:61] - 0.35), "--", lw=1.4, label="tangent")
    ax.fill_between(t, chord, values, where=values > chord + 1e-9, color="C3", alpha=0.2, lw=0)
    ax.set(title=title, xlabel="along a line through the parameters")
axes[0].set_ylabel("loss")
axes[0].legend()

report.finish(convexity=figure)
