"""Turning a caller's argument into a checked array. Traced values pass through, since they hold no numbers yet."""

from typing import Any

import jax
import numpy as np

from regjax.precision import untransformed


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is being transformed by `jit`, `vmap` or `grad`."""
    return not untransformed() and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def frozen(tree: Any) -> Any:
    """The tree with no derivatives. Under a plain `jax.grad` its leaves are then ordinary numbers again."""
    if not is_traced(tree):
        return tree
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if is_traced(leaf) else leaf, tree)


def as_floats(name: str, value: Any, *, copy: bool = True) -> Any:
    """`value` as a float64 NumPy array, or as a JAX array of floats if it is traced."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("it holds complex numbers")
        if np.ma.is_masked(value):
            return np.ma.filled(value.astype(float), np.nan)
        if not isinstance(value, jax.core.Tracer):
            return np.array(value, dtype=float, copy=copy or None)
    except jax.errors.TracerArrayConversionError:
        pass  # a list with traced entries
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    return jax.numpy.asarray(value, dtype=float)


def as_number(name: str, value: Any) -> Any:
    """`value` as one float, or as a JAX scalar if it is traced."""
    number = as_floats(name, value)
    if number.ndim:
        raise ValueError(f"{name} must be one number, but has shape {number.shape}")
    return number if is_traced(number) else float(number)


def spelt(value: float) -> str:
    """A number as a message shows it."""
    return "NaN" if np.isnan(value) else f"{value:g}".replace("inf", "infinity")


def require(name: str, values: Any, valid: Any, rule: str, columns: tuple[str, ...] | None = None) -> None:
    """Raises a ValueError that gives the rule and the first entry of `values` at which `valid` is false."""
    if isinstance(valid, jax.core.Tracer) or np.all(valid):
        return
    wrong = np.argwhere(~np.asarray(valid))
    first = tuple(wrong[0])
    shown = spelt(np.asarray(values)[first])
    place = ""
    if len(first) == 1:
        place = f" at index {first[0]}"
    elif len(first) == 2:
        place = f" at row {first[0]}, column {first[1] if columns is None else repr(columns[first[1]])}"
    others = f" (and {len(wrong) - 1} more)" if len(wrong) > 1 else ""
    raise ValueError(f"{name} must {rule}, but {'has' if first else 'is'} {shown}{place}{others}")


def require_finite(name: str, values: Any, columns: tuple[str, ...] | None = None) -> None:
    if not isinstance(values, jax.core.Tracer):
        require(name, values, np.isfinite(values), "be finite", columns)
