"""How a fit answers to a small change of its data, which gives its degrees of freedom and each row's leverage.

Near a minimiser only the support moves, so everything follows from the inverse of the objective's Hessian there.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from regjax.arguments import frozen, is_traced
from regjax.design import Block, Standardised
from regjax.design.memory import require_memory
from regjax.fitting.model import Model
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup, set_up
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, General
from regjax.objective.risk import GramRisk, Point, RowRisk, Scalar
from regjax.penalties.factors import by_column
from regjax.precision import compiled, epsilon
from regjax.progress import Progress

Matrix = Float[Array, "m m"]
MAX_SUPPORT = 4096
"""The most coefficients in a support, unless the model is an elastic net of one output on dense X."""


class Response(NamedTuple):
    """A fit on the k columns of its support, padded with directions that cannot move. Outputs vary fastest in m."""

    x: Point
    lam: Scalar
    eta: Float[Array, "n ..."] | None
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
    points: Float[Array, "L 1+p ..."],
    share: float = 1.0,
) -> Any:
    """`measure` of the response at each strength, stacked. `rows` may be None if the problem has a Gram matrix.

    The response is that of an objective with this `share` of the penalty's curvature.
    """
    sizes, etas = _survey(problem, rows, lams, points)
    sizes, (width, *outputs) = frozen(sizes), problem.start.shape
    largest = width if is_traced(sizes) else min(32 * (int(np.max(sizes)) // 32 + 1), width)
    constant = model.ridge and not model.bounded
    spans = rows is not None and rows.design.factorised and model.elastic and (constant or not outputs)
    free, span = model.free if spans else None, None
    if rows is not None and constant and _too_wide(rows, width, free):
        span, largest = _whole_span(problem, rows, free), width  # the support never changes, so this is done once
    _require_room(model, rows, largest, math.prod(outputs), free)
    one = functools.partial(_measure, measure, problem, rows, span, share, free=free)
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


def splits_by_target(model: Model, setup: Setup) -> bool:
    """Whether the fit is of several targets that share nothing."""
    return model.loss.quadratic and model.elastic and setup.shell.start.ndim > 1


def each_target(sample: Sample, model: Model) -> Iterator[tuple[Sample, Setup]]:
    """The sample and the set-up of each target alone, whose points are in the same working units."""
    for k in range(sample.y.shape[1]):
        alone = dataclasses.replace(sample, y=sample.y[:, k], level=0.0)
        yield alone, set_up(alone, model, False)


def row_risk(sample: Sample, model: Model, setup: Setup) -> RowRisk:
    """The mean loss row by row, in working units, even where the solver had a Gram matrix instead."""
    risk, units, box = setup.problem(sample).risk, setup.shell.units, setup.shell.regulariser
    if isinstance(risk, RowRisk):
        return risk
    multiplier = jnp.pad(1 / units.scale, (1, 0), constant_values=1) * _by_column((box.lower != 0) | (box.upper != 0))
    design = Standardised(sample.X, units.centre, multiplier)
    return RowRisk(design, model.loss, sample.y, sample.row_weights / setup.total_weight, sample.offset)


def _by_column(mask: Bool[Array, "k ..."]) -> Bool[Array, "k"]:
    return mask.reshape(len(mask), -1).any(axis=1)


def _require_room(model: Model, rows: RowRisk | None, columns: int, outputs: int, free: int | None) -> None:
    spanned = rows is not None and _too_wide(rows, columns, free)
    size = outputs * (len(rows.y) if rows is not None and spanned else columns)
    plain = model.elastic and outputs == 1 and (rows is None or rows.design.factorised)
    job = f"measuring leverage under {type(model.penalty).__name__}"
    remedy = "Use larger strengths, or choose one with rj.cross_validate"
    if size > MAX_SUPPORT and not plain:
        raise ValueError(
            f"{job} needs a dense matrix over the coefficients that are kept, and there may be {size} of them, "
            f"where the limit is {MAX_SUPPORT}. {remedy}"
        )
    require_memory(8 * 6 * size**2, job, remedy)


def _support(problem: Problem, x: Point, lam: Scalar) -> Bool[Array, "1+p ..."]:
    """The coordinates that rest neither on a bound nor in a kink."""
    penalty: Any = problem.regulariser
    if isinstance(penalty, General):
        return penalty.interior(x) & ((x != 0) | ~penalty.penalised | (lam == 0))
    kinked = lam * penalty.l1 > 0
    return penalty.interior(x) & ((x != 0) | ~kinked)


@compiled
def _survey(problem: Problem, rows: RowRisk | None, lams: Array, points: Array) -> tuple[Array, Array | None]:
    sizes = jax.vmap(lambda x, lam: jnp.sum(_by_column(_support(problem, x, lam))))(points, lams)
    return sizes, None if rows is None else jax.vmap(rows.predictor)(points)


def _too_wide(rows: RowRisk, capacity: int, free: int | None) -> bool:
    """Whether the support is better replaced by its span. `free` is None where it cannot be."""
    return free is not None and capacity > 2 * (len(rows.y) + free) + 64


@functools.partial(compiled, static_argnums=0, static_argnames=("capacity", "free"))
def _measure(
    measure: Callable[[Problem, RowRisk | None, Response], Any],
    problem: Problem,
    rows: RowRisk | None,
    span: tuple[Array, Array] | None,
    share: Scalar,
    x: Point,
    lam: Scalar,
    eta: Float[Array, "n ..."] | None,
    *,
    capacity: int,
    free: int | None,
) -> Any:
    problem, penalty, support = problem.at(lam), problem.regulariser, _support(problem, x, lam)
    some = None if capacity == len(x) else jnp.argsort(~_by_column(support), stable=True)[:capacity]
    index: Any = jnp.arange(len(x)) if some is None else some
    on, kept = support[index], _by_column(support[index])
    design = None if rows is None else rows.design.take(some)
    columns = None if design is None else design.columns() * kept[:, None]
    if isinstance(penalty, Elastic):
        rates = penalty.l2[index] * on
        if rows is not None and columns is not None and free is not None and _too_wide(rows, capacity, free):
            columns, rates = span or _span(columns, penalty.penalised[index] | ~on, rates, free)
            design, index, on = Block(columns), None, jnp.ones((len(columns), *x.shape[1:]), bool)
            rates = by_column(rates, on) * on

    if isinstance(problem.risk, GramRisk):
        hessian = problem.risk.hessian(x, index)
    else:
        assert rows is not None and design is not None
        hessian = dataclasses.replace(rows, design=design, offset=eta).hessian(jnp.zeros(on.shape, x.dtype))
    hessian *= jnp.outer(on.ravel(), on.ravel())
    if isinstance(penalty, Elastic):
        inverse = _pseudo_inverse(hessian + jnp.diag(share * lam * rates.ravel()))
    else:
        inverse = _general_inverse(problem, x, index, on, hessian / share) / share
    return measure(problem, rows, Response(x, lam, eta, index, columns, hessian, inverse))


@functools.partial(compiled, static_argnames="free")
def _whole_span(problem: Problem, rows: RowRisk, free: int) -> tuple[Array, Array]:
    penalty = problem.regulariser
    assert isinstance(penalty, Elastic)
    on, rates = _by_column(penalty.lower < penalty.upper), penalty.l2.reshape(len(penalty.l2), -1)[:, 0]
    return _span(rows.design.columns() * on[:, None], _by_column(penalty.penalised) | ~on, rates * on, free)


def _span(columns: Float[Array, "k n"], penalised: Array, rates: Array, free: int) -> tuple[Array, Array]:
    """The unpenalised columns and n others, with ridge rates under which they give the same hat matrix."""
    scaled = columns * (penalised * lax.rsqrt(jnp.where(rates > 0, rates, 1)))[:, None]
    values, vectors = _eigenpairs(scaled.T @ scaled)
    loose = jnp.argsort(penalised, stable=True)[:free]
    columns = jnp.concatenate([columns[loose] * ~penalised[loose, None], (vectors * jnp.sqrt(values)).T])
    return columns, jnp.pad(jnp.any(rates > 0) * jnp.ones_like(values), (len(loose), 0))


def _general_inverse(problem: Problem, x: Point, index: Int[Array, "k"], on: Array, hessian: Matrix) -> Matrix:
    """J·((J − J²)/step + JHJ)⁺·J, for the Jacobian J of the proximal map, as in a minimiser's derivatives."""
    box, lam = problem.regulariser, problem.lam

    def derivative(function: Callable[[Point], Point], at: Point) -> Matrix:
        def on_support(change: Array) -> Array:
            return (function(at.at[index].add(change.reshape(on.shape) * on))[index] * on).ravel()

        linear = jax.linearize(on_support, jnp.zeros(on.size, x.dtype))[1]
        # Each direction is as long as x, so only a few are held at once.
        return lax.map(
            linear, jnp.eye(on.size, dtype=x.dtype), batch_size=math.gcd(len(index), 32) if x.size > 2048 else on.size
        )

    if not isinstance(box, General):
        return _pseudo_inverse(hessian + derivative(lambda v: jax.grad(box.smooth)(v, lam), x))
    step = problem.steps()
    moved = x - step * problem.smooth_value_and_grad(x)[1]
    jacobian = derivative(lambda v: problem.prox(v, step), moved)
    system = (jacobian - jacobian @ jacobian) / step[index].ravel() + jacobian @ hessian @ jacobian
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
