"""The data's part of the objective, from the rows themselves or from their Gram matrix."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from regjax.design import Design
from regjax.design.base import SPARE_ENTRIES
from regjax.design.sharded import mesh_of
from regjax.losses import Loss, Multinomial
from regjax.node import Node
from regjax.objective.outputs import curvature_by_row, for_each_output, joint_hessian
from regjax.precision import epsilon, matmul

Point = Float[Array, "1+p ..."]
"""The parameters in working units: the intercept, then one coefficient per column."""
Scalar = Float[Array, ""]
Rows = Float[Array, "n"]


class Dual(NamedTuple):
    """A dual point: the loss's slopes at x, moved to first order by a `step`, which may be the intercept's alone."""

    step: Point
    gradient: Point
    """Xᵀ of it."""
    slack: Callable[[Array, Scalar], Scalar]
    """The loss's share of the duality gap, or a bound on it, from how far the point is shrunk and the risk at x."""
    stir: ArrayLike = jnp.inf
    """A bound on what the step has added to `gradient`, per unit of a column's size."""


class Risk(Node):
    """The weighted mean loss as a function of the parameters."""

    @abc.abstractmethod
    def value(self, x: Point) -> Scalar: ...

    def value_and_grad(self, x: Point) -> tuple[Scalar, Point]:
        return jax.value_and_grad(self.value)(x)

    def hessian_product(self, x: Point) -> Callable[[Point], Point]:
        return jax.linearize(jax.grad(self.value), x)[1]

    @abc.abstractmethod
    def hessian(self, x: Point, index: Int[Array, "k"] | None = None) -> Float[Array, "m m"]:
        """The Hessian over all columns or those in `index`, with several outputs flattened."""

    @abc.abstractmethod
    def take(self, index: Int[Array, "k"] | None = None) -> "Risk":
        """The risk over some columns, with the others at zero, laid out for many evaluations."""

    def intercepts_step(self, x: Point) -> Float[Array, "..."]:
        """Newton's step on the intercepts alone. This is the squared loss's, whose intercepts have a curvature of 1."""
        return -self.value_and_grad(x)[1][0]

    @abc.abstractmethod
    def dual(self, x: Point, step: Point) -> Dual:
        """The dual point of this step."""

    def levelled(self, x: Point, moving: Bool[Array, "..."]) -> Dual:
        """The dual point of Newton's step on the intercepts that are `moving`."""
        return self.dual(x, jnp.where(moving, self.intercepts_step(x), 0)[None])


