"""A Hessian swept on a set of variables, kept up to date by rank-one changes."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from regjax.precision import epsilon

Vector = Float[Array, "k"]
S = TypeVar("S")
BATCH = 32


class Tableau(NamedTuple):
    """The matrix T that holds −H⁻¹ on the variables that are `on`, H's Schur complement off them, and H⁻¹H between.

    So for r on those variables, T·r is Newton's step there and minus the change of the gradient elsewhere. Moving a
    variable on or off is a rank-one change. Such changes wait, as `vectors` with `factors`, until a batch can be
    applied as one matrix product, which costs far less than a trip through memory for each.

    What is stored is T for a Hessian scaled by `unit` to ones on its diagonal, plus 2 on the diagonal of the
    variables that are on. That 2 is what makes a sweep exactly rank one.
    """

    base: Float[Array, "k k"]
    vectors: Float[Array, "m k"]
    factors: Float[Array, "m"]
    pending: Int[Array, ""]
    on: Bool[Array, "k"]
    unit: Vector

    @classmethod
    def of(cls, hessian: Float[Array, "k k"], ridge: Vector, least: Vector) -> "Tableau":
        """The tableau of hessian + diag(ridge) with nothing on. No diagonal entry is taken as under `least`."""
        size = len(hessian)
        diagonal = jnp.maximum(jnp.diag(hessian) + ridge, least)
        unit = lax.rsqrt(diagonal)
        base = jnp.where(jnp.eye(size, dtype=bool), 1, hessian * unit * unit[:, None])
        waiting = jnp.zeros((min(BATCH, size) + 2, size), hessian.dtype)
        return cls(base, waiting, waiting[:, 0], jnp.zeros((), jnp.int32), jnp.zeros(size, bool), unit)

    @property
    def full(self) -> Bool[Array, ""]:
        """Whether only the room for one secant update is left."""
        return self.pending >= len(self.factors) - 2

    @property
    def scale(self) -> Vector:
        return jnp.where(self.on, self.unit, 1 / self.unit)

    def repeat(
        self, change: Callable[["Tableau", S], tuple["Tableau", S]], more: Callable[[S], Array], state: S
    ) -> tuple["Tableau", S]:
        """Runs `change`, which may sweep once, while there is `more`. The inner loop never writes to `base`."""

        def batch(pair: tuple[Tableau, S]) -> tuple[Tableau, S]:
            base, vectors, factors, pending, *_ = old = pair[0]
            base = lax.cond(old.full, lambda: base + (vectors.T * factors) @ vectors, lambda: base)
            factors, pending = jnp.where(old.full, 0, factors), jnp.where(old.full, 0, pending)
            pair = old._replace(base=base, factors=factors, pending=pending), pair[1]
            return lax.while_loop(lambda pair: more(pair[1]) & ~pair[0].full, lambda pair: change(*pair), pair)

        return lax.while_loop(lambda pair: more(pair[1]), batch, (self, state))

    def with_on(self, wanted: Bool[Array, "k"]) -> "Tableau":
        """Sweeps these variables on, but for any that depend on the rest, at a cost that grows with their number."""
        places, end = jnp.arange(len(wanted), dtype=jnp.int32), len(wanted)

        def sweep(old: Tableau, j: Array) -> tuple[Tableau, Array]:
            return old.swept(j, True, epsilon() ** 0.6)[0], jnp.min(jnp.where(wanted & (places > j), places, end))

        return self.repeat(sweep, lambda j: j < end, jnp.min(jnp.where(wanted, places, end)))[0]

    def times(self, r: Vector) -> Vector:
        """T·r."""
        r = r * self.scale
        return (self.base @ r + (self.vectors @ r * self.factors) @ self.vectors - 2 * r * self.on) * self.scale

    def swept(self, j: Int[Array, ""], wanted: ArrayLike, least: ArrayLike = 0.0) -> tuple["Tableau", Vector, Array]:
        """Moves variable j off, or on unless its scaled curvature is under `least`, if `wanted`.

        Also returns row j of T and its diagonal entry, from before.
        """
        here, leaving = jnp.arange(len(self.on)) == j, self.on[j]
        row = self.base[j] + (self.vectors[:, j] * self.factors) @ self.vectors
        # A column that depends on the others has no curvature left. With a trace of it, the next step is long,
        # and ends where another variable reaches zero.
        pivot = jnp.where(leaving, jnp.minimum(row[j] - 2, -epsilon()), jnp.maximum(row[j], epsilon() ** 0.7))
        wanted = (leaving | (pivot >= least)) & wanted
        change = jnp.where(here, jnp.where(leaving, pivot + 1, pivot - 1), row)
        scale = self.scale
        after = self._added(change, -1 / pivot, wanted)
        return after._replace(on=self.on ^ (here & wanted)), row * scale * scale[j], pivot * scale[j] ** 2

    def secant_terms(self, step: Vector, change: Vector) -> tuple[Vector, Array, Vector]:
        """For a `step` that changed the gradient by `change`: the terms of `corrected`, and the step's error."""
        image = jnp.where(self.on, 0, change) - self.times(jnp.where(self.on, change, 0))
        error, curvature, expected = jnp.where(self.on, image - step, 0), change @ step, change @ (self.on * image)
        growth = 1 + 0.6 * jnp.clip(expected / curvature - 1, -0.2, 0.2)  # one direction is only a sample of them all
        bend = (curvature + expected / growth) / (2 * curvature)
        return (jnp.where(self.on, image / growth, image) - bend * step) / curvature, growth, error

    def corrected(self, step: Vector, terms: Vector, growth: Array, wanted: Bool[Array, ""]) -> "Tableau":
        """If `wanted`, the Hessian times its `growth`, and then the BFGS update T + terms·stepᵀ + step·termsᵀ.

        The step is on the variables that are on. The update is stored as a difference of two squares.
        """
        grown = self._replace(unit=self.unit * jnp.where(wanted, lax.rsqrt(growth), 1))
        step, terms = step / grown.scale, terms / grown.scale
        balance = jnp.sqrt((terms @ terms) / (step @ step))
        wanted &= (balance > 0) & (balance < jnp.inf)
        plus, minus = (jnp.where(wanted, terms + side * balance * step, 0) for side in (1, -1))
        return grown._added(plus, 0.5 / balance, wanted)._added(minus, -0.5 / balance, wanted)

    def _added(self, vector: Vector, factor: Array, wanted: Bool[Array, ""]) -> "Tableau":
        vectors = lax.dynamic_update_index_in_dim(self.vectors, vector, self.pending, 0)
        factors = lax.dynamic_update_index_in_dim(self.factors, jnp.where(wanted, factor, 0), self.pending, 0)
        return self._replace(vectors=vectors, factors=factors, pending=self.pending + wanted)
