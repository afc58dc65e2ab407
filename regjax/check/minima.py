"""Whether a point is a minimiser: of a cost, or of the small problem that defines a proximal map."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from regjax.check.probing import lower_point
from regjax.check.verdict import Verdict
from regjax.lab.flat import Flat, Vector
from regjax.objective.certificate import DEFAULT_TOL
from regjax.objective.problem import Problem
from regjax.precision import compiled, epsilon


class Optimality(Verdict):
    """Whether a point is a minimiser, with a better one as the witness if it is not."""

    worst: str | None = eqx.field(static=True)
    """The name of the entry that is most at fault."""
    witness: PyTree | None
    """A point with a lower value, if one was found."""
    drop: float
    """How much lower."""
    at: PyTree
    """The point that was judged or, for a proximal map, the input at which it was."""

    __repr__ = Verdict.__repr__


def optimal(f: Callable[[PyTree], Any], x: PyTree, *, tol: float | None = None, atol: float = 1e-8) -> Optimality:
    """Tests whether x minimises a problem or a pure function, which may have kinks, and be infinite outside its domain.

    For an `rj.problem`, x may also be a fit, and the test is the subgradient conditions, to `tol` as `rj.fit` means it.
    For a function it is a search for a lower point at least atol + tol·max|x| away, where `tol` is 10⁻⁴ by default.
    A witness proves that x is no minimiser. For a function, a pass is evidence, not proof.

    >>> import jax.numpy as jnp, regjax as rj
    >>> f = lambda w: 0.5 * (w - 3) ** 2 + jnp.abs(w)
    >>> rj.check.optimal(f, 2.0).ok, rj.check.optimal(f, 3.0).ok
    (True, False)
    """
    if (tol is not None and not tol > 0) or not atol > 0:
        raise ValueError(f"tol and atol must be positive, but are {tol} and {atol}")
    if isinstance(f, Problem):
        return stationary(f, f.join(x.coef, x.intercept) if hasattr(x, "coef") else x, tol or DEFAULT_TOL)
    flat = Flat.of(f, x)
    if not np.isfinite(value := compiled(flat.__call__)(flat.x)):
        return Optimality(False, f"f is {value} at x", None, None, np.nan, x)
    nearest = atol + (tol or 1e-4) * jnp.max(jnp.abs(flat.x))
    point, drop = compiled(lambda at: lower_point(flat, at, -at[None], nearest))(flat.x)
    if not drop > 0:
        return Optimality(True, f"no lower point was found at {float(nearest):.1e} or more from x", None, None, 0.0, x)
    worst, move = largest_move(flat, flat.x, point)
    return Optimality(False, f"f is lower by {float(drop):.3g} {move}", worst, flat.tree(point), float(drop), x)


def stationary(problem: Problem, x: Any, tol: float) -> Optimality:
    flat = Flat.of(problem, x)
    x = flat.tree(flat.x)
    outside = np.asarray(jnp.abs(x - problem.regulariser.clip(x)) > 8 * epsilon() * jnp.max(jnp.abs(x)))
    if outside.any():
        worst = flat.name(int(np.argmax(outside)))
        return Optimality(False, f"{worst} is outside its bounds", worst, None, np.nan, x)
    certificate, excess = judge(problem, problem.regulariser.clip(x), tol)
    gap = f"the duality gap is {float(certificate.gap):.3g}"
    if certificate.converged:
        return Optimality(True, f"the optimality conditions hold, and {gap}", None, None, 0.0, x)
    if certificate.separated and jnp.max(excess) <= 1:
        return Optimality(False, "there is no minimiser, because the data are separated", None, None, np.nan, x)

    def boxed(at: Vector) -> Array:
        return problem.value(problem.regulariser.clip(flat.tree(at)))

    nearest = epsilon() ** 0.5 * jnp.maximum(jnp.max(jnp.abs(flat.x)), epsilon())
    point, drop = compiled(lambda at: lower_point(boxed, at, -at[None], nearest))(flat.x)
    worst = flat.name(int(jnp.argmax(excess)))
    message = f"the condition on {worst} is off by {float(jnp.max(excess)):.3g} times its tolerance, and {gap}"
    witness = problem.regulariser.clip(flat.tree(point)) if drop > 0 else None
    return Optimality(False, message, worst, witness, float(drop), x)


@compiled
def judge(problem: Problem, x: Array, tol: float) -> tuple[Any, Array]:
    gradient = problem.risk.value_and_grad(x)[1]
    return problem.certificate(x, tol), problem.gauge.excess(problem.regulariser, x, gradient, problem.lam, tol)


def prox(
    f: Callable[..., Any],
    by_hand: Callable[..., PyTree],
    x: PyTree,
    *,
    step: float = 1.0,
    lam: float | None = None,
    samples: int = 24,
    key: PRNGKeyArray | None = None,
) -> Optimality:
    """Tests that `by_hand(v, step)` minimises ½‖w − v‖² + step·f(w), at v = x and at random inputs of many sizes.

    With `lam`, the two are called as a penalty's methods are: `f(w, lam)` and `by_hand(v, lam, step)`. The random
    inputs also try other steps, since a formula that forgets the step is right at step 1.

    >>> import jax.numpy as jnp, regjax as rj
    >>> lasso = rj.penalties.Lasso()
    >>> rj.check.prox(lasso.value, lasso.prox, jnp.array([2.0, -0.3]), lam=0.5).ok
    True
    """
    if not 0 < step < np.inf:
        raise ValueError(f"step must be positive and finite, but is {step}")
    strength = () if lam is None else (lam,)
    flat = Flat.of(lambda w: f(w, *strength), x)
    noise = np.asarray(jax.random.normal(jax.random.key(0) if key is None else key, (samples, flat.x.size)))
    sizes = (float(jnp.max(jnp.abs(flat.x))) or 1.0) * np.geomspace(0.03, 30, samples)
    # No step is longer than the caller's, because a concave penalty's formula may hold only up to some step.
    trials = [(flat.x, step), *zip(sizes[:, None] * noise, step * np.resize([1, 0.5, 0.2], samples), strict=True)]

    @compiled
    def search(v: Vector, step: Array, claim: Vector, other: Vector) -> tuple[Array, Vector, Array]:
        objective = functools.partial(lambda v, w: 0.5 * jnp.sum((w - v) ** 2) + step * flat(w), v)
        hints = jnp.stack([v - claim, -claim, other - claim])
        return objective(claim), *lower_point(objective, claim, hints, 1e-6 * jnp.max(jnp.abs(v)) + epsilon())

    for v, length in trials:
        v, length = jnp.asarray(v, float), float(length)
        claim, other = (flat.vector("by_hand", by_hand(flat.tree(u), *strength, length)) for u in (v, 4 * v))
        value, point, drop = search(v, length, claim, other)
        place = f"at {'x' if v is flat.x else 'the input in `.at`'} with step {length:g}"
        if not np.isfinite(value):
            return Optimality(False, f"{place}, f is {value} at the formula's answer", None, None, np.nan, flat.tree(v))
        if drop > 0:
            worst, move = largest_move(flat, claim, point)
            message = f"{place}, the formula's answer is beaten by {float(drop):.3g} {move}"
            return Optimality(False, message, worst, flat.tree(point), float(drop), flat.tree(v))
    return Optimality(True, f"the formula's answer was not beaten at any of {len(trials)} inputs", None, None, 0.0, x)


def largest_move(flat: Flat, start: Vector, end: Vector) -> tuple[str, str]:
    index = int(jnp.argmax(jnp.abs(end - start)))
    name = flat.name(index)
    return name, f"at a point where {name} is {float(end[index]):.7g} instead of {float(start[index]):.7g}"
