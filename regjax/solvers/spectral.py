"""A quadratic penalty's path in the basis that diagonalises it, where one factorisation serves every strength."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from regjax.design import Block
from regjax.devices import in_lanes
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import Point, RowRisk, Scalar
from regjax.objective.spectrum import Spectrum
from regjax.penalties.factors import by_column
from regjax.precision import epsilon
from regjax.solvers.base import Solver
from regjax.solvers.walk import Limits, Trail, walk

LANE_ENTRIES = 2**22
"""The most numbers in the points that are worked on together."""


def spectral_walk(
    problem: Problem, solver: Solver, lams: Float[Array, "L"], trail: Trail, limits: Limits, spectrum: Spectrum
) -> Trail:
    """Ridge at every strength. The trail that it returns has reached the first strength that is not optimal."""
    risk = problem.risk
    if isinstance(risk, RowRisk) and not risk.loss.quadratic:
        reduced = _in_basis(problem, risk, spectrum)
        # A threshold for each direction is not one for each column, hence the margin.
        stricter = Limits(0.01 * limits.tol, limits.max_steps, len(lams))
        found = walk(reduced, solver, lams, Trail.begin(reduced.start, len(lams)), stricter)[0]
        solution, items, steps = functools.partial(spectrum.point, risk), found.points, found.steps
    else:
        solution, items, steps = functools.partial(_closed_form, problem, spectrum), lams, trail.steps + 1

    def judged(pair: tuple[Array, Scalar]) -> tuple[Point, Array]:
        x = solution(pair[0])
        return x, problem.at(pair[1]).optimal(x, limits.tol)

    width = max(LANE_ENTRIES // trail.x.size, 10)
    points, optimal = jax.vmap(judged)((items, lams)) if width >= len(lams) else in_lanes(judged, (items, lams), width)
    reached = jnp.min(jnp.where(optimal, len(lams), jnp.arange(len(lams)))).astype(jnp.int32)
    x = points.at[reached].get(mode="clip")
    return Trail(
        points, optimal, steps, reached, jnp.where(jnp.all(jnp.isfinite(x)), x, trail.x), trail.stalled, trail.pressure
    )


def _closed_form(problem: Problem, spectrum: Spectrum, lam: Scalar) -> Point:
    """Newton's step, taken again to remove its rounding, and twice more if the curvatures lie far apart."""

    def refined(_: Array, x: Point) -> Point:
        return x - spectrum.solve(problem.risk, problem.at(lam).smooth_value_and_grad(x)[1], lam)

    values = spectrum.values
    faint = jnp.any((values > 0) & (values + lam < epsilon() ** 0.75 * jnp.max(values)))
    return lax.fori_loop(0, jnp.where(faint, 4, 2), refined, jnp.zeros_like(problem.start))


def _in_basis(problem: Problem, risk: RowRisk, spectrum: Spectrum) -> Problem:
    """The problem over the spectrum's directions, of which there are at most about as many as rows."""
    spans, columns = spectrum.values > 0, spectrum.columns(risk.design)
    values = jnp.where(spans, spectrum.values, problem.gauge.curvature)
    start = columns @ (risk.weights * problem.gauge.curvature * risk.design.times(problem.start).T).T

    def spread(values: Array) -> Point:
        return jnp.broadcast_to(by_column(values, start), start.shape).astype(start.dtype)

    reach = spread(jnp.where(spans, jnp.inf, 0))
    return dataclasses.replace(
        problem,
        risk=dataclasses.replace(risk, design=Block(columns)),
        regulariser=Elastic(-reach, reach, jnp.zeros_like(start), spread(spectrum.charged)),
        start=start * spread(~spectrum.charged / values),
        gauge=dataclasses.replace(problem.gauge, size=spread(jnp.sqrt(values / problem.gauge.curvature))),
    )
