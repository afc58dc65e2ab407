"""A pure function of any pytree, with the interface of a problem."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PyTree, ScalarLike

from regjax.lab.passes import mark_pass
from regjax.objective.certificate import DEFAULT_TOL
from regjax.objective.risk import Scalar
from regjax.precision import epsilon
from regjax.solvers.trees import difference, inner


class Cost(eqx.Module):
    """function(x, *args), or with `data` the mean over its rows of function(x, *row, *args). All of it is smooth."""

    function: Callable[..., Any]
    data: tuple[PyTree, ...] | None
    args: tuple[Any, ...]
    start: PyTree
    rest: PyTree
    """The leaves of the user's pytree that are not parameters, such as a network's activation."""
    noise: ScalarLike = 0.0
    """A change of value too large to be rounding."""
    slope: ScalarLike = 1.0
    """The norm of the gradient that `tol` multiplies."""

    def gauged(self) -> "Cost":
        """The cost with its sizes measured at the start."""
        value, gradient = self.smooth_value_and_grad(self.start)
        # Neither a cost in tiny units nor a start far up a steep wall may make a large gradient look small.
        slope = jnp.minimum(_norm(gradient), 1)
        return dataclasses.replace(self, noise=epsilon() ** 0.5 * jnp.abs(value), slope=slope)

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset({"smooth", "elastic"} if self.data is None else {"smooth", "elastic", "rows"})

    @property
    def n_rows(self) -> int:
        return len(jax.tree.leaves(self.data)[0])

    def __call__(self, x: PyTree) -> Scalar:
        return self.value(x)

    def value(self, x: PyTree) -> Scalar:
        return self.smooth(x)

    def smooth(self, x: PyTree) -> Scalar:
        mark_pass(1.0)
        return self._one(x, ()) if self.data is None else self._mean(x, self.data)

    def nonsmooth(self, x: PyTree) -> Scalar:
        return jnp.zeros(())

    def prox(self, x: PyTree, step: ArrayLike) -> PyTree:
        return x

    def smooth_value_and_grad(self, x: PyTree) -> tuple[Scalar, PyTree]:
        return jax.value_and_grad(self.smooth)(x)

    def rows(self, x: PyTree, index: Int[Array, "m"]) -> Scalar:
        """The mean cost of the rows in `index`."""
        mark_pass(len(index) / self.n_rows)
        return self._mean(x, jax.tree.map(lambda column: column[index], self.data))

    def optimal(self, x: PyTree, tol: ScalarLike = DEFAULT_TOL, gradient: PyTree = None) -> Bool[Array, ""]:
        """Whether the gradient's norm is at most `tol`, and at most `tol` times its norm at the start."""
        return _norm(jax.grad(self.smooth)(x) if gradient is None else gradient) <= tol * self.slope

    def converged(self, x: PyTree, tol: ScalarLike) -> Bool[Array, ""]:
        """Whether x is optimal, or its gradient is no more than rounding x would change it by."""
        gradient = jax.grad(self.smooth)(x)
        nudged = jax.tree.map(lambda leaf: leaf * (1 + 8 * float(jnp.finfo(leaf.dtype).eps)), x)
        floor = _norm(difference(jax.grad(self.smooth)(nudged), gradient))
        return self.optimal(x, tol, gradient) | (jnp.isfinite(floor) & (_norm(gradient) <= floor))

    def whole(self, x: PyTree) -> PyTree:
        """The user's pytree with these parameters."""
        return x if self.rest is None else eqx.combine(x, self.rest)

    def _one(self, x: PyTree, row: tuple[PyTree, ...]) -> Scalar:
        value = self.function(self.whole(x), *row, *self.args)
        if not eqx.is_array_like(value) or jnp.size(value) != 1 or jnp.iscomplexobj(value):
            found = jax.typeof(value).str_short() if eqx.is_array_like(value) else f"a {type(value).__name__}"
            raise ValueError(f"f must return one real number, but returns {found}")
        return jnp.asarray(value, float).reshape(())

    def _mean(self, x: PyTree, data: tuple[PyTree, ...]) -> Scalar:
        return jnp.mean(jax.vmap(lambda row: self._one(x, row))(data))


def _norm(tree: PyTree) -> Scalar:
    return jnp.sqrt(inner(tree, tree))
