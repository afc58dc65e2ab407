"""A loss from one function."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from regjax.losses.base import Loss
from regjax.losses.families import Rows, Squared
from regjax.losses.formula import Formula
from regjax.losses.polynomial import is_half_square


class Custom(Loss):
    """The loss fn(y, eta) of one row, written in `jax.numpy`. It must be convex in eta, with a continuous slope.

    `mean` is the inverse of the link, which `predict` applies. Both functions are traced here, once. The numbers that
    they close over are read now and become the loss's parameters: they may be traced, and new ones compile nothing.

    >>> import jax.numpy as jnp, regjax as rj
    >>> poisson = rj.losses.Custom(lambda y, eta: jnp.exp(eta) - y * eta, mean=jnp.exp)
    """

    formula: Formula
    inverse_link: Formula | None

    def __init__(self, fn: Callable[[Any, Any], Any], *, mean: Callable[[Any], Any] | None = None) -> None:
        self.formula = Formula.of("fn", fn, ("y", "eta"), is_half_square)
        self.inverse_link = None if mean is None else Formula.of("mean", mean, ("eta",))

    @property
    def quadratic(self) -> bool:  # type: ignore[override]
        return self.formula.program.recognised and self.inverse_link is None

    def value(self, y: Rows, eta: Rows) -> Rows:
        return Squared().value(y, eta) if self.quadratic else self.formula(y, eta)

    def mean(self, eta: Rows) -> Rows:
        return jnp.asarray(eta) if self.inverse_link is None else self.inverse_link(eta)

    def conjugate(self, y: Rows, slope: Rows) -> Rows | None:
        return Squared().conjugate(y, slope) if self.quadratic else None

    def __repr__(self) -> str:
        return f"Custom({getattr(self.formula.program.function, '__name__', 'fn')})"
