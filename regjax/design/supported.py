"""A view of X for coefficients that are known to be zero outside a few columns."""

from jaxtyping import Array, Float, Int

from regjax.design.base import Design


class Supported(Design):
    """`whole`, whose product with such coefficients reads only a copy of the columns in `index`."""

    whole: Design
    part: Design
    index: Int[Array, "k"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape

    @property
    def sparse(self) -> bool:
        return self.whole.sparse

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return self.part.times(coef[self.index])

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return self.whole.transposed_times(values)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return self.whole.columns(index)

    def rows(self, index: Int[Array, "m"]) -> "Supported":
        return Supported(self.whole.rows(index), self.part.rows(index), self.index)

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        return self.whole.gram(weights, index)
