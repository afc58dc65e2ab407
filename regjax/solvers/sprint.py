"""Accelerated proximal gradient descent with one gradient for each move, and no loop inside the move."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, ScalarLike

from regjax.objective.problem import AMPLE, Problem
from regjax.objective.risk import Point, Scalar
from regjax.solvers.base import Solver
from regjax.solvers.trees import finite


class SprintState(NamedTuple):
    ahead: Point  # where the next gradient is taken
    origin: Point  # where the last one was
    gradient: Point
    t: Scalar
    length: Scalar
    speed: Scalar  # of the last few moves
    moves: Int[Array, ""]  # made at this strength
    lam: Scalar
    solved: Point  # the solution at `solved_lam`, the strength before
    solved_lam: Scalar


class Sprint(Solver):
    """FISTA with restarts, whose step follows the curvature that it meets (Malitsky and Mishchenko, 2020).

    A move that proves too long is taken back by the next, so many strengths can run side by side with no lane
    waiting on another's line search. That has no guarantee, so it gives up on a strength after `patience` moves.

    A step is `stride` moves, because testing for convergence costs a gradient, and on a GPU a wait for the host.
    """

    max_steps = 3000
    provisional = True

    patience: int = eqx.field(static=True, default=1000)
    stride: int = eqx.field(static=True, default=8)
    lanes: int = eqx.field(static=True, default=1)

    @property
    def abreast(self) -> int:
        return self.lanes

    def init(self, problem: Problem, x: Point) -> SprintState:
        one = jnp.ones((), x.dtype)
        return SprintState(x, x, x, one, one, one, jnp.zeros((), jnp.int32), 0 * one, x, 0 * one)

    def resume(self, problem: Problem, x: Point, state: SprintState) -> SprintState:
        """Starts from where the line through the last two solutions leads."""
        same, apart = problem.lam == state.lam, state.solved_lam - state.lam
        reach = jnp.where(apart > 0, jnp.minimum((state.lam - problem.lam) / apart, 2), 0)
        ahead = x + jnp.where(same, 0, reach) * (x - state.solved)
        solved, solved_lam = jnp.where(same, state.solved, x), jnp.where(same, state.solved_lam, state.lam)
        gradient, one = problem.smooth_value_and_grad(x)[1], jnp.ones_like(state.t)
        return SprintState(
            ahead, x, gradient, one, state.length, 0 * one, 0 * state.moves, problem.lam, solved, solved_lam
        )

    def step(self, problem: Problem, x: Point, state: SprintState) -> tuple[Point, SprintState]:
        steps = problem.steps()

        def move(_: Array, pair: tuple[Point, SprintState]) -> tuple[Point, SprintState]:
            x, state = pair
            gradient = problem.smooth_value_and_grad(state.ahead)[1]
            way, change = state.ahead - state.origin, gradient - state.gradient
            bend, square = jnp.sum(jnp.where(way != 0, change**2 * steps, 0)), jnp.sum(way**2 / steps)
            strain = state.length * jnp.sqrt(bend / jnp.where(square > 0, square, 1))
            safe = strain < 2
            origin, gradient = jnp.where(safe, state.ahead, state.origin), jnp.where(safe, gradient, state.gradient)
            length = state.length * jnp.where(strain <= 1, 1.02, jnp.fmax(0.9 / strain, 0.01))
            new = problem.prox(origin - length * steps * gradient, length * steps)
            t = jnp.where(safe & (jnp.sum((origin - new) * (new - x) / steps) <= 0) & (state.moves > 0), state.t, 1)
            after = (1 + jnp.sqrt(1 + 4 * t**2)) / 2
            ahead = new + (t - 1) / after * (new - x)
            speed = jnp.maximum(jnp.max(jnp.abs(new - x) * problem.gauge.size), state.speed / 4)
            return new, state._replace(
                ahead=ahead,
                origin=origin,
                gradient=gradient,
                t=after,
                length=length,
                speed=speed,
                moves=state.moves + 1,
            )

        return lax.fori_loop(0, self.stride, move, (x, state))

    def finished(self, problem: Problem, x: Point, state: SprintState, tol: ScalarLike) -> tuple[Array, Array]:
        # The way left is about the speed times the moves that it takes to fall by a factor of e.
        remaining = state.speed * (1 + state.moves / 6)
        gradient, tired = problem.risk.value_and_grad(x)[1], state.moves >= self.patience
        optimal, settled = problem.judged(x, gradient, remaining, tol, AMPLE * tol)
        return optimal & (settled | tired), settled | tired | ~finite(x)
