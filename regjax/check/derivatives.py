"""A derivative by hand against the one from autodiff, with finite differences as the referee."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from regjax.check.differences import ladders
from regjax.check.verdict import Verdict
from regjax.lab.flat import Flat, Vector, variables
from regjax.lab.hessian import as_matrix, hessian_product
from regjax.precision import compiled, epsilon

REFEREED = 32
"""The most entries, beside the worst, that finite differences look at. Each costs dozens of values of f."""


class Agreement(Verdict):
    """How two derivatives compare at the entry where they differ most."""

    error: float
    """The relative difference there. An entry that is zero to rounding is measured against that rounding."""
    worst: str = eqx.field(static=True)
    """The entry's name, such as `x['w'][2]`. A Hessian's has two."""
    by_hand: float
    autodiff: float
    numerical: float
    culprit: str | None = eqx.field(static=True)
    """"by_hand", "autodiff" or "both", as finite differences see it. None if all is well or they cannot tell."""

    __repr__ = Verdict.__repr__


def gradient(
    f: Callable[[PyTree], Any], by_hand: Callable[[PyTree], PyTree], x: PyTree, *, tol: float | None = None
) -> Agreement:
    """Compares `by_hand(x)`, which has x's structure, with `jax.grad(f)(x)`, entry by entry.

    `tol` is relative: 10⁻⁶, or 10⁻³ in 32-bit mode. Check at a point with no zeros, since a zero hides every term that
    it multiplies.

    >>> import jax.numpy as jnp, regjax as rj
    >>> result = rj.check.gradient(lambda w: jnp.sum(w**3), lambda w: 3 * w, jnp.array([1.0, 2.0]))
    >>> result.ok, result.worst, result.culprit
    (False, 'x[1]', 'by_hand')
    """
    flat = Flat.of(f, x)
    return compare(flat, jax.grad(flat), flat.vector("by_hand", by_hand(flat.tree(flat.x))), tol)


def hessian(
    f: Callable[[PyTree], Any], by_hand: Callable[[PyTree], PyTree], x: PyTree, *, tol: float | None = None
) -> Agreement:
    """Compares `by_hand(x)` with `jax.hessian(f)(x)`, entry by entry.

    `by_hand` returns what `jax.hessian` would, or one square matrix over x's entries in the order of `jax.tree.leaves`.
    """
    flat = Flat.of(f, x)
    size, shapes = flat.x.size, list(flat.shapes.values())
    blocks = jax.tree.leaves(variables(by_hand(flat.tree(flat.x)))[0])
    found = [block.shape for block in blocks]
    if found == [(size, size)]:
        matrix = blocks[0]
    elif found == [row + column for row in shapes for column in shapes]:
        sizes, pieces = [int(np.prod(shape)) for shape in shapes], iter(blocks)
        matrix = np.block([[np.reshape(next(pieces), (row, column)) for column in sizes] for row in sizes])
    else:
        raise ValueError(f"by_hand must return a {size}×{size} matrix, or jax.hessian's blocks, but returned {found}")
    return compare(flat, lambda at: as_matrix(hessian_product(flat, at), size), matrix, tol)


def compare(flat: Flat, derivative: Callable[[Vector], Array], by_hand: Any, tol: float | None) -> Agreement:
    tol = max(1e-6, min(1e-3, 1e4 * epsilon())) if tol is None else tol
    if not tol > 0:
        raise ValueError(f"tol must be positive, but is {tol}")
    if not np.isfinite(value := compiled(flat.__call__)(flat.x)):
        raise ValueError(f"f must be finite at x, but is {value}")
    derivative = compiled(derivative)
    hand, auto = np.asarray(by_hand, float), np.asarray(derivative(flat.x), float)
    floor = rounding(derivative, flat.x, auto) / tol
    with np.errstate(invalid="ignore"):
        errors = np.abs(hand - auto) / np.maximum(np.maximum(np.abs(hand), np.abs(auto)), floor)
    errors = np.where(np.isnan(errors), np.inf, errors)

    sample = np.random.default_rng(0).choice(errors.size, min(errors.size, REFEREED), replace=False)
    entries = np.column_stack(np.unravel_index(np.append(np.argmax(errors), sample), errors.shape))
    referees = dict(zip(map(tuple, entries), ladders(flat, entries), strict=True))
    entry = tuple(entries[0])
    agree = bool(errors[entry] <= tol)
    refuted = [place for place, ladder in referees.items() if agree and ladder.refutes(auto[place], floor[place])]
    entry = refuted[0] if refuted else entry
    numerical, doubt = referees[entry].best()
    error, name = float(errors[entry]), ", ".join(flat.name(int(index)) for index in entry)
    if agree and not refuted:
        culprit, message = None, f"the formula matches autodiff to {error:.1e}, relative"
    else:
        culprit = "both" if refuted else blame(hand[entry], auto[entry], numerical, doubt)
        error = abs(numerical - hand[entry]) / max(abs(numerical), abs(hand[entry])) if refuted else error
        message = (
            f"at {name} the formula gives {hand[entry]:.9g}, autodiff {auto[entry]:.9g} and finite differences "
            f"{numerical:.9g}. {RULINGS[culprit]}"
        )
    numbers = float(hand[entry]), float(auto[entry]), numerical
    return Agreement(agree and not refuted, message, float(error), name, *numbers, culprit)


RULINGS = {
    "by_hand": "The formula is wrong.",
    "autodiff": "Autodiff is wrong: look for a kink, a custom rule, stop_gradient, or a NaN inside jnp.where.",
    "both": "Neither matches the values of f: look for a kink, a custom rule or stop_gradient.",
    None: "Finite differences cannot tell which is right.",
}


def blame(hand: float, auto: float, numerical: float, doubt: float) -> str | None:
    hand_miss, auto_miss = np.nan_to_num(np.abs(np.array([hand, auto]) - numerical), nan=np.inf, posinf=np.inf)
    if not max(hand_miss, auto_miss) > 10 * doubt:
        return None
    if min(hand_miss, auto_miss) > 10 * doubt + 1e-3 * abs(numerical):
        return "both"
    return "by_hand" if hand_miss > auto_miss else "autodiff"


def rounding(derivative: Callable[[Vector], Array], x: Vector, value: np.ndarray) -> Float[np.ndarray, "..."]:
    """How far rounding can move each entry, seen by shaking the last digits of x.

    Near a minimum every entry is what is left of terms that cancel, so its own size says nothing about its error.
    """
    changes = []
    for unit in np.random.default_rng(0).uniform(-1, 1, (4, x.size)):
        # All points lie on one side of x, so a kink at x does not pass for noise.
        slight = 4 * epsilon() * unit * np.where(x == 0, 1, x)
        firm = unit * np.where(x == 0, epsilon() ** 0.85, epsilon() ** 0.65 * x)
        a, b, c, d, e = (np.asarray(derivative(x + move)) for move in (slight, 2 * slight, firm, 2 * firm, 3 * firm))
        with np.errstate(invalid="ignore"):
            # A firmer shake reaches terms that barely depend on x, and a second difference leaves their rounding.
            changes += [np.abs(b - a), np.abs(e - 2 * d + c)]
    noise = np.max(changes, axis=0, where=np.isfinite(changes), initial=0)
    # An entry that does not stand clear of the noise, or does not move at all, may be what is left of far larger terms.
    largest = np.max(np.abs(value), where=np.isfinite(value), initial=0)
    unseen = np.where((noise > 0) & (np.abs(value) > 1e3 * noise), 0, epsilon() * largest)
    return 16 * (noise + unseen) + np.finfo(float).tiny
