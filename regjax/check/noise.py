"""How far the gradient of one row, or of a batch, strays from the gradient of the mean loss."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, PyTree

from regjax.arguments import is_traced, require
from regjax.lab.flat import Flat, Vector, variables
from regjax.objective.problem import Problem
from regjax.precision import compiled


class GradientNoise(eqx.Module):
    """The mean and spread of the rows' gradients."""

    mean: PyTree
    """The full gradient."""
    variance: Float[Array, ""]
    """σ², the mean of ‖gᵢ − mean‖² over the rows."""
    rows: int = eqx.field(static=True)

    def batch_variance(self, size: ArrayLike, *, replace: bool = True) -> Float[Array, "..."]:
        """σ²/B for a batch of B rows drawn with replacement, and σ²/B·(n − B)/(n − 1) without."""
        size = jnp.asarray(size)
        require("size", size, (size >= 1) & (replace | (size <= self.rows)), f"be a batch of the {self.rows} rows")
        return self.variance / size * (1 if replace else (self.rows - size) / max(self.rows - 1, 1))

    def __repr__(self) -> str:
        hidden = is_traced(self.variance) or jnp.ndim(self.variance)
        return f"GradientNoise(variance={'...' if hidden else format(float(self.variance), '.6g')}, rows={self.rows})"


def gradient_noise(f: Callable[..., Any], x: PyTree, data: PyTree = None) -> GradientNoise:
    """The gradient noise σ² at x of a problem's smooth part, or of a mean loss `f(x, data)`.

    `data` is a pytree of arrays with one entry per row along their first axis, and `f` is called on one row at a time,
    as a batch of one. It works under `jit` and `vmap`.

    >>> import jax.numpy as jnp, regjax as rj
    >>> rj.check.gradient_noise(lambda w, y: jnp.mean((w - y) ** 2) / 2, 0.0, jnp.array([1.0, 5.0]))
    GradientNoise(variance=4, rows=2)
    """
    if isinstance(f, Problem):
        if data is not None or "rows" not in f.abilities:
            raise ValueError("a problem brings its own data, and its loss must be a sum over rows")
        batch_loss, data = Partial(Problem.rows, f), jnp.arange(f.n_rows)
    else:
        batch_loss, data = Partial(f), jax.tree.map(jnp.asarray, data)
    flat = Flat.of(f, x)
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(data)}
    if len(lengths) != 1 or lengths <= {(), (0,)}:
        raise ValueError(
            f"data must be arrays with the same number of rows, but their first axes are {sorted(lengths)}"
        )
    [(rows,)] = lengths

    @compiled
    def moments(batch_loss: Partial, at: Vector, data: PyTree) -> tuple[Vector, Array]:
        def gradient(batch: PyTree) -> Vector:
            return flat.free * jax.grad(lambda at: batch_loss(flat.tree(at), batch))(at)

        def spread(row: PyTree) -> Array:
            return jnp.sum((gradient(jax.tree.map(lambda leaf: leaf[None], row)) - mean) ** 2)

        mean = gradient(data)
        together = max(1, min(rows, 2**22 // len(at)))  # so that the rows' gradients are never all held at once
        return mean, jnp.mean(lax.map(spread, data, batch_size=together))

    mean, variance = moments(batch_loss, flat.x, data)
    return GradientNoise(variables(flat.tree(mean))[0], variance, rows)
