"""Drawing the rows of a mini-batch."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from regjax.solvers.step_sizes import count


class Deal(NamedTuple):
    drawn: Int[Array, ""]
    order: Int[Array, "n"] | None


class Batches(eqx.Module):
    """Rows drawn with replacement, or dealt from a fresh shuffle for each pass. Either way a batch is unbiased."""

    key: Array
    size: int = eqx.field(static=True)
    replace: bool = eqx.field(static=True)

    def __init__(self, size: int, key: Any, replace: bool) -> None:
        self.size, self.key, self.replace = count("batch_size", size, 1), _as_key(key), bool(replace)

    def begin(self, n: int) -> Deal:
        if not self.replace and self.size > n:
            raise ValueError(f"batch_size must not exceed the {n} rows without replacement, but is {self.size}")
        return Deal(jnp.zeros((), int), None if self.replace else jnp.arange(n))

    def draw(self, n: int, deal: Deal) -> tuple[Int[Array, "m"], Deal]:
        key = jax.random.fold_in(self.key, deal.drawn)
        if self.replace:
            return jax.random.randint(key, (self.size,), 0, n), Deal(deal.drawn + 1, None)
        place = deal.drawn % (n // self.size)  # the few rows left over sit out this pass
        order = lax.cond(place == 0, lambda: jax.random.permutation(key, n), lambda: deal.order)
        return lax.dynamic_slice_in_dim(order, place * self.size, self.size), Deal(deal.drawn + 1, order)


def _as_key(key: Any) -> Array:
    given = key if isinstance(key, jax.Array) else np.asarray(key)
    if given.shape == () and jnp.issubdtype(given.dtype, jax.dtypes.prng_key):
        return key
    if given.shape == () and jnp.issubdtype(given.dtype, jnp.integer):
        return jax.random.key(key)
    if given.shape == (2,) and given.dtype == np.uint32:
        return jax.random.wrap_key_data(key)
    raise ValueError(f"key must be one JAX random key or an integer seed, but is {key!r}")
