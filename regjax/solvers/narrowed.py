"""A solver's passes over X in float32, which halves the memory that they read, with float64's answers."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, ScalarLike

from regjax.design import Block
from regjax.objective.problem import Problem
from regjax.objective.risk import Point, RowRisk, Scalar
from regjax.precision import epsilon
from regjax.solvers.base import Solver

LEAST_TOL = 1e-4
"""The tightest `tol` that it suits."""
ERROR = 0.04
"""The share of that which the error of its gradients may reach. Twice as much is taken off `tol`."""


class _Single(Block):
    """A block in float32, whose products take and give the working dtype."""

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        return super().times(coef.astype(jnp.float32)).astype(coef.dtype)

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return super().transposed_times(values.astype(jnp.float32)).astype(values.dtype)

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        return super().gram(weights.astype(jnp.float32), index).astype(weights.dtype)


class Anchor(NamedTuple):
    """What is known in full precision at one point."""

    x: Point
    eta: Float[Array, "n ..."]
    slope: Float[Array, "n ..."]
    gradient: Point

    @classmethod
    def at(cls, risk: RowRisk, x: Point) -> "Anchor":
        eta = risk.predictor(x)
        slope = jax.grad(risk.total)(eta)
        return cls(x, eta, slope, risk.design.transposed_times(slope))


class _Anchored(RowRisk):
    """The risk from its design's products with changes since an anchor, so that their rounding shrinks with those."""

    anchor: Anchor

    def predictor(self, x: Point) -> Float[Array, "n ..."]:
        return self.anchor.eta + self.design.times(x - self.anchor.x)

    def value_and_grad(self, x: Point) -> tuple[Scalar, Point]:
        value, slope = jax.value_and_grad(self.total)(self.predictor(x))
        change = self.design.transposed_times(slope - self.anchor.slope)
        if self.loss.contrasts:  # rounding along a direction with no curvature would send Newton's method far along it
            change -= change.mean(axis=1, keepdims=True)
        return value, self.anchor.gradient + change


class NarrowedState(NamedTuple):
    inner: Any
    design: _Single
    anchor: Anchor
    drift: Scalar
    steps: Int[Array, ""]  # at this strength


class Narrowed(Solver):
    """`inner`, on a float32 copy of the columns. The anchor moves whenever the rounding could begin to matter.

    Columns so collinear that a float32 Hessian is no guide make it give up.
    """

    max_steps = 3000
    provisional = True

    inner: Solver

    @property
    def curved(self) -> bool:  # type: ignore[override]
        return self.inner.curved

    @property
    def lays_out(self) -> bool:
        return False  # it makes its own copy

    def init(self, problem: Problem, x: Point) -> NarrowedState:
        assert isinstance(problem.risk, RowRisk)
        design = _Single(lax.optimization_barrier(problem.risk.design.columns().astype(jnp.float32)))
        state = NarrowedState(
            None, design, Anchor.at(problem.risk, x), jnp.zeros((), x.dtype), jnp.zeros((), jnp.int32)
        )
        return state._replace(inner=self.inner.init(_seen(problem, state), x))

    def resume(self, problem: Problem, x: Point, state: NarrowedState) -> NarrowedState:
        return state._replace(inner=self.inner.resume(_seen(problem, state), x, state.inner), steps=0 * state.steps)

    def finished(self, problem: Problem, x: Point, state: NarrowedState, tol: ScalarLike) -> tuple[Array, Array]:
        optimal, stop = self.inner.finished(_seen(problem, state), x, state.inner, tol * (1 - 2 * ERROR))
        return optimal & stop, stop | (((state.steps >= 25) | (problem.lam == 0)) & self.curved)

    def step(self, problem: Problem, x: Point, state: NarrowedState) -> tuple[Point, NarrowedState]:
        risk, gauge = problem.risk, problem.gauge
        assert isinstance(risk, RowRisk)
        x, inner = self.inner.step(_seen(problem, state), x, state.inner)
        allowed = gauge.threshold(problem.regulariser, x, inner.gradient, problem.lam, LEAST_TOL * ERROR)
        drift = _drift(problem, x, inner.gradient, state.anchor)
        drifted = jnp.any(drift * gauge.size > allowed)
        anchor = lax.cond(drifted, lambda: Anchor.at(risk, x), lambda: state.anchor)
        if self.curved:
            inner = inner._replace(gradient=jnp.where(drifted, anchor.gradient, inner.gradient))
        return x, NarrowedState(inner, state.design, anchor, jnp.where(drifted, 0, drift), state.steps + 1)


def _drift(problem: Problem, x: Point, gradient: Point, anchor: Anchor) -> Scalar:
    """The rounding error of the gradient at x, per unit of a column's size.

    One part grows with the change of the rows' slopes. The other comes of rounding the way itself, and outweighs that
    along nearly collinear columns.
    """
    gauge, way = problem.gauge, x - anchor.x
    slopes = jnp.sqrt(gauge.curvature * jnp.abs(jnp.sum(way * (gradient - anchor.gradient))))
    predictor = gauge.curvature * jnp.sqrt(jnp.sum((way * gauge.size) ** 2))
    return 2.0**-25 * (slopes + predictor)


def _seen(problem: Problem, state: NarrowedState) -> Problem:
    risk, gauge = problem.risk, problem.gauge
    assert isinstance(risk, RowRisk)
    risk = _Anchored(state.design, risk.loss, risk.y, risk.weights, risk.offset, state.anchor)
    gauge = dataclasses.replace(gauge, noise=gauge.noise + state.drift / epsilon(), grain=2 * LEAST_TOL * ERROR)
    return dataclasses.replace(problem, risk=risk, gauge=gauge)
