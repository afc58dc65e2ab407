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
    variable on or off is a rank-one change. Such changes wait in `left` and `right` until a batch can be applied as
    one matrix product, which costs far less than a trip through memory for each.

    What is stored is T for a Hessian scaled by `unit` to ones on its diagonal, plus 2 on the diagonal of the
    variables that are on. That 2 is what makes a sweep exactly rank one.
    """

    base: Float[Array, "k k"]
    left: Float[Array, "m k"]
    right: Float[Array, "m k"]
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
        return cls(base, waiting, waiting, jnp.zeros((), jnp.int32), jnp.zeros(size, bool), unit)

    @property
    def full(self) -> Bool[Array, ""]:
        """Whether only the room for one secant update is left."""
        return self.pending >= len(self.left) - 2

    @property
    def scale(self) -> Vector:
        return jnp.where(self.on, self.unit, 1 / self.unit)

    def repeat(
        self, change: Callable[["Tableau", S], tuple["Tableau", S]], more: Callable[[S], Array], state: S
    ) -> tuple["Tableau", S]:
        """Runs `change`, which may sweep once, while there is `more`. The inner loop never writes to `base`."""

        def flush(tableau: Tableau) -> Tableau:
            base = tableau.base + tableau.left.T @ tableau.right
            return tableau._replace(
                base=base, left=jnp.zeros_like(tableau.left), pending=jnp.zeros_like(tableau.pending)
            )

        def batch(pair: tuple[Tableau, S]) -> tuple[Tableau, S]:
            pair = lax.cond(pair[0].full, flush, lambda same: same, pair[0]), pair[1]
            return lax.while_loop(lambda pair: more(pair[1]) & ~pair[0].full, lambda pair: change(*pair), pair)

        return lax.while_loop(lambda pair: more(pair[1]), batch, (self, state))

    def with_on(self, wanted: Bool[Array, "k"]) -> "Tableau":
        """Sweeps these variables on, but for any that depend on the rest, at a cost that grows with their number."""
        order, count = jnp.nonzero(wanted, size=len(wanted))[0], jnp.sum(wanted)
        return self.repeat(
            lambda old, i: (old.swept(order[i], True, epsilon() ** 0.6)[0], i + 1), lambda i: i < count, 0 * count
        )[0]

    def times(self, r: Vector) -> Vector:
        """T·r."""
        r = r * self.scale
        return (self.base @ r + (self.left @ r) @ self.right - 2 * r * self.on) * self.scale

    def swept(self, j: Int[Array, ""], wanted: ArrayLike, least: ArrayLike = 0.0) -> tuple["Tableau", Vector, Array]:
        """Moves variable j off, or on unless its scaled curvature is under `least`, if `wanted`.

        Also returns row j of T and its diagonal entry, from before.
        """
        here, leaving = jnp.arange(len(self.on)) == j, self.on[j]
        row = self.base[j] + self.left[:, j] @ self.right
        # A column that depends on the others has no curvature left. With a trace of it, the next step is long,
        # and ends where another variable reaches zero.
        pivot = jnp.where(leaving, jnp.minimum(row[j] - 2, -epsilon()), jnp.maximum(row[j], epsilon() ** 0.7))
        wanted = (leaving | (pivot >= least)) & wanted
        change = jnp.where(here, jnp.where(leaving, pivot + 1, pivot - 1), row)
        scale = self.scale
        after = self._added(change * jnp.where(wanted, -1 / pivot, 0), change, wanted)
        return after._replace(on=self.on ^ (here & wanted)), row * scale * scale[j], pivot * scale[j] ** 2

    def secant_terms(self, step: Vector, change: Vector) -> tuple[Vector, Vector]:
        """For a `step` that changed the gradient by `change`: the BFGS update's vector, and the step's error."""
        image = jnp.where(self.on, 0, change) - self.times(jnp.where(self.on, change, 0))
        curvature = change @ step
        bend = (curvature + change @ jnp.where(self.on, image, 0)) / (2 * curvature)
        return (image - bend * step) / curvature, jnp.where(self.on, image - step, 0)

    def corrected(self, step: Vector, terms: Vector, wanted: Bool[Array, ""]) -> "Tableau":
        """The BFGS update T + terms·stepᵀ + step·termsᵀ, if `wanted`, for a step on the variables that are on."""
        step, terms = jnp.where(wanted, step / self.scale, 0), jnp.where(wanted, terms / self.scale, 0)
        return self._added(step, terms, wanted)._added(terms, step, wanted)

    def _added(self, left: Vector, right: Vector, wanted: Bool[Array, ""]) -> "Tableau":
        def put(rows: Array, row: Vector) -> Array:
            return lax.dynamic_update_index_in_dim(rows, row, self.pending, 0)

        return self._replace(left=put(self.left, left), right=put(self.right, right), pending=self.pending + wanted)
