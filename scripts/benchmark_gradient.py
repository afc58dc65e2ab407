"""Times the gradient of a held-out score in the strength and the penalty factors, against the fit alone.

The gradient's time includes its own fit. The target is at most twice the fit.
"""

import functools
import timeit
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from benchmark_jobs import simulated

import regjax as rj

LOSSES = {"gaussian": rj.losses.Squared(), "binomial": rj.losses.Logistic(), "poisson": rj.losses.Poisson()}
CASES = [
    (500, 20, "gaussian", 1.0),
    (20_000, 300, "gaussian", 1.0),
    (20_000, 300, "gaussian", 0.0),
    (300, 10_000, "gaussian", 1.0),
    (300, 10_000, "gaussian", 0.0),
    (10_000, 100, "binomial", 1.0),
    (200, 5_000, "binomial", 0.9),
    (5_000, 150, "poisson", 0.0),
]


def score(lam: float, factors: jax.Array, X: jax.Array, y: jax.Array, family: str, ratio: float) -> jax.Array:
    penalty, held = rj.penalties.ElasticNet(ratio, factors=factors), len(y) // 10
    return rj.fit(X[held:], y[held:], lam, loss=LOSSES[family], penalty=penalty).score(X[:held], y[:held])


def best(function: Callable, *arguments: object) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(function(*arguments)), number=1, repeat=10))


print("| data | loss | l1_ratio | fit, ms | with its gradient, ms | ratio |\n" + "| --- " * 6 + "|")
for n, p, family, ratio in CASES:
    job = simulated(n, p, family, 0.5, 15)
    arguments = (0.03, jnp.ones(p), jnp.asarray(job.X), jnp.asarray(np.asarray(job.y, float)))
    held_out = functools.partial(score, family=family, ratio=ratio)
    alone, both = (best(jax.jit(f), *arguments) for f in (held_out, jax.value_and_grad(held_out, (0, 1))))
    print(
        f"| {n:,}×{p:,} | {family} | {ratio:g} | {1e3 * alone:.2f} | {1e3 * both:.2f} | {both / alone:.2f} |",
        flush=True,
    )
