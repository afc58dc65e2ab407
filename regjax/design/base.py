"""The one interface through which solvers see X, and the layout that they like best."""

import abc

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.products import gram_in_chunks, thin_product, weighted_gram
from regjax.node import Node
from regjax.precision import matmul

SPARE_ENTRIES = 2**25
"""The most numbers in a second copy of X that is made only for speed."""
SMALL_CELLS = 2**22
"""The most cells, zeros included, of a sparse X that takes no more memory as an array than compiling does."""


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

    @property
    def entries(self) -> int:
        """How many numbers are stored, which is what a product costs."""
        return self.shape[0] * self.shape[1]

    @property
    def sparse(self) -> bool:
        """Whether zeros are left out, so that centring the columns would fill them in."""
        return False

    @property
    def copied(self) -> bool:
        """Whether products are quicker, and memory is left, after copying all the columns to a `Block`."""
        return self.entries <= SPARE_ENTRIES and not self.sparse

    @property
    def factorised(self) -> bool:
        """Whether all the columns may be brought together as one dense array, to be factorised."""
        return not self.sparse or self.shape[0] * self.shape[1] <= SMALL_CELLS

    def take(self, index: Int[Array, "k"] | None = None) -> "Design":
        """The matrix of some distinct columns, or all, laid out for many products.

        A sparse design takes the index −1 for an empty column.
        """
        return Block.of(self, index) if index is not None or self.copied else self

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        """Xᵀ·diag(weights)·X, over some columns or all. The weights may be negative."""
        return weighted_gram(self.columns(index), weights)

    def moments(self, weights: Float[Array, "n"]) -> tuple[Float[Array, "p"], Float[Array, "p"]]:
        """Each column's mean and variance, under weights that sum to one."""
        columns, mean = self.columns(), self.transposed_times(weights)
        return mean, jnp.sum((columns - mean[:, None]) ** 2 * weights, axis=1)

    def cross_products(
        self, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "m"] | None = None
    ) -> Float[Array, "2+p 2+p"]:
        """Σ weightᵢ·aᵢaᵢᵀ for aᵢ = (1, xᵢ, yᵢ), over all rows or those listed. A row number of n is padding."""
        return cross_products(self, y, weights, rows)


class View(Design):
    """A matrix that is computed from a `base`, and so costs what that does."""

    base: Design

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def entries(self) -> int:
        return self.base.entries

    @property
    def sparse(self) -> bool:
        return self.base.sparse


def cross_products(
    design: Design, y: Float[Array, "n"], weights: Float[Array, "n"], rows: Int[Array, "m"] | None = None
) -> Float[Array, "2+p 2+p"]:
    """`Design.cross_products`, from dense chunks of rows."""
    n, p = design.shape
    rows = jnp.arange(n) if rows is None else rows
    real = jnp.minimum(rows, n - 1)

    def chunk(start: Array, size: int) -> Array:
        index = lax.dynamic_slice_in_dim(real, start, size)
        return jnp.concatenate([jnp.ones((1, size), y.dtype), design.rows(index).columns(), y[index][None]])

    return gram_in_chunks(chunk, p + 2, jnp.where(rows < n, weights[real], 0))


class Block(Design):
    """X with its columns first, which makes both of its products read memory in order."""

    values: Float[Array, "p n"]

    @classmethod
    def of(cls, design: Design, index: Int[Array, "k"] | None = None) -> "Block":
        # The barrier stops XLA from folding the transpose back into each product.
        return cls(lax.optimization_barrier(design.columns(index)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return thin_product(coef, self.values)

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        tall = values.ndim > 1 and self.shape[0] > 4 * self.shape[1]
        return thin_product(values, self.values.T) if tall else matmul(self.values, values)

    def take(self, index: Int[Array, "k"] | None = None) -> "Block":
        return self if index is None else Block.of(self, index)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return self.values if index is None else self.values[index]

    def rows(self, index: Int[Array, "m"]) -> "Block":
        return Block(self.values[:, index])
