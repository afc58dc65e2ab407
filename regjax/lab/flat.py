"""A function of a pytree, seen as a function of one vector whose entries have names."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PyTree

from regjax.arguments import require_finite
from regjax.objective.problem import Problem

Vector = Float[Array, "p"]


def outside_modules(function: Callable[[Any], Any], tree: PyTree) -> PyTree:
    """`function` of each leaf that no equinox module holds. A module's plain numbers are settings, and stay."""

    def is_module(node: Any) -> bool:
        return isinstance(node, eqx.Module)

    return jax.tree.map(lambda node: node if is_module(node) else function(node), tree, is_leaf=is_module)


def variables(tree: PyTree) -> tuple[PyTree, PyTree]:
    """The leaves that vary, and the rest. Inside an equinox model only arrays of floats vary; outside, any number."""

    def widen(leaf: Any) -> Any:
        return jnp.asarray(leaf, float) if eqx.is_array_like(leaf) and not np.iscomplexobj(leaf) else leaf

    varying, rest = eqx.partition(outside_modules(widen, tree), eqx.is_inexact_array)
    return jax.tree.map(widen, varying), rest


@dataclasses.dataclass(frozen=True)
class Flat:
    """`f` near `x`, with the parameters laid end to end in the order of `jax.tree.leaves`."""

    f: Callable[[PyTree], Any]
    x: Vector
    tree: Callable[[Vector], PyTree]
    """Rebuilds the caller's structure from a vector."""
    shapes: dict[str, tuple[int, ...]]
    """Each leaf's shape, by its name."""

    @classmethod
    def of(cls, f: Callable[[PyTree], Any], x: PyTree) -> "Flat":
        varying, rest = variables(x)
        shapes = {}
        for path, leaf in jax.tree.leaves_with_path(varying):
            name = "x" + jax.tree_util.keystr(path)
            if jnp.iscomplexobj(leaf):
                raise ValueError(f"{name} must hold real numbers, but is complex")
            require_finite(name, leaf)
            shapes[name] = leaf.shape
        vector, unravel = ravel_pytree(varying)
        if not vector.size:
            raise ValueError("x must hold at least one number")
        if isinstance(f, Problem) and list(shapes.values()) != [f.start.shape]:
            raise ValueError(f"x must have the shape of problem.start, {f.start.shape}. See problem.join(coef, b)")
        return cls(f, vector, lambda vector: eqx.combine(unravel(vector), rest), shapes)

    def __call__(self, vector: Vector) -> Float[Array, ""]:
        value = jnp.asarray(self.f(self.tree(vector)), float)
        if value.shape:
            raise ValueError(f"f must return one number, but returned shape {value.shape}")
        return value

    @property
    def free(self) -> Bool[Array, "p"]:
        """The entries that may move: all, except those that a problem pins, such as an intercept that is off."""
        if isinstance(self.f, Problem):
            return (self.f.regulariser.lower < self.f.regulariser.upper).ravel()
        return jnp.ones(self.x.shape, bool)

    def name(self, index: int) -> str:
        """How the caller would write one entry, such as x['w'][2]."""
        for name, shape in self.shapes.items():
            if index < (size := int(np.prod(shape))):
                return f"{name}[{', '.join(map(str, np.unravel_index(index, shape)))}]" if shape else name
            index -= size
        raise IndexError(index)

    def vector(self, name: str, tree: PyTree) -> Vector:
        """A pytree with x's shapes, laid out as x is."""
        leaves = jax.tree.leaves(variables(tree)[0])
        found, wanted = [leaf.shape for leaf in leaves], list(self.shapes.values())
        if found != wanted:
            raise ValueError(f"{name} must return arrays of x's shapes, {wanted}, but returned {found}")
        return ravel_pytree(leaves)[0]
