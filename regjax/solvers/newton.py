"""Proximal Newton: minimise the objective's local quadratic model exactly, then search along the way there."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Folded, Kinked
from regjax.objective.risk import Point, RowRisk, Scalar
from regjax.precision import epsilon
from regjax.solvers.forecast import Forecast, Pair
from regjax.solvers.line_search import line_search, wear_of
from regjax.solvers.modelled import Modelled, afresh
from regjax.solvers.pivoting import minimise_model, most_rounds, tableau_at
from regjax.solvers.tableau import Tableau


class NewtonState(NamedTuple):
    tableau: Tableau
    gradient: Point  # of the risk
    wear: Scalar  # the steps that an old Hessian has cost, as a share of the price of a new one
    rounds: Int[Array, ""]  # of pivoting, that a step may take
    forecast: Forecast | None
    known: Pair | None  # the step that it foresees, until that has been tried, and the change of the gradient
    decrease: Scalar
    remaining: Scalar
    stuck: Bool[Array, ""]
    taken: Int[Array, ""]


class Newton(Modelled):
    """Proximal Newton with a line search (Lee, Sun and Saunders, 2014), for ridge, the lasso and the elastic net.

    Each step minimises the quadratic model plus the l1 term, within the bounds, exactly. So the squared loss takes one
    step. With `reuse=True` a Hessian is kept across steps and strengths, corrected by BFGS updates, and rebuilt once
    the extra steps have cost as much as a new one. That is what `fit` and `path` use by default.
    """

    needs = frozenset({"elastic"})

    reuse: bool = eqx.field(static=True, default=False)

    def init(self, problem: Problem, x: Point) -> NewtonState:
        ones, risk = jnp.ones(x.size, x.dtype), problem.risk
        blank = jax.tree.map(jnp.zeros_like, Tableau.of(jnp.diag(ones), ones, ones))
        state = NewtonState(blank, risk.value_and_grad(x)[1], ones[0], most_rounds(x), None, None, **afresh(x))
        # The model of a quadratic risk is exact, and a folded penalty's path jumps.
        smooth = isinstance(risk, RowRisk) and not risk.loss.quadratic and not isinstance(problem.regulariser, Folded)
        forecast = Forecast.blank(x)
        return state._replace(forecast=forecast, known=forecast.slope) if self.reuse and smooth else state

    def resume(self, problem: Problem, x: Point, state: NewtonState) -> NewtonState:
        if state.forecast is not None:
            forecast, (way, change) = state.forecast.onward(x, state.gradient, problem.lam)
            change += problem.regulariser.pull(x + way, problem.lam) - problem.regulariser.pull(x, problem.lam)
            state = state._replace(forecast=forecast, known=(way, change))
        return super().resume(problem, x, state)

    def step(self, problem: Problem, x: Point, state: NewtonState) -> tuple[Point, NewtonState]:
        penalty, lam, gauge = problem.regulariser, problem.lam, problem.gauge
        assert isinstance(penalty, Kinked)
        ridge, fresh, tableau = lam * penalty.l2, state.wear >= 1, state.tableau
        tableau = (
            lax.cond(fresh, lambda: tableau_at(problem, x), lambda: tableau) if self.reuse else tableau_at(problem, x)
        )
        gradient = state.gradient + penalty.pull(x, lam)
        tableau, target, expected, used, noise = minimise_model(
            problem, tableau, x, gradient, state.rounds, state.known
        )
        guided = np.False_ if state.known is None else jnp.any(state.known[0] != 0)

        price = jnp.sum(lam * penalty.l1 * (jnp.abs(target) - jnp.abs(x)))
        rounding = 4 * epsilon() * lam * jnp.sum(penalty.l1 * jnp.abs(x) * (target != x))
        by_value = not self.reuse or isinstance(penalty, Folded)
        trial, decrease = line_search(
            problem, x, target, state.gradient, price, rounding, by_value, state.taken >= 12, jnp.where(guided, 2, 50)
        )

        step, reached = (trial.x - x).ravel(), trial.gradient + penalty.pull(trial.x, lam)
        change = (reached - gradient).ravel()
        surprised = jnp.any(jnp.abs(reached - expected) > noise)
        # A step that the forecast shaped says nothing of the Hessian. Only its miss is of use, to judge the way left.
        pair = jnp.where(guided, 0, step), jnp.where(guided, (reached - expected).ravel(), change)
        terms, growth, error = lax.cond(surprised, tableau.secant_terms, lambda s, _: (0 * s, s[0], 0 * s), *pair)
        if self.reuse:
            curved = ~guided & (change @ step > 0) & jnp.all(jnp.isfinite(terms)) & jnp.all(tableau.on | (step == 0))
            tableau = tableau.corrected(step, terms, growth, surprised & curved)
        # The tableau says nothing of a variable that has yet to come on, so its own violation stands in.
        alone = jnp.abs(penalty.descent(trial.x, reached, lam)) / (gauge.diagonal + ridge)
        remaining = jnp.max(jnp.maximum(jnp.abs(error), 2 * alone.ravel()) * gauge.size.ravel())

        wear, slow = wear_of(trial, decrease, state.decrease, x.size)
        wear += jnp.where(fresh, 0, state.wear)
        # On nearly singular supports, many pivots in a row pile up enough rounding to point the wrong way. So after
        # a failed step the Hessian is rebuilt, and trusted for fewer of them.
        still = jnp.all(step == 0)
        failed = still | (trial.length < 0.01)
        rounds = jnp.minimum(state.rounds * jnp.where(failed | slow, 1, 2), most_rounds(x))
        rounds = jnp.where(failed & fresh, jnp.maximum(used // 4, 2), rounds)
        wear = jnp.where(failed | (used > state.rounds) | (not self.reuse), 1, wear)
        known, stuck = jax.tree.map(jnp.zeros_like, state.known), still & fresh & ~guided & (used <= 3)
        return trial.x, NewtonState(
            tableau, trial.gradient, wear, rounds, state.forecast, known, decrease, remaining, stuck, state.taken + 1
        )
