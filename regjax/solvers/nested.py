"""Proximal Newton for any proximal map: another solver minimises the quadratic model, without touching the rows."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Folded
from regjax.objective.risk import GramRisk, Point, Scalar
from regjax.precision import epsilon, matmul
from regjax.solvers.base import Solver
from regjax.solvers.line_search import line_search, wear_of
from regjax.solvers.modelled import Modelled, afresh
from regjax.solvers.walk import Limits, Trail, walk


class NestedState(NamedTuple):
    hessian: Float[Array, "m m"]
    gradient: Point  # of the risk
    wear: Scalar
    inner: Any
    decrease: Scalar
    remaining: Scalar
    stuck: Bool[Array, ""]
    taken: Int[Array, ""]


class Nested(Modelled):
    """`Newton(reuse=True)`, with the `inner` solver in place of pivoting."""

    inner: Solver

    @property
    def provisional(self) -> bool:  # type: ignore[override]
        return self.inner.provisional

    def init(self, problem: Problem, x: Point) -> NestedState:
        blank, gradient = jnp.zeros((x.size, x.size), x.dtype), problem.risk.value_and_grad(x)[1]
        return NestedState(blank, gradient, jnp.ones((), x.dtype), self.inner.init(problem, x), **afresh(x))

    def step(self, problem: Problem, x: Point, state: NestedState) -> tuple[Point, NestedState]:
        penalty, lam, fresh = problem.regulariser, problem.lam, state.wear >= 1
        hessian = lax.cond(fresh, lambda: problem.risk.hessian(x), lambda: state.hessian)
        linear = matmul(hessian, x.ravel()).reshape(x.shape) - state.gradient
        model = dataclasses.replace(problem, risk=GramRisk(hessian, linear, jnp.zeros((), x.dtype)))
        # The model is itself only so good, so it is enough to remove most of the violation.
        violation = jnp.max(problem.gauge.excess(penalty, x, state.gradient, lam, 1.0))
        limits = Limits(0.02 * jnp.minimum(violation, 1), self.inner.max_steps, 1)
        found, inner = walk(model, self.inner, lam[None], Trail.begin(x, 1), limits, state.inner)

        before = penalty.nonsmooth(x, lam)
        price = penalty.nonsmooth(found.x, lam) - before
        trial, decrease = line_search(
            problem,
            x,
            found.x,
            state.gradient,
            price,
            16 * epsilon() * before,
            isinstance(penalty, Folded),
            state.taken >= 12,
        )
        step, change = (trial.x - x).ravel(), (trial.gradient - state.gradient).ravel()
        expected = matmul(hessian, step)
        surprised = jnp.sum(jnp.abs(change - expected)) > 1e-3 * jnp.sum(jnp.abs(change))
        curved = (change @ step > 1e-3 * (expected @ step)) & (expected @ step > 0)

        def corrected() -> Float[Array, "m m"]:  # by BFGS
            gained, lost = lax.optimization_barrier((change / (change @ step), expected / (expected @ step)))
            return hessian + jnp.outer(gained, change) - jnp.outer(lost, expected)

        hessian = lax.cond(surprised & curved, corrected, lambda: hessian)
        still = jnp.all(step == 0)
        wear = jnp.where(fresh, 0, state.wear) + wear_of(trial, decrease, state.decrease, x.size)[0] + still
        stuck = (still & fresh) | (found.stalled & (fresh | ~surprised))
        rate = jnp.max(problem.gauge.excess(penalty, trial.x, trial.gradient, lam, 1.0)) / violation
        remaining = jnp.max(jnp.abs(trial.x - x) * problem.gauge.size) * jnp.fmin(2 * rate, 1)
        return trial.x, NestedState(
            hessian, trial.gradient, wear + found.stalled, inner, decrease, remaining, stuck, state.taken + 1
        )
