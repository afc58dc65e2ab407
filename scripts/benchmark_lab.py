"""Times `rj.sweep` against a NumPy loop, and `rj.minimize` against a hand-written `lax.scan` over optax.

Both sides must give the same answer before a time counts.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

import regjax as rj

STEPS = 1000
SWEEP_TARGET, RUN_TARGET = 20, 1.1


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - start, result


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def data(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p))
    return X, X @ random.normal(size=p) + random.normal(size=n)


def ridge(w: jax.Array, X: jax.Array, y: jax.Array, lam: float) -> jax.Array:
    return jnp.mean((X @ w - y) ** 2) / 2 + lam * jnp.sum(w**2) / 2


def race_sweep() -> None:
    X, y = data(100, 10)
    step_sizes, lams = np.geomspace(1e-3, 0.5, 40), np.geomspace(1e-3, 1, 25)

    def by_numpy() -> np.ndarray:
        ends = np.empty((len(step_sizes), len(lams), X.shape[1]))
        for i, step in enumerate(step_sizes):
            for j, lam in enumerate(lams):
                w = np.zeros(X.shape[1])
                for _ in range(STEPS):
                    w = w - step * (X.T @ (X @ w - y) / len(y) + lam * w)
                ends[i, j] = w
        return ends

    def descend(step: float, lam: float) -> jax.Array:
        solver = rj.solvers.GradientDescent(step)
        return rj.minimize(ridge, jnp.zeros(X.shape[1]), solver, STEPS, every=None, args=(X, y, lam)).x

    def by_regjax() -> np.ndarray:
        return rj.sweep(descend, step=step_sizes, lam=lams).results

    first, ours = timed(by_regjax)
    loop, theirs = min((timed(by_numpy) for _ in range(2)), key=lambda pair: pair[0])
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    warm = min(timed(by_regjax)[0] for _ in range(7))
    print(f"A sweep of {ours[..., 0].size} (step, lam) pairs of {STEPS} descent steps on 100×10")
    print(f"  NumPy loop {loop:.2f} s, rj.sweep {warm:.3f} s ({first:.2f} s with compiling)")
    print(f"  {loop / warm:.1f} times faster; the target is {SWEEP_TARGET}: {verdict(loop / warm >= SWEEP_TARGET)}\n")


def race_run(n: int, p: int, steps: int, solver: rj.Solver, method: optax.GradientTransformation, keep: bool) -> None:
    X, y = map(jnp.asarray, data(n, p))

    @jax.jit
    def by_hand(w: jax.Array, *args: Any) -> Any:
        def step(carry: Any, _: None) -> Any:
            w, state = carry
            value, gradient = jax.value_and_grad(ridge)(w, *args)
            change, state = method.update(gradient, state, w)
            return (optax.apply_updates(w, change), state), (w, value) if keep else None

        (w, _), records = lax.scan(step, (w, method.init(w)), length=steps)
        return w, records

    def by_regjax(w: jax.Array, *args: Any) -> Any:
        return rj.minimize(ridge, w, solver, steps, every=1 if keep else None, args=args)

    arguments = (jnp.zeros(p), X, y, 0.1)
    sides = [functools.partial(side, *arguments) for side in (by_hand, by_regjax)]
    np.testing.assert_allclose(sides[1]().value, ridge(sides[0]()[0], X, y, 0.1), rtol=1e-5)
    # Taking turns puts both sides under the same load.
    turns = [[timed(side)[0] for side in sides] for _ in range(21)]
    hand, ours = (min(times) for times in zip(*turns, strict=True))
    case = f"{f'{n}×{p}':>10} {steps:>6} {type(solver).__name__:>16} {'all' if keep else 'none':>8}"
    print(f"{case} {1e3 * hand:9.2f} {1e3 * ours:9.2f} {ours / hand:6.2f}  {verdict(ours / hand <= RUN_TARGET)}")


def main() -> None:
    race_sweep()
    print(f"One run, in ms; the target ratio is {RUN_TARGET}")
    print(f"{'data':>10} {'steps':>6} {'solver':>16} {'records':>8} {'lax.scan':>9} {'minimize':>9} {'ratio':>6}")
    for n, p, steps in [(100, 10, STEPS), (100, 10, 20 * STEPS), (1000, 50, STEPS), (10000, 100, STEPS // 5)]:
        race_run(n, p, steps, rj.solvers.GradientDescent(0.01), optax.sgd(0.01), keep=True)
        for keep in (True, False):
            race_run(n, p, steps, rj.solvers.Adam(0.001), optax.adam(0.001), keep)


if __name__ == "__main__":
    main()
