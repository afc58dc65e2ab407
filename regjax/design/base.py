"""The one interface through which solvers see X."""

import abc

from jaxtyping import Array, Float, Int

from regjax.node import Node


class Design(Node):
    """A matrix of n rows and p columns, however it is stored."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abc.abstractmethod
    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        """X·coef."""

    @abc.abstractmethod
    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        """Xᵀ·values. JAX could derive it, but orders the operands in a way that is up to seven times slower."""

    @abc.abstractmethod
    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        """Some columns, or all, as the rows of a dense array."""

    @abc.abstractmethod
    def rows(self, index: Int[Array, "m"]) -> "Design":
        """The matrix of some rows."""
