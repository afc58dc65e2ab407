"""What a penalty has to state, and what it may."""

import abc

import equinox as eqx
from jaxtyping import Array, Float, ScalarLike


class Penalty(eqx.Module):
    """A convex price on the coefficients, which is zero at zero.

    A subclass states `value`, and `prox` too unless the value is differentiable everywhere.
    """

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
