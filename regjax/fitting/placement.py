"""Letting a public function take an X that lies on a mesh of devices or in a file, and leaving it there."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from regjax.arguments import is_traced
from regjax.design.sharded import mesh_of, row_axes
from regjax.design.tiles import is_mapped
from regjax.fitting.hosts import on_several_hosts, require_agreement, to_host
from regjax.fitting.mapped import Mapped, require_room, streams

Function = TypeVar("Function", bound=Callable[..., Any])


def at_any_scale(function: Function) -> Function:
    """A function with an argument X, made to take one that is sharded or memory-mapped."""
    return _placing(function, files=True)


def on_any_mesh(function: Function) -> Function:
    """`at_any_scale` for a function that reads X too often to leave it in a file."""
    return _placing(function, files=False)


def _placing(function: Function, files: bool) -> Function:
    names = [p.name for p in inspect.signature(function).parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    place = names.index("X")

    @functools.wraps(function)
    def placed(*args: Any, **keywords: Any) -> Any:
        X: Any = args[place] if place < len(args) else keywords.get("X")
        if not is_mapped(X) and mesh_of(X) is None:
            return function(*args, **keywords)
        inspect.signature(function).bind(*args, **keywords)
        arguments = dict(zip(names, args, strict=False)) | keywords
        if not is_mapped(X):
            return _on_mesh(function, arguments)
        if files and streams(X, arguments):
            arguments["X"] = Mapped.of(X)
        else:
            require_room(X)
        return jax.block_until_ready(function(**arguments))

    return cast(Function, placed)


def _on_mesh(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Calls the function with X on automatic axes, where XLA places each step, and all else on the host."""
    X, mesh, context = arguments["X"], mesh_of(arguments["X"]), jax.sharding.get_abstract_mesh()
    transformed = is_traced(list(arguments.values()))
    if is_traced(X, jnp.zeros(()) + 0) or (transformed and not context.empty):  # `jit` traces even constants
        return _traced(function, arguments) if AxisType.Explicit in mesh.axis_types else function(**arguments)
    with contextlib.nullcontext() if context.empty else jax.set_mesh(None):  # type: ignore[arg-type]
        automatic = Mesh(mesh.devices, mesh.axis_names, axis_types=(AxisType.Auto,) * len(mesh.axis_names))
        if on_several_hosts(X):
            require_agreement(automatic, arguments)
        rows = NamedSharding(automatic, PartitionSpec(row_axes(X)) if X.ndim else PartitionSpec())
        others = {name: _off_mesh(arguments[name], False) for name in sorted(arguments) if name != "X"}
        result = function(X=jax.device_put(X, rows), **others)
        if transformed:
            return result
        if mesh_of(result) is not None and not result.is_fully_replicated:  # predictions stay beside their rows
            return jax.device_put(result, NamedSharding(mesh, result.sharding.spec))
        return _off_mesh(result, on_several_hosts(X) or not context.empty)


def _traced(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    arrays, rest = eqx.partition(arguments, lambda leaf: isinstance(leaf, jax.Array))
    call = jax.sharding.auto_axes(lambda arrays: function(**eqx.combine(arrays, rest)), out_sharding=PartitionSpec())
    with jax.sharding.use_abstract_mesh(mesh_of(arguments["X"]).abstract_mesh):
        return call(arrays)


def _off_mesh(tree: Any, settle: bool) -> Any:
    """The tree with ordinary arrays, which mix with those of any mesh and which each host can read alone.

    A result may put off some work on the rows until it is asked for. To `settle` is to do that now.
    """

    def plain(node: Any) -> Any:
        if hasattr(node, "holding"):
            node = node._settled_if_possible() if settle else node
            return jax.tree.map(plain, node).holding(None if settle else getattr(node, "_freedom", None))
        if mesh_of(node) is None or is_traced(node):
            return node
        if jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key):
            return jax.random.wrap_key_data(plain(jax.random.key_data(node)), impl=jax.random.key_impl(node))
        return jnp.asarray(to_host(node))

    return jax.tree.map(plain, tree, is_leaf=lambda node: hasattr(node, "holding"))
