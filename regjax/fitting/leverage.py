"""How a fit answers to a small change of its data, which gives its degrees of freedom and each row's leverage.

Near a minimiser only the support moves, so everything follows from the inverse of the objective's Hessian there.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from regjax.arguments import frozen, is_traced
from regjax.design import Block, Standardised
from regjax.fitting.model import Model
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic
from regjax.objective.risk import GramRisk, Point, RowRisk, Scalar
from regjax.precision import compiled, epsilon
from regjax.progress import Progress

Matrix = Float[Array, "k k"]
MAX_GENERAL = 4096
"""The largest support under a penalty that is known only by its value and its proximal map."""


class Response(NamedTuple):
    """A fit on its support, padded with directions that cannot move."""

    x: Point
    lam: Scalar
    eta: Float[Array, "n"] | None
    coordinates: Int[Array, "k"] | None
    """The coordinate of each direction. None for a support wider than the rows, which is replaced by its span."""
    columns: Float[Array, "k n"] | None
    hessian: Matrix
    """The mean loss's."""
    inverse: Matrix
    """Minus the change of the minimiser for a unit change of the loss's gradient."""

    @property
    def trace(self) -> Scalar:
        """The trace of the hat matrix."""
        return jnp.sum(self.inverse * self.hessian)


def along_path(
    measure: Callable[[Problem, RowRisk | None, Response], Any],
    problem: Problem,
    rows: RowRisk | None,
    model: Model,
    lams: Float[Array, "L"],
    points: Float[Array, "L 1+p"],
) -> Any:
    """`measure` of the response at each strength, stacked. `rows` may be None if the problem has a Gram matrix."""
    sizes, etas = _survey(problem, rows, lams, points)
    width, span = len(problem.start), None
    if rows is not None and model.ridge and not model.bounded and _too_wide(rows, width, model.free):
        span = _whole_span(problem, rows, model.free)  # the support never changes, so this is done once
    one = functools.partial(_measure, measure, problem, rows, span, free=model.free)
    sizes = frozen(sizes)
    largest = width if is_traced(sizes) or span is not None else min(32 * (int(np.max(sizes)) // 32 + 1), width)
    if not model.elastic and largest > MAX_GENERAL:
        raise ValueError(
            f"leverages under {type(model.penalty).__name__} need a dense matrix over the columns that are kept, "
            f"and there may be {largest} of them, where the limit is {MAX_GENERAL}"
        )
    if is_traced(problem, lams, points, sizes):
        return lax.map(lambda fit: one(*fit, capacity=largest), (points, lams, etas))
    results = []
    with Progress("measuring leverage", len(lams)) as progress:
        points, lams, etas = jax.device_get((points, lams, etas))  # slicing on the host compiles nothing
        for i, size in enumerate(np.asarray(sizes).tolist()):
            capacity = min(max(1 << (size - 1).bit_length(), 64), largest) if span is None else largest
            results.append(
                jax.device_get(one(points[i], lams[i], None if etas is None else etas[i], capacity=capacity))
            )
            progress.report(i + 1)
    return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *results))


def row_risk(sample: Sample, model: Model, setup: Setup) -> RowRisk:
    """The mean loss row by row, in working units, even where the solver had a Gram matrix instead."""
    risk, units, box = setup.problem(sample).risk, setup.shell.units, setup.shell.regulariser
    if isinstance(risk, RowRisk):
        return risk
    multiplier = jnp.pad(1 / units.scale, (1, 0), constant_values=1) * ((box.lower != 0) | (box.upper != 0))
    design = Standardised(sample.X, units.centre, multiplier)
    return RowRisk(design, model.loss, sample.y, sample.row_weights / setup.total_weight, sample.offset)


def _support(problem: Problem, x: Point, lam: Scalar) -> Bool[Array, "1+p"]:
    """The coordinates that rest neither on a bound nor in a kink."""
    penalty: Any = problem.regulariser
    kinked = lam * penalty.l1 > 0 if isinstance(penalty, Elastic) else penalty.penalised & (not penalty.penalty.smooth)
    return penalty.interior(x) & ((x != 0) | ~kinked)


@compiled
def _survey(problem: Problem, rows: RowRisk | None, lams: Array, points: Array) -> tuple[Array, Array | None]:
    sizes = jax.vmap(lambda x, lam: jnp.sum(_support(problem, x, lam)))(points, lams)
    return sizes, None if rows is None else jax.vmap(rows.predictor)(points)


def _too_wide(rows: RowRisk, capacity: int, free: int) -> bool:
    return capacity > 2 * (len(rows.y) + free) + 64


