"""`sweep`: a function over a named grid, vmapped where it can be and looped where it cannot."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from regjax.alerts import ConvergenceWarning, warn
from regjax.devices import local_mesh, on_each_device
from regjax.lab.caching import Fixed, separate
from regjax.lab.labelled import Sweep
from regjax.precision import compiled
from regjax.solvers.step_sizes import positive
from regjax.solvers.verdicts import listening

# What JAX, NumPy and regjax raise when a traced number is used as a shape, a slice or a condition.
_UNTRACEABLE = (TypeError, IndexError, ValueError)
_SHOWN = 5


class _Axis(NamedTuple):
    labels: np.ndarray
    values: Any
    """What the function is given, one by one."""
    stacked: Any
    """The same as one array, or None if they are not numbers."""


def sweep(
    function: Callable[..., PyTree],
    grid: Mapping[str, Any] | None = None,
    /,
    *,
    loop: Iterable[str] = (),
    memory: float = 2**28,
    **axes: Any,
) -> Sweep:
    """Calls `function` with one keyword per axis at every point of the grid, and labels the results.

    Axes of numbers are vmapped together, in one compiled call that this host's devices share. An axis of anything
    else, such as solvers, is looped over, and so is an axis of numbers that the function needs as a shape or a
    condition. Warns with the coordinates of any fit that did not converge.

    Args:
        function: A pure function that returns any pytree of numbers, such as a fit or a dict.
        grid: The axes as a dict, for names such as "memory" that cannot be keywords here.
        loop: The names of axes to loop over, although they could be vmapped.
        memory: The bytes of working memory to allow on each device. A grid that needs more runs in chunks.
        **axes: Each a list or an array of values, or a dict from labels to values.

    >>> import regjax as rj
    >>> table = rj.sweep(lambda a, b: a * b, a=[1, 2], b=[10, 20, 30])
    >>> table.results.tolist(), table.sel(b=20).results.tolist()
    ([[10, 20, 30], [20, 40, 60]], [20, 40])
    """
    if not callable(function):
        raise ValueError(f"function must be callable, but is {function!r}")
    if repeated := axes.keys() & (grid or {}).keys():
        raise ValueError(f"the axis {min(repeated)!r} is given twice")
    space = {name: _read_axis(name, values) for name, values in {**(grid or {}), **axes}.items()}
    if not space:
        raise ValueError("sweep needs at least one axis, such as lam=[0.1, 1.0]")
    loop, memory = {loop} if isinstance(loop, str) else set(loop), positive("memory", memory)
    if unknown := loop - space.keys():
        raise ValueError(f"loop names {min(unknown)!r}, but the axes are {', '.join(space)}")

    mapped = [name for name, axis in space.items() if axis.stacked is not None and name not in loop]
    try:
        return _sweep(function, space, mapped, memory)
    except _UNTRACEABLE:
        traceable = [name for name in mapped if _can_trace(function, space, name)]
        if traceable == mapped:
            raise
    return _sweep(function, space, traceable, memory)


def _read_axis(name: str, given: Any) -> _Axis:
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise ValueError(f"the axis {name!r} must be a list of values, but is {given!r}")
    values: Any = list(given.values()) if isinstance(given, Mapping) else given if eqx.is_array(given) else list(given)
    if not len(values):
        raise ValueError(f"the axis {name!r} is empty")
    if isinstance(values, jax.Array) and jnp.issubdtype(values.dtype, jax.dtypes.prng_key):
        return _Axis(np.arange(len(values)), values, values)
    stacked: Any
    labels: np.ndarray
    numbers = eqx.is_array(values) or all(eqx.is_array_like(one) and np.ndim(one) == 0 for one in values)
    if numbers and isinstance(values[0], jax.Array) and jnp.issubdtype(values[0].dtype, jax.dtypes.prng_key):
        stacked, labels = jnp.stack(values), np.arange(len(values))
    elif numbers and (stacked := np.array(values)).ndim == 1:
        values, labels = stacked.tolist(), stacked
        stacked = stacked if stacked.dtype.kind in "iuf" else None
    else:
        stacked, labels = stacked if numbers else None, _labels(values)
    return _Axis(_labels(list(given)) if isinstance(given, Mapping) else labels, values, stacked)


def _labels(values: Any) -> np.ndarray:
    """Names where the values have distinct ones, such as their classes', and otherwise their positions."""
    if all(isinstance(value, int | float) for value in values):
        return np.array(values)
    plain = (str, int, float, tuple, type(None))
    names = [one if isinstance(one, plain) else getattr(one, "__name__", type(one).__name__) for one in values]
    if any(map(eqx.is_array, jax.tree.leaves(names))) or len(set(map(repr, names))) < len(names):
        return np.arange(len(values))
    return np.fromiter(names, object, len(names))


def _can_trace(function: Callable[..., PyTree], space: dict[str, _Axis], name: str) -> bool:
    point = {other: axis.values[0] for other, axis in space.items()}
    try:
        jax.eval_shape(lambda value: _evaluate(function, point | {name: value}), space[name].stacked[0])
    except _UNTRACEABLE:
        return False
    return True


def _evaluate(function: Callable[..., PyTree], point: dict[str, Any]) -> tuple[list[Any], Fixed, Array]:
    """The numbers in the function's result, the rest of it, and two flags.

    The first says whether every fit converged. The second leaves out runs that were only asked to take their steps.
    """
    with listening() as heard:
        result = function(**point)
    every = heard + [fit.converged for fit in _fits(result)]
    asked = heard + [fit.converged for fit in _fits(result) if getattr(fit, "has_tol", True)]
    verdicts = [jnp.all(jnp.array([jnp.all(flag) for flag in flags], bool)) for flags in (every, asked)]
    return *separate(result, eqx.is_array_like), jnp.stack(verdicts)


