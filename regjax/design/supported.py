"""Views of X whose product with coefficients costs less, from what is known of those coefficients."""

from jaxtyping import Array, Float, Int

from regjax.design.base import Design, View


class _Shortcut(View):
    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return self.base.transposed_times(values)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        return self.base.columns(index)

    def rows(self, index: Int[Array, "m"]) -> Design:
        return self.base.rows(index)

    def take(self, index: Int[Array, "k"] | None = None) -> Design:
        return self.base.take(index)

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        return self.base.gram(weights, index)


class Supported(_Shortcut):
    """`base`, for coefficients that are zero outside `index`. It reads only `part`, a copy of those columns."""

    part: Design
    index: Int[Array, "k"]

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return self.part.times(coef[self.index])


class Evaluated(_Shortcut):
    """`base`, with its `product` at one `point`. XLA merges repeats of a dense product, but not of a sparse one."""

    point: Float[Array, "p ..."]
    product: Float[Array, "n ..."]

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return self.product if coef is self.point else self.base.times(coef)