@functools.partial(compiled, static_argnums=0, static_argnames=("capacity", "free"))
def _measure(
    measure: Callable[[Problem, RowRisk | None, Response], Any],
    problem: Problem,
    rows: RowRisk | None,
    span: tuple[Array, Array] | None,
    x: Point,
    lam: Scalar,
    eta: Float[Array, "n"] | None,
    *,
    capacity: int,
    free: int,
) -> Any:
    problem, penalty, support = problem.at(lam), problem.regulariser, _support(problem, x, lam)
    index: Any = jnp.arange(len(x))
    if capacity < len(x):
        index = jnp.nonzero(support, size=capacity)[0]
    on = support[index] & (capacity == len(x) or jnp.arange(capacity) < jnp.sum(support))
    columns = None if rows is None else rows.design.columns(None if capacity == len(x) else index) * on[:, None]
    if isinstance(penalty, Elastic):
        rates = penalty.l2[index] * on
        if rows is not None and columns is not None and _too_wide(rows, capacity, free):
            (columns, rates), index = span or _span(columns, penalty.penalised[index] | ~on, rates, free), None

    if isinstance(problem.risk, GramRisk):
        hessian = problem.risk.hessian(x, index) * on * on[:, None]
    else:
        assert rows is not None and columns is not None
        hessian = dataclasses.replace(rows, design=Block(columns), offset=eta).hessian(jnp.zeros_like(columns[:, 0]))
    if isinstance(penalty, Elastic):
        inverse = _pseudo_inverse(hessian + jnp.diag(lam * rates))
    else:
        inverse = _general_inverse(problem, x, index, on, hessian)
    return measure(problem, rows, Response(x, lam, eta, index, columns, hessian, inverse))


@functools.partial(compiled, static_argnames="free")
def _whole_span(problem: Problem, rows: RowRisk, free: int) -> tuple[Array, Array]:
    penalty = problem.regulariser
    assert isinstance(penalty, Elastic)
    on = penalty.lower < penalty.upper
    return _span(rows.design.columns() * on[:, None], penalty.penalised | ~on, penalty.l2 * on, free)


def _span(columns: Float[Array, "k n"], penalised: Array, rates: Array, free: int) -> tuple[Array, Array]:
    """The unpenalised columns and n others, with ridge rates under which they give the same hat matrix."""
    scaled = columns * (penalised * lax.rsqrt(jnp.where(rates > 0, rates, 1)))[:, None]
    values, vectors = _eigenpairs(scaled.T @ scaled)
    loose = jnp.argsort(penalised, stable=True)[:free]
    columns = jnp.concatenate([columns[loose] * ~penalised[loose, None], (vectors * jnp.sqrt(values)).T])
    return columns, jnp.pad(jnp.any(rates > 0) * jnp.ones_like(values), (len(loose), 0))


def _general_inverse(problem: Problem, x: Point, index: Int[Array, "k"], on: Array, hessian: Matrix) -> Matrix:
    """J·((J − J²)/step + JHJ)⁺·J, for the Jacobian J of the proximal map, as in a minimiser's derivatives."""
    step = 1 / (problem.gauge.curvature * jnp.max(problem.gauge.size) ** 2)
    moved = x - step * problem.smooth_value_and_grad(x)[1]
    zero = jnp.zeros(len(index), x.dtype)
    bend = jax.hessian(lambda v: problem.regulariser.smooth(x.at[index].add(v * on), problem.lam))(zero)
    jacobian = jax.jacfwd(lambda v: problem.prox(moved.at[index].add(v * on), step)[index] * on)(zero)
    system = (jacobian - jacobian @ jacobian) / step + jacobian @ (hessian + bend) @ jacobian
    return jacobian @ _pseudo_inverse(system) @ jacobian


def _eigenpairs(matrix: Matrix) -> tuple[Float[Array, "k"], Matrix]:
    """The eigenvalues and eigenvectors, with a value of 1 and a vector of zeros for those lost in rounding."""
    values, vectors = jnp.linalg.eigh(matrix)
    real = values > 16 * epsilon() * len(values) ** 0.5 * values[-1]
    return jnp.where(real, values, 1), vectors * real


def _pseudo_inverse(matrix: Matrix) -> Matrix:
    """A generalised inverse of a positive semidefinite matrix. The hat matrix is the same whichever is taken."""
    live = jnp.diag(matrix) > 0
    unit = live * lax.rsqrt(jnp.where(live, jnp.diag(matrix), 1))
    matrix, eye = matrix * unit * unit[:, None] + jnp.diag(~live), jnp.eye(len(matrix), dtype=matrix.dtype)
    factor = jnp.linalg.cholesky(matrix)

    def dependent() -> Matrix:
        values, vectors = _eigenpairs(matrix)
        return (vectors * lax.rsqrt(values)).T

    independent = jnp.all(jnp.diag(factor) ** 2 > epsilon() ** 0.5)
    root = lax.cond(independent, lambda: solve_triangular(factor, eye, lower=True), dependent) * unit
    return root.T @ root
