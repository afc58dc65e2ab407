"""Derivatives of a minimiser, from its optimality conditions rather than from the steps that found it."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from regjax.objective.newton_system import conjugate_gradients, dense_preconditioner, preconditioner
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, Folded
from regjax.objective.risk import Point
from regjax.precision import exact_products


@eqx.filter_custom_jvp
def as_minimiser(problem: Problem, x: Point, *, capacity: int) -> Point:
    """x itself, but with the derivatives of the problem's minimiser. A support within `capacity` is factorised."""
    return x


@as_minimiser.def_jvp
def _differentiate(primals: tuple[Problem, Point], tangents: tuple[Any, Any], *, capacity: int) -> tuple[Point, Point]:
    """A minimiser is a fixed point of x ↦ prox(x − step·gradient), whatever the step.

    With J the Jacobian of the prox, H the Hessian, and b the change of the map at a fixed x, the change of the
    minimiser is b + Jz, where ((J − J²)/step + JHJ)·z = J·(b/step − Hb). That system is symmetric, and for the
    elastic net it is the Hessian on the support.
    """
    problem = primals[0]
    x = as_minimiser(*primals, capacity=capacity)
    still, at = lax.stop_gradient((problem, x))
    penalty, step = still.regulariser, still.steps()

    def gradient(problem: Problem, x: Point) -> Point:
        return problem.smooth_value_and_grad(x)[1]

    with exact_products():
        _, direct = eqx.filter_jvp(lambda p: p.prox(x - step * gradient(p, x), step), (problem,), (tangents[0],))
        if direct is None:
            return x, jnp.zeros_like(x)
        slope, hessian = jax.linearize(lambda x: gradient(problem, x), x)
        _, jacobian = jax.linearize(lambda v: problem.prox(v, step), x - step * slope)

        def product(z: Point) -> Point:
            moved = jacobian(z)
            return (moved - jacobian(moved)) / step + jacobian(hessian(moved))

        def solve(product: Any, target: Point) -> Point:
            if isinstance(penalty, Elastic | Folded):
                on = lax.stop_gradient(jacobian(jnp.ones_like(x)) != 0)
                precondition = preconditioner(still.risk, still.gauge, at, on, still.lam * penalty.l2, capacity)
                return conjugate_gradients(product, precondition, target, 10 * capacity + 100)
            return conjugate_gradients(product, dense_preconditioner(product, step), target, 10 * x.size + 100)

        target = jacobian(direct / step - hessian(direct))
        return x, direct + jacobian(lax.custom_linear_solve(product, target, solve, symmetric=True))


@eqx.filter_custom_jvp
def as_minimisers(
    problem: Problem, lams: Float[Array, "L"], points: Float[Array, "L 1+p ..."], *, capacity: int
) -> Float[Array, "L 1+p ..."]:
    """`as_minimiser` at each strength.

    It has a rule of its own because jax 0.10 drops one that is inside a loop from second derivatives.
    """
    return points


@as_minimisers.def_jvp
def _differentiate_each(primals: tuple[Any, ...], tangents: tuple[Any, ...], *, capacity: int) -> tuple[Array, Array]:
    points = as_minimisers(*primals, capacity=capacity)

    def each(problem: Problem, lams: Array) -> Array:
        return lax.map(lambda pair: as_minimiser(problem.at(pair[1]), pair[0], capacity=capacity), (points, lams))

    if not jax.tree.leaves(tangents[:2]):
        return points, jnp.zeros_like(points)
    return points, eqx.filter_jvp(each, tuple(primals[:2]), tuple(tangents[:2]))[1]
