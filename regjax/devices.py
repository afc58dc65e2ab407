"""Running one function on many items in a single compiled call, shared out among this host's devices."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from regjax import precision

SPARE_BYTES = 2**29


def cores() -> int:
    """How many of the host's cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spare_bytes() -> int:
    """The working memory that a batch may take on one device."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit", 0) // 3 or SPARE_BYTES


def local_mesh(count: int, shared: PyTree = None) -> Mesh | None:
    """A mesh for `count` items whose devices each get a copy of `shared`, or None if one device is all there is."""
    if jax.local_device_count() == 1 or not jax.sharding.get_abstract_mesh().empty:
        return None
    if not precision.accelerated():  # the devices of a CPU share its memory
        count = min(count, 1 + SPARE_BYTES // max(sum(np.size(leaf) * 8 for leaf in jax.tree.leaves(shared)), 1))
    devices = jax.local_devices()[:count]
    return Mesh(np.array(devices), ("items",), axis_types=(AxisType.Auto,)) if len(devices) > 1 else None


def in_lanes(function: Callable[[PyTree], PyTree], items: PyTree, width: int) -> PyTree:
    """`function` along the items' first axis, on at most `width` of them at a time."""
    count = len(jax.tree.leaves(items)[0])
    if width <= 1:  # which keeps each `cond` a real branch
        return lax.map(function, items)
    rounds = -(-count // width)
    places = np.minimum(np.arange(rounds * -(-count // rounds)), count - 1).reshape(rounds, -1)  # the last is padded
    results = lax.map(jax.vmap(function), jax.tree.map(lambda leaf: jnp.asarray(leaf)[places], items))
    return jax.tree.map(lambda leaf: leaf.reshape(places.size, *leaf.shape[2:])[:count], results)


def on_each_device(function: Callable[[PyTree, PyTree], PyTree], mesh: Mesh | None) -> Callable[..., PyTree]:
    """function(shared, items), with the items' first axis split over the mesh. The devices never talk to each other."""
    if mesh is None:
        return function
    split = PartitionSpec(mesh.axis_names)
    return jax.shard_map(function, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False)


def mapped(
    function: Callable[..., PyTree], options: Any, shared: PyTree, items: PyTree, width: int, mesh: Mesh | None
) -> PyTree:
    """function(options, shared, item) along the items' first axis. It compiles once for equal `options`."""
    if mesh is None:
        return _mapped(function, options, shared, items, width, None)
    count = len(jax.tree.leaves(items)[0])
    places = np.minimum(np.arange(mesh.size * -(-count // mesh.size)), count - 1)
    items = jax.tree.map(lambda leaf: np.asarray(leaf)[places], items)
    shared = jax.device_put(shared, NamedSharding(mesh, PartitionSpec()))
    results = jax.device_get(_mapped(function, options, shared, items, width, mesh))
    return jax.device_put(jax.tree.map(lambda leaf: leaf[:count], results))


@functools.partial(precision.compiled, static_argnames=("function", "options", "width", "mesh"))
def _mapped(
    function: Callable[..., PyTree], options: Any, shared: PyTree, items: PyTree, width: int, mesh: Mesh | None
) -> PyTree:
    def on_one(shared: PyTree, items: PyTree) -> PyTree:
        return in_lanes(functools.partial(function, options, shared), items, width)

    return on_each_device(on_one, mesh)(shared, items)
