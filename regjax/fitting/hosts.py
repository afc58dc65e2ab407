"""Keeping the hosts of a cluster in step.

Every host runs the same Python, and each collective waits for all of them. So they first compare their arguments.
From then on every check and every decision has the same outcome on each, and none is left waiting for one that raised.
"""

import re
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from regjax.arguments import is_traced

_SLOTS = 256


def on_several_hosts(array: Any) -> bool:
    return isinstance(array, jax.Array) and not is_traced(array) and not array.is_fully_addressable


def to_host(array: jax.Array) -> np.ndarray:
    """The whole of an array, on each host that holds a part of it."""
    if on_several_hosts(array) and not array.is_fully_replicated:
        everywhere = NamedSharding(array.sharding.mesh, PartitionSpec())  # type: ignore[attr-defined]
        array = jax.jit(_unchanged, out_shardings=everywhere)(array)
    return np.asarray(array)


def require_agreement(mesh: Any, arguments: Mapping[str, Any]) -> None:
    """Raises a ValueError on every host of the mesh unless they all hold the same arguments."""
    # A host may have been given names that another was not, so the table's size must not depend on them.
    slots, table = {name: zlib.crc32(name.encode()) % _SLOTS for name in arguments}, np.zeros(_SLOTS, np.uint32)
    for name, value in arguments.items():
        table[slots[name]] ^= _fingerprint(value)
    apart = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    tables = to_host(jax.make_array_from_callback((mesh.size, _SLOTS), apart, lambda _: table[None]))
    if (differs := (tables != table).any(axis=0)).any():
        raise ValueError(
            f"{' and '.join(name for name in slots if differs[slots[name]]) or 'Each keyword'} must be the same on "
            "every host. A host's own rows go in a global array, from jax.make_array_from_process_local_data"
        )


def require_same_rows(X: Any, name: str, rows: Any) -> None:
    """`require_agreement` for a choice of X's rows that each host has made for itself."""
    if on_several_hosts(X):
        require_agreement(X.sharding.mesh, {name: rows})


def _unchanged(array: jax.Array) -> jax.Array:
    return array


def _fingerprint(value: Any) -> int:
    leaves, structure = jax.tree.flatten(value, is_leaf=lambda node: isinstance(node, Mapping))
    checksum = zlib.crc32(_text(structure))
    for leaf in leaves:
        if on_several_hosts(leaf) or is_traced(leaf):
            content = _text((leaf.shape, leaf.dtype, leaf.sharding.spec if on_several_hosts(leaf) else None))
        elif isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            content = np.asarray(jax.random.key_data(leaf)).tobytes()
        elif hasattr(leaf, "__array__") and not isinstance(leaf, type):
            array = np.asarray(leaf)
            content = _text((array.shape, array.dtype)) + (
                _text(array.tolist()) if array.dtype == object else array.tobytes()
            )
        else:
            content = _text(leaf)
        checksum = zlib.crc32(content, checksum)
    return checksum


def _text(value: Any) -> bytes:
    """A value's repr, without the addresses that differ from host to host."""
    return re.sub(r"0x[0-9a-fA-F]+", "", repr(value)).encode()
