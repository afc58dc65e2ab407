"""A search for evidence that a function is not convex."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from regjax.check.verdict import Verdict
from regjax.lab.eigenvalues import lowest
from regjax.lab.flat import Flat, Vector
from regjax.lab.hessian import as_matrix, hessian_product
from regjax.precision import compiled, epsilon

HESSIANS = 32
"""The most points at which the Hessian is examined."""


class Witness(eqx.Module):
    """Two points, and by how much convexity fails between them."""

    kind: str = eqx.field(static=True)
    a: PyTree
    b: PyTree
    violation: float
    """For a "chord", f((a + b)/2) − (f(a) + f(b))/2. For a "tangent", f(a) + ∇f(a)·(b − a) − f(b). For a "hessian",
    minus the second derivative at a along the unit vector towards b."""


class Convexity(Verdict):
    """The worst witness against each of the three tests, or None where there is none."""

    chord: Witness | None
    tangent: Witness | None
    hessian: Witness | None

    __repr__ = Verdict.__repr__

    @property
    def witness(self) -> Witness | None:
        """The witness that is easiest to verify."""
        return self.chord or self.tangent or self.hessian


def convex(
    f: Callable[[PyTree], Any],
    x: PyTree,
    *,
    radius: float | None = None,
    samples: int = 256,
    key: PRNGKeyArray | None = None,
) -> Convexity:
    """Tests near x that chords lie above the graph, tangents below it, and that the Hessian has no negative eigenvalue.

    Each entry moves by up to `radius`, which is by default 3·max(1, |entry|). Points where f is not finite count as
    outside its domain. A witness proves that f is not convex. A pass is evidence, not proof.

    >>> import jax.numpy as jnp, regjax as rj
    >>> rj.check.convex(jnp.cosh, 0.0).ok, rj.check.convex(jnp.cos, 0.0).ok
    (True, False)
    """
    if radius is not None and not 0 < radius < np.inf:
        raise ValueError(f"radius must be positive and finite, but is {radius}")
    if samples < 1:
        raise ValueError(f"samples must be at least 1, but is {samples}")
    flat = Flat.of(f, x)
    reach = flat.free * (3 * jnp.maximum(1, jnp.abs(flat.x)) if radius is None else radius)
    starts, ends, values, slopes, curves = compiled(lambda key: survey(flat, reach, samples, key))(
        jax.random.key(0) if key is None else key
    )
    (at_a, middle, at_b), slopes, (bend, stiffness) = np.asarray(values).T, np.asarray(slopes), np.asarray(curves).T
    inside = np.isfinite(at_a) & np.isfinite(at_b)
    if not inside.any():
        raise ValueError("f is not finite at any pair of points near x. Start inside its domain, or lower radius")

    def worst(kind: str, violation: np.ndarray, allowance: np.ndarray, pairs: np.ndarray) -> Witness | None:
        real = violation > allowance
        pair = pairs[index := np.argmax(np.where(real, violation, 0))]
        return (
            Witness(kind, flat.tree(starts[pair]), flat.tree(ends[pair]), float(violation[index]))
            if real.any()
            else None
        )

    with np.errstate(invalid="ignore", over="ignore"):
        # Rounding grows with f's size, and with the size of what cancels inside it, for which its variation stands in.
        variation = np.median(np.abs(at_a - at_b)[inside])
        noise = 64 * epsilon() * (np.abs(at_a) + np.abs(at_b)) + epsilon() ** 0.5 * variation
        noise, everywhere = np.where(inside, noise, np.inf), np.arange(len(noise))
        chord = worst("chord", middle - (at_a + at_b) / 2, noise, everywhere)
        tangent = worst("tangent", at_a + slopes - at_b, noise + epsilon() ** 0.5 * np.abs(slopes), everywhere)
        floor = epsilon() ** 0.5 * (stiffness + variation / float(jnp.max(reach)) ** 2)
        hessian = worst("hessian", -bend, np.where(np.isfinite(at_a[: len(bend)]), floor, np.inf), everywhere)

    faults = [f"{FAULTS[found.kind]} {found.violation:.3g}" for found in (chord, tangent, hessian) if found]
    message = (
        "; ".join(faults) or f"{inside.sum()} chords and tangents, and {len(bend)} Hessians, are those of a convex f"
    )
    return Convexity(not faults, message, chord, tangent, hessian)


FAULTS = {
    "chord": "the graph rises above a chord by",
    "tangent": "a tangent rises above the graph by",
    "hessian": "the Hessian has a negative eigenvalue, of size",
}


def survey(flat: Flat, reach: Vector, samples: int, key: PRNGKeyArray) -> tuple[Array, ...]:
    """Pairs of points, f at their ends and middles, the tangent's rise, and the curvature along the first few pairs.

    In many dimensions a random chord nearly always misses the few directions that bend down. So the first pairs
    follow the Hessian's lowest eigenvector, at several lengths.
    """
    size, count = flat.x.size, min(samples, HESSIANS)
    place_key, scale_key = jax.random.split(key)
    scales = jnp.minimum(1, 10 ** jax.random.uniform(scale_key, (1, samples, 1), minval=-3, maxval=1))
    moves = scales * reach[None, None] * jax.random.uniform(place_key, (2, samples, size), minval=-1, maxval=1)
    starts, ends = flat.x[None, None] + moves
    centres = starts[:count].at[0].set(flat.x)

    def softest(at: Vector) -> tuple[Vector, Array]:
        whole = hessian_product(flat, at)

        def product(vector: Vector) -> Vector:
            return flat.free * whole(flat.free * vector)

        if size <= 128:
            values, vectors = jnp.linalg.eigh(as_matrix(product, size))
            return vectors[:, 0], jnp.stack([values[0], jnp.abs(values).max()])
        value, vector, _ = lowest(product, jnp.ones(size), 0.0, 60)
        return vector, jnp.stack([value, jnp.linalg.norm(product(jnp.sin(jnp.arange(size, dtype=float))))])

    directions, curves = lax.map(softest, centres)
    directions = jnp.where(jnp.isfinite(directions), directions, 0)
    lengths = jnp.max(reach) * jnp.array([1, -1, 0.1, -0.1, 0.01, -0.01])
    aimed = centres[None] + lengths[:, None, None] * directions[None]
    starts = jnp.concatenate([jnp.tile(centres, (len(lengths), 1)), starts])
    ends = jnp.concatenate([aimed.reshape(-1, size), ends])

    def along(pair: tuple[Vector, Vector]) -> tuple[Array, Array]:
        a, b = pair
        value, slope = jax.jvp(flat, (a,), (b - a,))
        return jnp.stack([value, flat((a + b) / 2), flat(b)]), slope

    return starts, ends, *lax.map(along, (starts, ends)), curves
