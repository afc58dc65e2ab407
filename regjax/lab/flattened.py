"""Running a solver that works on coordinates, such as Newton, on a function of a pytree."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PyTree

from regjax.lab.cost import Cost
from regjax.objective.gauge import Gauge
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Dual, Point, Risk, Scalar
from regjax.objective.units import Units
from regjax.precision import epsilon
from regjax.solvers.base import Solver


class FunctionRisk(Risk):
    """A function of one vector, with its Hessian at the one point where a step will ask for it."""

    function: Callable[[Point], Scalar] = dataclasses.field(metadata={"static": True})
    matrix: Float[Array, "m m"]

    def value(self, x: Point) -> Scalar:
        return self.function(x)

    def hessian(self, x: Point, index: Int[Array, "k"] | None = None) -> Float[Array, "m m"]:
        return self.matrix if index is None else self.matrix[index][:, index]

    def take(self, index: Int[Array, "k"] | None = None) -> Risk:
        raise NotImplementedError("a function has no columns to take")

    def dual(self, x: Point, step: Point) -> Dual:
        raise NotImplementedError("a function states no conjugate")


class Flattened(Solver):
    """Shows `solver` an unpenalised problem over the parameters laid end to end."""

    solver: Solver

    def init(self, problem: Cost, x: PyTree) -> Any:
        return self.solver.init(*_as_problem(problem, x)[:2])

    def step(self, problem: Cost, x: PyTree, state: Any) -> tuple[PyTree, Any]:
        flat_problem, flat, unravel = _as_problem(problem, x)
        flat, state = self.solver.step(flat_problem, flat, state)
        return unravel(flat), state


def _as_problem(cost: Cost, x: PyTree) -> tuple[Problem, Point, Callable[[Point], PyTree]]:
    narrow, rebuild = ravel_pytree(x)
    flat = narrow.astype(float)

    def unravel(point: Point) -> PyTree:
        return rebuild(point.astype(narrow.dtype))

    def function(point: Point) -> Scalar:
        return cost.smooth(unravel(point))

    matrix = _made_positive(jax.hessian(function)(flat))
    zeros, zero = jnp.zeros_like(flat), jnp.zeros((), float)
    gauge = Gauge(jnp.sqrt(jnp.diag(matrix)), zero + 1, zero + 1, zero)
    free = Elastic(zeros - jnp.inf, zeros + jnp.inf, zeros, zeros)
    units = Units(zeros[1:], zeros[1:], zeros[1:] + 1, zero)
    return Problem(FunctionRisk(function, matrix), free, zero, flat, gauge, units, cost.abilities), flat, unravel


def _made_positive(hessian: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """The Hessian with its negative curvature reflected, so that a step leads downhill where f is not convex."""
    size = jnp.sqrt(jnp.abs(jnp.diag(hessian)))
    size = jnp.where(size > 0, size, 1)
    scale = jnp.outer(size, size)
    values, vectors = jnp.linalg.eigh(hessian / scale)
    lift = jnp.maximum(jnp.abs(values), epsilon() ** 0.75) - values
    return hessian + scale * ((vectors * lift) @ vectors.T) + jnp.diag(jnp.where(jnp.diag(hessian) == 0, 1.0, 0))
