"""Times three large jobs on JAX's default device, against the targets for an H100 in float64.

    python scripts/benchmark_device.py [--scale 0.05]

Each answer must meet its optimality conditions, computed here from the data, before its time counts.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import regjax as rj
from regjax import precision

REPEATS = 3
VIOLATION = 1e-2
"""The most by which an optimality condition may fail, as a share of the strength."""


def data(n: int, p: int, logistic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns are correlated, and up to 20 of them carry a signal of three times the noise's variance."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    support = random.choice(p, min(p, 20), replace=False)
    signal = X[:, support] @ random.standard_normal(len(support))
    signal *= np.sqrt(3) / signal.std()
    return X, (signal + random.logistic(size=n) > 0).astype(float) if logistic else signal + random.standard_normal(n)


@precision.compiled
def violation(X: jax.Array, y: jax.Array, path: rj.Path) -> jax.Array:
    """How far the standardised lasso's optimality conditions are from holding, at worst, per unit of strength."""
    residuals = y - path.loss.mean(path.coef @ X.T + path.intercept[:, None])
    pull = residuals @ X / (len(y) * X.std(axis=0) * path.lams[:, None])
    return jnp.max(jnp.where(path.coef == 0, jnp.abs(pull) - 1, jnp.abs(pull - jnp.sign(path.coef))))


def report(job: str, function: Callable[..., Any], X: Any, y: Any, target: float | None) -> None:
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        result = jax.block_until_ready(function(X, y))
        seconds.append(time.perf_counter() - start)
    worst, best = float(violation(X, y, getattr(result, "path", result))), min(seconds[1:])
    verdict = "" if target is None else f". Target {1e3 * target:.0f} ms: {'met' if best <= target else 'MISSED'}"
    if not (worst <= VIOLATION and np.all(result.converged)):
        verdict = ". INACCURATE"
    source = "device arrays" if isinstance(X, jax.Array) else "NumPy"
    print(
        f"{job} on {len(X):,}×{X.shape[1]:,} from {source}: {1e3 * best:,.0f} ms (at first {seconds[0]:.1f} s), "
        f"violation {worst:.0e}{verdict}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows and the columns of every job")
    scale = parser.parse_args().scale
    if not scale > 0:
        parser.error("--scale must be above 0")
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}, {precision.working_dtype()}")

    def sized(n: int, p: int, logistic: bool = False) -> tuple[np.ndarray, np.ndarray]:
        return data(max(round(scale * n), 50), max(round(scale * p), 2), logistic)

    def target(seconds: float) -> float | None:
        return seconds if scale == 1 and precision.accelerated() else None

    def validate(X: Any, y: Any) -> Any:
        return rj.cross_validate(X, y, folds=10)

    def logistic_path(X: Any, y: Any) -> Any:
        return rj.path(X, y, loss=rj.losses.Logistic())

    tall = sized(200_000, 1000)
    report("10-fold lasso cross-validation", validate, *tall, target(0.35))
    report("10-fold lasso cross-validation", validate, *jax.device_put(tall), target(0.06))
    del tall
    report("logistic lasso path", logistic_path, *jax.device_put(sized(200_000, 500, True)), target(0.2))
    report("lasso path", rj.path, *jax.device_put(sized(2000, 50_000)), target(0.4))


if __name__ == "__main__":
    main()