class RowRisk(Risk):
    """Any loss, evaluated on the rows."""

    design: Design
    loss: Loss
    """It may have been `prepared` for this y and these weights, so neither can be replaced without it."""
    y: Float[Array, "n ..."]
    weights: Float[Array, "n"]
    offset: Float[Array, "n ..."] | None

    def predictor(self, x: Point) -> Float[Array, "n ..."]:
        eta = self.design.times(x)
        return eta if self.offset is None else eta + self.offset

    def total(self, eta: Float[Array, "n ..."]) -> Scalar:
        return self.loss.total(self.y, self._tamed(eta), self.weights)

    @property
    def _inverse_weights(self) -> Float[Array, "n"]:
        return jnp.where(self.weights > 0, 1 / self.weights, 0)

    def _tamed(self, eta: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
        """A row of weight zero may be far out, where the loss overflows, and 0·∞ is NaN."""
        if self.loss.quadratic or not self.loss.by_row:
            return eta
        return eta + lax.stop_gradient(jnp.where(self.weights > 0, 0, (jnp.clip(eta, -60, 60) - eta).T).T)

    def value(self, x: Point) -> Scalar:
        if type(self.loss).total is not Loss.total:
            return self.total(self.predictor(x))
        # On few rows XLA would fuse the loss into the sum, and run it one row at a time.
        return matmul(lax.optimization_barrier(self.loss.value(self.y, self._tamed(self.predictor(x)))), self.weights)

    def value_and_grad(self, x: Point) -> tuple[Scalar, Point]:
        value, slope = jax.value_and_grad(self.total)(self.predictor(x))
        return value, self.design.transposed_times(slope)

    def hessian_product(self, x: Point) -> Callable[[Point], Point]:
        curve = self.slopes(self.predictor(x))[1]
        return lambda direction: self.design.transposed_times(curve(self.design.times(direction)))

    def gradient_at(self, eta: Float[Array, "n ..."]) -> Point:
        """The gradient at a point whose linear predictor is known."""
        return self.design.transposed_times(jax.grad(self.total)(eta))

    def slopes(self, eta: Float[Array, "n ..."]) -> tuple[Float[Array, "n ..."], Callable[[Array], Array]]:
        """The gradient in the linear predictor, and the product with its Hessian."""
        return jax.linearize(jax.grad(self.total), eta)

    def hessian(self, x: Point, index: Int[Array, "k"] | None = None) -> Float[Array, "m m"]:
        eta = self.predictor(x)
        curve = self.slopes(eta)[1]
        if self.loss.by_row and x.ndim == 1:
            return self.design.gram(curve(jnp.ones_like(eta)), index)
        if self.loss.quadratic:
            return for_each_output(self.design.gram(self.weights, index), x.shape[1])
        part = self.design if index is None else self.design.take(index)
        if self.loss.by_row:
            return joint_hessian(part, curvature_by_row(curve, eta), self.loss.contrasts)
        if x.ndim == 1 and part.factorised and part.entries <= SPARE_ENTRIES:
            if mesh_of(columns := part.columns()) is not None:  # comparing rows gathers them, so one column at a time
                return lax.map(lambda column: matmul(columns, curve(column)), columns)
            if (known := self.loss.hessian(self.y, eta, self.weights, columns)) is not None:
                return known
        size = part.shape[1] * x[0].size

        def column(j: Array) -> Array:
            unit = (jnp.arange(size) == j).astype(x.dtype).reshape(-1, *x.shape[1:])
            return part.transposed_times(curve(part.times(unit))).ravel()

        return lax.map(column, jnp.arange(size), batch_size=min(32, size))  # X may be too large to form

    def take(self, index: Int[Array, "k"] | None = None) -> "RowRisk":
        return RowRisk(self.design.take(index), self.loss, self.y, self.weights, self.offset)

    def on_rows(self, index: Int[Array, "m"]) -> "RowRisk":
        """The risk of some rows, weighted so that a uniform draw of them is unbiased."""
        weights = self.weights[index] * (len(self.weights) / len(index))
        offset = None if self.offset is None else self.offset[index]
        return RowRisk(self.design.rows(index), self.loss, self.y[index], weights, offset)

    def intercepts_step(self, x: Float[Array, "1+p K"]) -> Float[Array, "K"]:
        eta = self.predictor(x)
        slope, curve = self.slopes(eta)
        if self.loss.quadratic:
            return -slope.sum(axis=0)
        if isinstance(self.loss, Multinomial):  # the probabilities' covariance, in a third of autodiff's time
            expected = slope.T + self.weights * self.y.T
            hessian = jnp.diag(expected.sum(axis=1)) - matmul(expected * self._inverse_weights, expected.T)
        else:
            hessian = curvature_by_row(curve, eta).sum(axis=-1)
        if self.loss.contrasts:  # the slope has no part along the flat direction, so any curvature there will do
            hessian += jnp.trace(hessian) / hessian.size
        nudge = epsilon() * jnp.diag(hessian) + jnp.finfo(x.dtype).tiny ** 0.5
        return -jnp.linalg.solve(hessian + jnp.diag(nudge), slope.sum(axis=0))

    def dual(self, x: Point, step: Point) -> Dual:
        eta = self.predictor(x)
        move = jnp.broadcast_to(step, eta.shape) if len(step) == 1 else self.design.times(step)
        if self.loss.divergence:
            return self._bent_dual(x, step, eta, *self._slope_and_bend(eta), move)
        slope, curve = self.slopes(eta)
        return self._dual_of(x, step, eta, lax.optimization_barrier(slope + curve(move)))

    def levelled(self, x: Point, moving: Bool[Array, "..."]) -> Dual:
        if x.ndim > 1:
            return super().levelled(x, moving)
        eta = self.predictor(x)
        if self.loss.shift_invariant:
            return self._dual_of(x, jnp.zeros(1), eta, jax.grad(self.total)(eta))._replace(stir=0.0)
        slope, bend = self._slope_and_bend(eta)
        step = jnp.where(moving & (jnp.sum(bend) > 0), -jnp.sum(slope) / jnp.sum(bend), 0)
        stir = jnp.abs(step) * jnp.sqrt(jnp.sum(bend**2 / jnp.where(self.weights > 0, self.weights, 1)))
        return self._bent_dual(x, step[None], eta, slope, bend, step)._replace(stir=stir)

    def _slope_and_bend(self, eta: Rows) -> tuple[Rows, Rows]:
        # The barrier stops XLA from computing the exponentials again for each use.
        return lax.optimization_barrier(jax.jvp(jax.grad(self.total), (eta,), (jnp.ones_like(eta),)))

    def _bent_dual(self, x: Point, step: Point, eta: Rows, slope: Rows, bend: Rows, move: Array) -> Dual:
        """The dual point of a step that changes each row's predictor by `move`, which may be one number."""
        dual = self._dual_of(x, step, eta, slope + bend * move)
        if not self.loss.divergence:
            return dual
        pearson = jnp.sum(jnp.where(slope == 0, 0, slope**2 / bend))
        if move.ndim:
            move = jnp.where(self.weights > 0, move, 0)
            along, square = jnp.sum(slope * move), jnp.sum(bend * move**2)
        else:
            along, square = jnp.sum(slope) * move, jnp.sum(bend) * move**2

        def slack(shrink: Array, value: Scalar) -> Scalar:
            """A divergence is at most the χ² distance, which needs no logarithms, and is convex in `shrink`."""
            rest = 1 - shrink
            distance = rest**2 * pearson - 2 * rest * shrink * along + shrink**2 * square
            bound = jnp.fmin(distance, rest * value + shrink * square)
            return jnp.where(jnp.max(jnp.abs(move)) <= 1, bound, jnp.inf)

        return dual._replace(slack=slack)

    def _dual_of(self, x: Point, step: Point, eta: Float[Array, "n ..."], slope: Float[Array, "n ..."]) -> Dual:
        if self.loss.slack(self.y, eta, eta) is None:  # there will be no gap, so no pass over X is worth making
            return Dual(step, jnp.zeros_like(x), lambda *_: jnp.full((), jnp.nan, x.dtype))

        def slack(shrink: Array, value: Scalar) -> Scalar:
            rate = (shrink * slope.T * self._inverse_weights).T
            rows = self.loss.slack(self.y, self._tamed(eta), rate)
            assert rows is not None
            return matmul(jnp.where(self.weights > 0, rows, 0), self.weights)

        return Dual(step, self.design.transposed_times(slope), slack)


class GramRisk(Risk):
    """The quadratic ½xᵀ·gram·x − linear·x + constant, such as the squared loss, whose cost does not grow with the rows.

    With several outputs, `gram` is either the one that they share, or is over the flattened point.
    """

    gram: Float[Array, "m m"]
    linear: Point
    constant: Scalar

    def times(self, x: Point) -> Point:
        return matmul(self.gram, x.ravel() if len(self.gram) == x.size else x).reshape(x.shape)

    def value(self, x: Point) -> Scalar:
        return self.value_and_grad(x)[0]

    def value_and_grad(self, x: Point) -> tuple[Scalar, Point]:
        gradient = self.times(x) - self.linear  # by symmetry one product, where autodiff takes two
        value = 0.5 * jnp.sum(x * (gradient - self.linear)) + self.constant
        return value - lax.stop_gradient(jnp.minimum(value, 0)), gradient  # a perfect fit can round below zero

    def hessian_product(self, x: Point) -> Callable[[Point], Point]:
        return self.times

    def hessian(self, x: Point, index: Int[Array, "k"] | None = None) -> Float[Array, "m m"]:
        gram = self.take(index).gram
        return gram if len(self.gram) == x.size else for_each_output(gram, x.shape[1])

    def take(self, index: Int[Array, "k"] | None = None) -> "GramRisk":
        if index is None:
            return self
        flat = jnp.arange(len(self.gram)).reshape(len(self.linear), -1)[index].ravel()
        return GramRisk(self.gram[flat][:, flat], self.linear[index], self.constant)

    def dual(self, x: Point, step: Point) -> Dual:
        gradient = self.value_and_grad(x)[1]
        change = self.times(step) if len(step) == len(x) else matmul(self.gram[:, : len(step)], step)
        along, square = jnp.sum(gradient[: len(step)] * step), jnp.sum(change[: len(step)] * step)

        def slack(shrink: Array, value: Scalar) -> Scalar:  # ½‖r − shrink·(r + X·step)‖², for the residual r
            return (1 - shrink) ** 2 * value - shrink * (1 - shrink) * along + 0.5 * shrink**2 * square

        return Dual(step, gradient + change, slack)
