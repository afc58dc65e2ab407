"""Cyclic coordinate descent."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point, Risk, RowRisk, Scalar
from regjax.penalties import soft_threshold
from regjax.precision import epsilon
from regjax.solvers.backtracking import Probe, bend, is_quadratic, probe
from regjax.solvers.base import Solver

Reader = Callable[[Array, Array], tuple[Scalar, Scalar, Array]]
"""From a coordinate and the tracked slopes: its gradient, its curvature, and how the slopes change with it."""


class CoordinateDescent(Solver):
    """Minimises over each coordinate in turn, by a soft threshold (Friedman, Hastie and Tibshirani, 2010).

    A step is one cycle. For the squared loss each move is exact. For any other, the cycle runs on the local quadratic
    model, and is shortened until the objective has fallen.

    >>> import regjax as rj
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3.7, 1.1, -1.3, -3.5]
    >>> print(rj.fit(X, y, 1.0, solver=rj.solvers.CoordinateDescent()).coef)
    [1.4 0.2]
    """

    needs = frozenset({"elastic"})

    def init(self, problem: Problem, x: Point) -> Probe | None:
        return None if is_quadratic(problem) else probe(problem, x)

    def step(self, problem: Problem, x: Point, state: Probe | None) -> tuple[Point, Probe | None]:
        target = _cycle(problem, x)
        if state is None:
            return target, None
        new = _search(problem, state, target)
        return new.x, new


def _cycle(problem: Problem, x: Point) -> Point:
    penalty, gauge = problem.regulariser, problem.gauge
    assert isinstance(penalty, Elastic)
    l1, l2 = problem.lam * penalty.l1.ravel(), problem.lam * penalty.l2.ravel()
    # Where the loss is locally straight the model has no minimum, and the search needs a finite step to shorten.
    least = (epsilon() * gauge.curvature * gauge.size**2).ravel()
    slopes, read = _quadratic_model(problem.risk, x)

    def move(slopes: Array, coordinate: tuple[Array, ...]) -> tuple[Array, Scalar]:
        j, old, l1, l2, least, lower, upper = coordinate
        gradient, curvature, change = read(j, slopes)
        curvature = jnp.maximum(curvature, least) + l2
        new = soft_threshold(old - (gradient + l2 * old) / curvature, l1 / curvature)
        new = jnp.clip(new, lower, upper)
        return slopes + (new - old) * change, new

    coordinates = (jnp.arange(x.size), x.ravel(), l1, l2, least, penalty.lower.ravel(), penalty.upper.ravel())
    return lax.scan(move, slopes, coordinates)[1].reshape(x.shape)


def _quadratic_model(risk: Risk, x: Point) -> tuple[Array, Reader]:
    """The slopes to track, which are the rows' where there are rows, and how a coordinate reads them."""
    if not isinstance(risk, RowRisk):
        hessian = risk.hessian(x)
        return risk.value_and_grad(x)[1].ravel(), lambda j, gradient: (gradient[j], hessian[j, j], hessian[j])
    block = risk.take()
    slopes, curve = block.slopes(block.predictor(x))
    columns, outputs = block.design.columns() if block.design.factorised else None, x[0].size

    def read(j: Array, slopes: Array) -> tuple[Scalar, Scalar, Array]:
        column = block.design.columns((j // outputs)[None])[0] if columns is None else columns[j // outputs]
        column = column if x.ndim == 1 else jnp.outer(column, jnp.arange(outputs) == j % outputs)
        change = curve(column)
        return jnp.sum(column * slopes), jnp.sum(column * change), change

    return slopes, read


def _search(problem: Problem, origin: Probe, target: Point) -> Probe:
    """The furthest point towards `target`, by halves, that keeps some of the promised decrease."""
    assert isinstance(problem.regulariser, Elastic)
    direction = target - origin.x
    price = problem.lam * problem.regulariser.l1 * (jnp.abs(target) - jnp.abs(origin.x))
    decrease = -jnp.sum(origin.gradient * direction + price)

    def attempt(last: tuple[Probe, Scalar, Array]) -> tuple[Probe, Scalar, Array]:
        length = last[1] / 2
        new = probe(problem, jnp.where(length == 1, target, origin.x + length * direction))
        fell = bend(problem, origin, new) / 2 <= (1 - 1e-4) * length * decrease
        return new, length, (fell & jnp.isfinite(new.value)) | jnp.all(new.x == origin.x)

    start = (origin, jnp.full((), 2, target.dtype), jnp.zeros((), bool))
    return lax.while_loop(lambda last: ~last[2] & (last[1] > epsilon() ** 2), attempt, start)[0]
