"""The one interface through which solvers see X."""

import abc

import equinox as eqx
import jax
from jaxtyping import Array, Float, Int


class Design(eqx.Module):
    """A matrix of n rows and p columns, however it is stored."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abc.abstractmethod
    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        """X·coef."""

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        """Xᵀ·values."""
        coef = jax.ShapeDtypeStruct((self.shape[1], *values.shape[1:]), values.dtype)
        return jax.linear_transpose(self.times, coef)(values)[0]

    @abc.abstractmethod
    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        """Some columns, or all, as the rows of a dense array."""

    @abc.abstractmethod
    def rows(self, index: Int[Array, "m"]) -> "Design":
        """The matrix of some rows."""
