"""Proximal Newton: minimise the objective's local quadratic model exactly, then search along the way there."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, ScalarLike

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point, Scalar
from regjax.precision import epsilon
from regjax.solvers.base import Solver
from regjax.solvers.pivoting import pivot_to_optimum
from regjax.solvers.tableau import Tableau


class NewtonState(NamedTuple):
    tableau: Tableau
    value: Scalar  # of the risk
    gradient: Point  # of the risk
    wear: Scalar  # the steps that an old Hessian has cost, as a share of the price of a new one
    decrease: Scalar  # that the model promised in the last step
    remaining: Scalar  # an estimate of the next step's length
    stuck: Bool[Array, ""]


class _Trial(NamedTuple):
    length: Scalar
    x: Point
    value: Scalar
    gradient: Point
    accepted: Bool[Array, ""]
    tries: Int[Array, ""]


class Newton(Solver):
    """Proximal Newton with a line search (Lee, Sun and Saunders, 2014), for ridge, the lasso and the elastic net.

    Each step minimises the quadratic model plus the l1 term, within the bounds, exactly. So the squared loss takes one
    step. With `reuse=True` a Hessian is kept across steps and strengths, corrected by BFGS updates, and rebuilt once
    the extra steps have cost as much as a new one. That is what `fit` and `path` use by default.
    """

    needs = frozenset({"elastic"})
    max_steps = 500

    reuse: bool = eqx.field(static=True, default=False)

    def init(self, problem: Problem, x: Point) -> NewtonState:
        ones, infinity = jnp.ones(x.size, x.dtype), jnp.full((), jnp.inf, x.dtype)
        blank = jax.tree.map(jnp.zeros_like, Tableau.of(jnp.diag(ones), ones, ones))
        return NewtonState(blank, *problem.risk.value_and_grad(x), infinity, infinity, infinity, jnp.zeros((), bool))

    def resume(self, problem: Problem, x: Point, state: NewtonState) -> NewtonState:
        infinity = jnp.full((), jnp.inf, x.dtype)
        return state._replace(decrease=infinity, remaining=infinity, stuck=jnp.zeros((), bool))

    def finished(self, problem: Problem, x: Point, state: NewtonState, tol: ScalarLike) -> tuple[Array, Array]:
        # Where the curvature is faint, a small gradient can hide a long way to go, so the step must be short too.
        near = state.remaining <= 3 * tol * jnp.max(jnp.abs(x * problem.gauge.size)[1:], initial=0)
        optimal = problem.optimal(x, tol, state.gradient)
        return optimal, (optimal & near) | problem.optimal(x, 1e-4 * tol, state.gradient) | state.stuck

    def step(self, problem: Problem, x: Point, state: NewtonState) -> tuple[Point, NewtonState]:
        penalty, lam, gauge = problem.regulariser, problem.lam, problem.gauge
        assert isinstance(penalty, Elastic)
        ridge, floor = lam * penalty.l2, gauge.floor(x)

        def rebuild() -> Tableau:
            return Tableau.of(
                problem.risk.hessian(x), ridge.ravel(), (epsilon() * gauge.curvature * gauge.size**2).ravel()
            )

        fresh = state.wear >= 1
        tableau = lax.cond(fresh, rebuild, lambda: state.tableau) if self.reuse else rebuild()
        gradient = state.gradient + ridge * x
        # Rounding must not bring on a copy of a column that is already on.
        violation = jnp.max(jnp.abs(penalty.descent(x, gradient, lam)))
        margin = jnp.maximum(0.5 * floor, jnp.minimum(1e-7 * lam * penalty.l1, 1e-3 * violation))
        flat = jax.tree.map(jnp.ravel, (penalty, x, gradient, margin))
        tableau, target, expected = pivot_to_optimum(tableau, flat[0], lam, *flat[1:])
        target, expected = target.reshape(x.shape), expected.reshape(x.shape)

        price = lam * penalty.l1 * (jnp.abs(target) - jnp.abs(x))
        decrease = -jnp.sum(gradient * (target - x) + price)
        trial = _line_search(problem, x, target, state, decrease, price)

        step, reached = (trial.x - x).ravel(), trial.gradient + ridge * trial.x
        change = (reached - gradient).ravel()
        surprised = jnp.any(jnp.abs(reached - expected) > jnp.maximum(floor, 1e-3 * margin))
        terms, error = lax.cond(surprised, tableau.secant_terms, lambda s, _: (0 * s, 0 * s), step, change)
        if self.reuse:
            curved = (change @ step > 0) & jnp.all(jnp.isfinite(terms)) & jnp.all(tableau.on | (step == 0))
            tableau = tableau.corrected(step, terms, surprised & curved)
        remaining = jnp.max(jnp.abs(error * gauge.size.ravel()))

        # A Hessian costs about as much as one step for every ten variables.
        slow = (trial.length < 1) | (decrease > 0.3 * state.decrease)
        wear = jnp.where(fresh, 0, state.wear) + jnp.where(slow, 0.34, 0)
        wear += jnp.where(decrease > 1e-3 * state.decrease, 1 / (2 + x.size / 10), 0)
        still = jnp.all(step == 0)
        wear = jnp.where(still | (not self.reuse), 1, wear)
        return trial.x, NewtonState(tableau, trial.value, trial.gradient, wear, decrease, remaining, still & fresh)


def _line_search(
    problem: Problem, x: Point, target: Point, state: NewtonState, decrease: Scalar, price: Point
) -> _Trial:
    """Backtracks from `target` towards x until the objective has fallen. Stays at x if it never does."""
    penalty, lam, direction = problem.regulariser, problem.lam, target - x
    assert isinstance(penalty, Elastic)
    before = state.value + penalty.smooth(x, lam) + penalty.nonsmooth(x, lam)
    # So small a decrease is lost in the rounding of the values, but the slope at the far end still shows it.
    faint = decrease <= epsilon() ** 0.5 * (
        jnp.abs(before) + problem.gauge.curvature * jnp.sum((x * problem.gauge.size) ** 2)
    )
    blur = jnp.sum(
        jnp.abs(direction) * problem.gauge.floor(x) + 4 * epsilon() * lam * penalty.l1 * jnp.abs(x) * (direction != 0)
    )

    def attempt(last: _Trial) -> _Trial:
        length = jnp.where(last.tries == 0, 1, last.length * jnp.where(last.tries < 3, 0.5, 0.1))
        point = jnp.where(last.tries == 0, target, x + length * direction)
        value, gradient = problem.risk.value_and_grad(point)
        after = value + penalty.smooth(point, lam) + penalty.nonsmooth(point, lam)
        slope = jnp.sum((gradient + lam * penalty.l2 * point) * direction + price)
        fell = jnp.where(faint, slope <= 0.9 * decrease + blur, after <= before - 1e-4 * length * decrease)
        return _Trial(length, point, value, gradient, fell & jnp.isfinite(after), last.tries + 1)

    stay = _Trial(jnp.zeros((), x.dtype), x, state.value, state.gradient, jnp.zeros((), bool), jnp.zeros((), jnp.int32))
    trial = lax.while_loop(lambda t: ~t.accepted & (t.tries < 24), attempt, stay)
    return jax.tree.map(lambda new, old: jnp.where(trial.accepted, new, old), trial, stay)
