"""The extreme eigenvalues of a symmetric matrix, from its entries or from its products alone.

A general eigenvalue routine errs by eps·L, which at κ = 10¹² is most of the digits of μ. Such a κ nearly always comes
from columns in different units, so both routes here scale the units out before they look for μ.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from regjax.precision import epsilon

Scalar = Float[Array, ""]
Vector = Float[Array, "p"]
Product = Callable[[Vector], Vector]

TOLERANCE = 1e-4
"""The residual at which iteration stops, relative to the eigenvalue. The eigenvalue's error is nearer its square."""


def dense_extremes(matrix: Float[Array, "p p"]) -> tuple[Scalar, Scalar]:
    """The smallest and largest eigenvalues. The smallest is exactly 0 if the matrix is singular to rounding."""
    values = jnp.linalg.eigvalsh(matrix)
    diagonal = jnp.abs(jnp.diag(matrix))
    scale = jnp.where(diagonal > 0, diagonal, 1) ** -0.5
    scaled = scale[:, None] * matrix * scale[None, :]
    spectrum = jnp.linalg.eigvalsh(scaled)
    rounding = (4 + len(matrix) ** 0.5) * epsilon() * jnp.max(jnp.abs(spectrum))
    # The largest eigenvalue of the inverse keeps its digits, where the smallest of the matrix does not.
    root = solve_triangular(jnp.linalg.cholesky(scaled), jnp.diag(scale), lower=True)
    positive = 1 / jnp.linalg.eigvalsh(root @ root.T)[-1]
    smallest = jnp.where(spectrum[0] > rounding, positive, jnp.where(spectrum[0] >= -rounding, 0, values[0]))
    return jnp.minimum(smallest, values[-1]), values[-1]


def iterative_extremes(product: Product, size: int, max_steps: int) -> tuple[Scalar, Scalar, Bool[Array, ""]]:
    """The smallest and largest eigenvalues in O(size) memory, and whether both were found to `TOLERANCE`."""
    top, _, top_found = lowest(lambda v: -product(v), jnp.ones(size), 0.0, max_steps)
    scale = equilibrate(product, size)
    bottom, vector, bottom_found = lowest(product, scale, jnp.abs(top), max_steps)
    return jnp.where(negligible(bottom, vector, scale), 0, bottom), -top, top_found & bottom_found


def equilibrate(product: Product, size: int) -> Vector:
    """A diagonal D under which the rows of D·H·D have norms near 1, estimated from random products."""

    def refine(scale: Vector, key: Array) -> tuple[Vector, None]:
        probes = jax.random.rademacher(key, (8, size), float)
        norms = jnp.sqrt(jnp.mean(jax.vmap(lambda probe: scale * product(scale * probe))(probes) ** 2, axis=0))
        return scale / jnp.sqrt(jnp.where(norms > 0, norms, 1)), None

    return lax.scan(refine, jnp.ones(size), jax.random.split(jax.random.key(0), 16))[0]


def negligible(value: Scalar, vector: Vector, scale: Vector) -> Bool[Array, ""]:
    """Whether vectorᵀ·H·vector is no more than the rounding of its terms."""
    return jnp.abs(value) <= 16 * epsilon() * jnp.sum((vector / scale) ** 2)


def lowest(product: Product, scale: Vector, norm: Scalar | float, max_steps: int) -> tuple[Scalar, Vector, Array]:
    """The smallest eigenvalue, its vector and whether it converged, by LOBPCG with one vector (Knyazev, 2001).

    The preconditioner is scale², and `norm` is the largest eigenvalue, which sets the rounding of a residual.
    JAX's own LOBPCG takes no preconditioner.
    """

    def unit(vector: Vector, *others: Vector) -> Vector:
        before = jnp.linalg.norm(vector)
        for other in 2 * others:  # twice, since one pass of Gram–Schmidt leaves rounding behind
            vector -= (other @ vector) * other
        after = jnp.linalg.norm(vector)
        return jnp.where(after > epsilon() * before, vector / after, 0)

    def found(vector: Vector, image: Vector) -> Bool[Array, ""]:
        value = vector @ image
        small = jnp.linalg.norm(image - value * vector) <= TOLERANCE * jnp.abs(value) + 4 * epsilon() * norm
        return small | ((norm > 0) & negligible(value, vector, scale))

    def unfinished(state: tuple[Array, ...]) -> Bool[Array, ""]:
        vector, image, _, count = state
        return ~found(vector, image) & jnp.isfinite(vector @ image) & (count < max_steps)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        vector, image, last, count = state
        search = unit(scale**2 * (image - (vector @ image) * vector), vector)
        basis = jnp.stack([vector, search, unit(last, vector, search)])
        small = basis @ jnp.stack([image, product(basis[1]), product(basis[2])]).T
        # A direction that has vanished must not pass for an eigenvector with eigenvalue 0.
        small += jnp.diag(jnp.where(jnp.any(basis != 0, axis=1), 0, 2 * jnp.abs(small).max()))
        mix = jnp.linalg.eigh(small)[1][:, 0]
        vector = unit(mix @ basis)
        return vector, product(vector), mix[1:] @ basis[1:], count + 1

    start = unit(scale * jax.random.normal(jax.random.key(1), scale.shape))
    state: tuple[Array, ...] = (start, product(start), 0 * start, jnp.zeros((), int))
    vector, image, _, _ = lax.while_loop(unfinished, step, state)
    return vector @ image, vector, found(vector, image)
