"""What a penalty has to state, and what it may."""

import abc
from typing import Any, ClassVar, Protocol, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, ScalarLike


class Layout(Protocol):
    """What a penalty may ask about the columns of X."""

    @property
    def count(self) -> int: ...

    @property
    def owners(self) -> np.ndarray: ...

    def spread(self, setting: str, values: Any, default: Any) -> Any: ...


class Penalty(eqx.Module):
    """A price on the coefficients, which is zero at zero. One of your own must be convex.

    A subclass states `value`, and `prox` too unless the value is differentiable everywhere. The rest is optional.

    >>> import jax.numpy as jnp, regjax as rj
    >>> class PseudoHuber(rj.Penalty):
    ...     def value(self, coef, lam):
    ...         return lam * jnp.sum(jnp.sqrt(1 + coef**2) - 1)
    """

    screens: ClassVar[bool] = False
    """Whether it states `take`, so that wide data can be solved on a few columns at a time."""
    separates: ClassVar[bool] = False
    """Whether `prox` takes an array of steps, which are equal within each set that `pooled` pools."""

    # Equinox would wrap each method as a pytree whenever it is looked up, which is a fifth of a small fit's time.
    __getattribute__ = object.__getattribute__

    @abc.abstractmethod
    def value(self, coef: Float[Array, "p ..."], lam: ScalarLike) -> Float[Array, ""]:
        """The penalty at strength `lam`."""

    def prox(self, coef: Float[Array, "p ..."], lam: ScalarLike, step: ScalarLike) -> Float[Array, "p ..."]:
        """The w that minimises ½‖w − coef‖² + step·value(w, lam)."""
        raise NotImplementedError(f"{type(self).__name__} states no proximal map")

    @property
    def smooth(self) -> bool:
        """Whether the value is differentiable everywhere, so that gradient methods can take it."""
        return type(self).prox is Penalty.prox

    def dual_norm(self, pull: Float[Array, "p ..."], least: ScalarLike) -> Float[Array, ""] | None:
        """For lam times a norm: the dual norm of `pull`, or `least` if that is larger. Without it the gap is NaN."""
        return None

    def matched(self, columns: Layout) -> Self:
        """The penalty with its settings checked against X, and laid out as one for each column."""
        return self

    def take(self, index: Int[Array, "k"]) -> Self:
        """The penalty on some columns, with the others held at zero."""
        raise NotImplementedError(f"{type(self).__name__} cannot be restricted to some columns")

    def nearness(self, pull: Float[Array, "p ..."]) -> Float[Array, "p ..."]:
        """Roughly the strength at which a coefficient under this `pull` leaves zero."""
        return jnp.abs(pull)

    def pooled(self, values: Float[Array, "p ..."]) -> Float[Array, "..."]:
        """The largest of `values` over each set of coefficients that must share a step in `prox`."""
        return jnp.max(values)
