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


def gradient_noise(f: Callable[..., Any], x: PyTree, *, rows: PyTree = None) -> GradientNoise:
    """The gradient noise σ² at x of a problem's smooth part, or of the mean over `rows` of f(x, *row).

    As in `rj.minimize`, `rows` is an array with one entry per row, or a tuple of them. It works under `jit` and `vmap`.

    >>> import jax.numpy as jnp, regjax as rj
    >>> rj.check.gradient_noise(lambda w, y: (w - y) ** 2 / 2, 0.0, rows=jnp.array([1.0, 5.0]))
    GradientNoise(variance=4, rows=2)
    """
    if isinstance(f, Problem):
        if rows is not None or "rows" not in f.abilities:
            raise ValueError("a problem holds its own rows, and its loss must be a sum over them")
        row_loss, rows = Partial(Problem.rows, f), jnp.arange(f.n_rows)[:, None]
    else:
        row_loss = Partial(f)
    parts = () if rows is None else rows if isinstance(rows, tuple) else (rows,)
    parts = jax.tree.map(jnp.asarray, parts, is_leaf=lambda node: isinstance(node, list))
    lengths = {len(part) if part.ndim else 0 for part in jax.tree.leaves(parts)}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"rows must be arrays with one length that is not 0, but the lengths are {sorted(lengths)}")
    flat, [count] = Flat.of(f, x), lengths

    @compiled
    def moments(row_loss: Partial, at: Vector, parts: PyTree) -> tuple[Vector, Array]:
        def loss(at: Vector, row: PyTree) -> Array:
            return row_loss(flat.tree(at), *row)

        def spread(row: PyTree) -> Array:
            return jnp.sum((flat.free * jax.grad(loss)(at, row) - mean) ** 2)

        mean = flat.free * jax.grad(lambda at: jnp.mean(jax.vmap(loss, (None, 0))(at, parts)))(at)
        together = max(1, min(count, 2**22 // len(at)))  # so that the rows' gradients are never all held at once
        return mean, jnp.mean(lax.map(spread, parts, batch_size=together))

    mean, variance = moments(row_loss, flat.x, parts)
    return GradientNoise(variables(flat.tree(mean))[0], variance, count)
