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
    gradient: Point  # of the risk
    wear: Scalar  # the steps that an old Hessian has cost, as a share of the price of a new one
    decrease: Scalar  # that the model promised in the last step
    remaining: Scalar  # an estimate of the next step's length
    rounds: Int[Array, ""]  # of pivoting, that a step may take
    stuck: Bool[Array, ""]


class _Trial(NamedTuple):
    length: Scalar
    x: Point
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
        return NewtonState(
            blank, problem.risk.value_and_grad(x)[1], infinity, infinity, infinity, _most_rounds(x), jnp.zeros((), bool)
        )

    def resume(self, problem: Problem, x: Point, state: NewtonState) -> NewtonState:
        infinity = jnp.full((), jnp.inf, x.dtype)
        return state._replace(decrease=infinity, remaining=infinity, stuck=jnp.zeros((), bool))

    def finished(self, problem: Problem, x: Point, state: NewtonState, tol: ScalarLike) -> tuple[Array, Array]:
        # Where the curvature is faint, a small gradient can hide a long way to go, so the step must be short too.
        near = state.remaining <= 0.3 * tol * jnp.max(jnp.abs(x * problem.gauge.size)[1:], initial=0)
        optimal = problem.optimal(x, tol, state.gradient)
        # Under separation the step never shortens. Stopping short of rounding lets the certificate see that.
        beyond_doubt = problem.optimal(x, jnp.clip(1e-10, 1e-4 * tol, tol), state.gradient)
        return optimal, (optimal & near) | beyond_doubt | state.stuck

    def step(self, problem: Problem, x: Point, state: NewtonState) -> tuple[Point, NewtonState]:
        penalty, lam, gauge = problem.regulariser, problem.lam, problem.gauge
        assert isinstance(penalty, Elastic)
        ridge, floor = lam * penalty.l2, gauge.floor(x)

        def rebuild() -> Tableau:
            least = epsilon() * gauge.curvature * gauge.size**2
            tableau = Tableau.of(problem.risk.hessian(x), ridge.ravel(), least.ravel())
            return tableau.with_on(((x != 0) & penalty.interior(x)).ravel())

        fresh = state.wear >= 1
        tableau = lax.cond(fresh, rebuild, lambda: state.tableau) if self.reuse else rebuild()
        gradient = state.gradient + ridge * x
        # Rounding must not bring on a copy of a column that is already on.
        violation = jnp.max(jnp.abs(penalty.descent(x, gradient, lam)))
        margin = jnp.maximum(0.5 * floor, jnp.minimum(1e-7 * lam * penalty.l1, 1e-3 * violation))
        flat = jax.tree.map(jnp.ravel, (penalty, x, gradient, margin))
        tableau, target, expected, used = pivot_to_optimum(tableau, lam, state.rounds, *flat)
        target, expected = target.reshape(x.shape), expected.reshape(x.shape)

        price = lam * penalty.l1 * (jnp.abs(target) - jnp.abs(x))
        decrease = -jnp.sum(gradient * (target - x) + price)
        trial = _line_search(problem, x, target, state.gradient, decrease, price, by_value=not self.reuse)

        step, reached = (trial.x - x).ravel(), trial.gradient + ridge * trial.x
        change = (reached - gradient).ravel()
        surprised = jnp.any(jnp.abs(reached - expected) > jnp.maximum(floor, 1e-3 * margin))
        terms, error = lax.cond(surprised, tableau.secant_terms, lambda s, _: (0 * s, 0 * s), step, change)
        if self.reuse:
            curved = (change @ step > 0) & jnp.all(jnp.isfinite(terms)) & jnp.all(tableau.on | (step == 0))
            tableau = tableau.corrected(step, terms, surprised & curved)
        # The tableau says nothing of a variable that has yet to come on, so its own violation stands in.
        alone = jnp.abs(penalty.descent(trial.x, reached, lam)) / (gauge.curvature * gauge.size**2 + ridge)
        remaining = jnp.max(jnp.maximum(jnp.abs(error), 2 * alone.ravel()) * gauge.size.ravel())

        # A Hessian costs about as much as one step for every ten variables.
        slow = (trial.length < 1) | (decrease > 0.3 * state.decrease)
        wear = jnp.where(fresh, 0, state.wear) + jnp.where(slow, 0.34, 0)
        wear += jnp.where(decrease > 1e-3 * state.decrease, 1 / (2 + x.size / 10), 0)
        # On nearly singular supports, many pivots in a row pile up enough rounding to point the wrong way. So after
        # a failed step the Hessian is rebuilt, and trusted for fewer of them.
        still = jnp.all(step == 0)
        failed = still | (trial.length < 0.01)
        rounds = jnp.minimum(state.rounds * jnp.where(failed | slow, 1, 2), _most_rounds(x))
        rounds = jnp.where(failed & fresh, jnp.maximum(used // 4, 2), rounds)
        wear = jnp.where(failed | (used > state.rounds) | (not self.reuse), 1, wear)
        return trial.x, NewtonState(
            tableau, trial.gradient, wear, decrease, remaining, rounds, still & fresh & (used <= 3)
        )


def _most_rounds(x: Point) -> Int[Array, ""]:
    return jnp.full((), 20 * x.size + 100, jnp.int32)


def _line_search(
    problem: Problem, x: Point, target: Point, gradient: Point, decrease: Scalar, price: Point, by_value: bool
) -> _Trial:
    """Backtracks from `target` towards x until the objective has fallen. Stays at x if it never does.

    Along a line, a convex function rises by no more than its slope at the far end. So a slope there that is at most a
    little above zero will do: it needs no logarithms, and it still shows progress that values lose in rounding.
    `by_value` lets the values decide wherever they can, which holds for functions that are not convex too.
    """
    penalty, lam, gauge, direction = problem.regulariser, problem.lam, problem.gauge, target - x
    assert isinstance(penalty, Elastic)
    rounding = jnp.abs(direction) * gauge.floor(x) + 4 * epsilon() * lam * penalty.l1 * jnp.abs(x) * (direction != 0)
    allowed = jnp.minimum(0.8 * decrease, 0.01 * gauge.slope**2 / gauge.curvature) + jnp.sum(rounding)
    before = problem.value(x)
    visible = decrease > epsilon() ** 0.5 * (jnp.abs(before) + gauge.curvature * jnp.sum((x * gauge.size) ** 2))

    def attempt(last: _Trial) -> _Trial:
        point = jnp.where(last.tries == 0, target, x + last.length * direction)
        value, gradient = problem.risk.value_and_grad(point)
        slope = jnp.sum((gradient + lam * penalty.l2 * point) * direction + price)
        fell = slope <= allowed
        if by_value:
            after = value + penalty.smooth(point, lam) + penalty.nonsmooth(point, lam)
            fell = jnp.where(visible, after <= before - 1e-4 * last.length * decrease, fell)
        # Where the slope would cross zero if it were linear.
        cut = jnp.where(slope > 0, jnp.clip(decrease / (decrease + slope), 0.1, 0.9), 0.2)
        return _Trial(last.length * jnp.where(fell, 1, cut), point, gradient, fell, last.tries + 1)

    stay = _Trial(jnp.ones((), x.dtype), x, gradient, jnp.zeros((), bool), jnp.zeros((), jnp.int32))
    trial = lax.while_loop(lambda trial: ~trial.accepted & (trial.tries < 30), attempt, stay)
    return jax.tree.map(lambda new, old: jnp.where(trial.accepted, new, old), trial, stay)