def _is_fit(node: Any) -> bool:
    """Whether this is a result that says if it converged: a fit, a path, a run and so on."""
    return isinstance(node, eqx.Module) and hasattr(node, "converged")


def _fits(tree: PyTree) -> Iterator[Any]:
    """The fits in a result, and those inside them, such as a cross-validation's path."""
    if _is_fit(tree):
        yield tree
    for node in jax.tree.leaves(tree, is_leaf=lambda node: node is not tree and _is_fit(node)):
        if _is_fit(node):
            yield from _fits(node)


@functools.partial(compiled, static_argnames="mesh")
def _in_chunks(fixed: Fixed, stacks: dict[str, Array], places: dict[str, Array], mesh: Any) -> PyTree:
    """The function at the points numbered in `places`, whose arrays have a row for each chunk."""
    function, looped = fixed.join([None] * len(fixed.leaves))

    def on_one(stacks: dict[str, Array], places: dict[str, Array]) -> PyTree:
        def at(place: dict[str, Array]) -> PyTree:
            return _evaluate(function, looped | {name: stacks[name][i] for name, i in place.items()})

        return lax.map(jax.vmap(at), places)

    return on_each_device(on_one, mesh)(stacks, places)


def _portable(fixed: Fixed, stacks: dict[str, Any]) -> bool:
    """Whether any device can run the function, because it reads no array that the user has put on a certain one."""
    first = {name: np.zeros((1, 1), int) for name in stacks}
    program = jax.make_jaxpr(functools.partial(inspect.unwrap(_in_chunks), mesh=None))(fixed, stacks, first)
    return not any(isinstance(array, jax.Array) and array.committed for array in [*program.consts, *stacks.values()])


def _vmapped(function: Callable[..., PyTree], looped: dict[str, Any], stacks: dict[str, Any], memory: float) -> PyTree:
    shape = tuple(map(len, stacks.values()))
    fixed, size = separate((function, looped), lambda _: False)[1], math.prod(shape)
    mesh = local_mesh(size) if jax.local_device_count() > 1 and _portable(fixed, stacks) else None
    chunks = devices = 1 if mesh is None else mesh.size
    while True:
        width = -(-size // chunks)
        padded = -(-size // (devices * width)) * devices * width
        lanes = np.minimum(np.arange(padded), size - 1).reshape(-1, width)
        places = dict(zip(stacks, np.unravel_index(lanes, shape), strict=True))
        program = _in_chunks.lower(fixed, stacks, places, mesh).compile()  # type: ignore[attr-defined]
        needed = program.memory_analysis().temp_size_in_bytes
        if needed <= memory or width == 1:
            break
        chunks = max(2 * chunks, math.ceil(1.1 * chunks * needed / memory))
    results = jax.device_get(program(fixed, stacks, places))
    return jax.tree.map(
        lambda leaf: leaf.reshape(lanes.size, *leaf.shape[2:])[:size].reshape(shape + leaf.shape[2:]), results
    )


def _sweep(function: Callable[..., PyTree], space: dict[str, _Axis], mapped: list[str], memory: float) -> Sweep:
    looped, stacks = [name for name in space if name not in mapped], {name: space[name].stacked for name in mapped}
    points = [
        dict(zip(looped, row, strict=True)) for row in itertools.product(*(space[name].values for name in looped))
    ]
    parts = [_vmapped(function, point, stacks, memory) if mapped else _evaluate(function, point) for point in points]
    fixed = parts[0][1]
    if any(part[1].structure != fixed.structure or part[1].leaves != fixed.leaves for part in parts):
        raise ValueError("function must return the same structure at every point, and only its numbers may differ")
    shape = tuple(len(space[name].labels) for name in looped + mapped)
    order = [(looped + mapped).index(name) for name in space]

    def assemble(pieces: Iterable[Any]) -> np.ndarray:
        arrays = [np.asarray(piece) for piece in pieces]
        if len({array.shape for array in arrays}) == 1:
            whole = np.stack(arrays).reshape(shape + arrays[0].shape[len(mapped) :])
        else:  # a looped axis changed the result's shape, so each point holds an array of its own
            cells = (array[place] for array in arrays for place in np.ndindex(shape[len(looped) :]))
            whole = np.fromiter(cells, object, math.prod(shape)).reshape(shape)
        return whole.transpose(*order, *range(len(order), whole.ndim))

    columns = zip(*(part[0] for part in parts), strict=True)
    results = fixed.join([None if column[0] is None else assemble(column) for column in columns])
    labels = tuple(axis.labels for axis in space.values())
    flags = assemble([part[2] for part in parts])
    table = Sweep(results, flags[..., 0], labels, tuple(space), tuple(looped))
    _warn_unconverged(table, np.argwhere(~flags[..., 1]))
    return table


def _warn_unconverged(table: Sweep, failed: np.ndarray) -> None:
    if not len(failed):
        return
    places = [
        ", ".join(f"{name}={axis[i]}" for (name, axis), i in zip(table.axes.items(), place, strict=True))
        for place in failed[:_SHOWN]
    ]
    more = f" and {len(failed) - _SHOWN} more. The result's `converged` marks them all" if len(failed) > _SHOWN else ""
    warn(f"A fit did not converge at ({'), ('.join(places)}){more}.", ConvergenceWarning)
