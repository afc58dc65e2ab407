"""Compiling a call whose arguments hold a user's functions, once for as long as they mean the same."""

import contextlib
import dis
import functools
import zlib
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree


@jax.tree_util.register_static
class Fixed:
    """What is left of a pytree without its arrays and floats, as a static argument of `jit`.

    JAX knows a function by its identity alone, so it goes on using the old value of a variable that the function reads
    and the user has since changed. Here the variables that a function reads are part of what it is known by.
    """

    def __init__(self, leaves: list[Any], structure: Any) -> None:
        self.leaves, self.structure = leaves, structure
        self.key = (structure, tuple(_fingerprint(leaf, ()) for leaf in leaves))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self.key == other.key

    def join(self, numbers: list[Any]) -> PyTree:
        """The whole pytree again."""
        leaves = [number if leaf is None else leaf for leaf, number in zip(self.leaves, numbers, strict=True)]
        return jax.tree.unflatten(self.structure, leaves)


def separate(tree: PyTree, traced: Callable[[Any], bool] | None = None) -> tuple[list[Any], Fixed]:
    """The leaves to trace, by default the arrays and floats, and all the rest."""
    leaves, structure = jax.tree.flatten(tree)
    flags = [traced(leaf) if traced else isinstance(leaf, float) or eqx.is_array(leaf) for leaf in leaves]
    numbers = [leaf if flag else None for leaf, flag in zip(leaves, flags, strict=True)]
    return numbers, Fixed([None if flag else leaf for leaf, flag in zip(leaves, flags, strict=True)], structure)


class _Same:
    """An object compared by identity, and kept alive so that no other can take its address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value is other.value


def _fingerprint(value: Any, callers: tuple[FunctionType, ...]) -> Hashable:
    if value is None or isinstance(value, int | float | str):
        return type(value).__name__, value
    if isinstance(value, np.ndarray):  # `X -= mean` changes it and keeps its identity
        return _Same(value), zlib.crc32(value.tobytes())
    if isinstance(value, functools.partial):
        parts = (value.func, *value.args, *value.keywords.values())
        return _Same(value), tuple(_fingerprint(part, callers) for part in parts)
    if not isinstance(value, FunctionType) or value in callers:
        return _Same(value)
    code, names = value.__code__, _reads(value.__code__)
    read = []
    for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            read.append(cell.cell_contents if name in names else None)
    if not callers or value.__globals__ is callers[0].__globals__:  # a library's globals are not the user's to assign
        read += [value.__globals__.get(name) for name in names if name not in code.co_freevars + code.co_cellvars]
    return _Same(value), tuple(_fingerprint(part, (*callers, value)) for part in read)


@functools.lru_cache(maxsize=1024)
def _reads(code: CodeType) -> tuple[str, ...]:
    """The outer variables that the code, or code inside it, reads and does not itself assign."""
    instructions = list(dis.get_instructions(code))
    names = {one.argval for one in instructions if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    names.update(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _reads(inner))
    return tuple(sorted(names - {one.argval for one in instructions if one.opname in ("STORE_GLOBAL", "STORE_DEREF")}))
