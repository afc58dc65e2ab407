"""From a trail in working units to certified, differentiable results in the user's units."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.alerts import ConvergenceWarning, NotUniqueWarning, warn
from regjax.design.entries import LANES
from regjax.design.supported import Evaluated, Supported
from regjax.fitting.freedom import known_degrees
from regjax.fitting.model import Model
from regjax.fitting.packing import Packed
from regjax.fitting.results import Estimates
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup, fit_intercept
from regjax.objective.certificate import MAX_FACTORISED, Beyond, Certificate, certify
from regjax.objective.implicit import as_minimisers
from regjax.objective.outputs import centred
from regjax.objective.problem import Problem
from regjax.objective.regulariser import Elastic, Folded, Smooth
from regjax.objective.risk import GramRisk, Point, RowRisk, Scalar
from regjax.objective.spectrum import Spectrum
from regjax.objective.units import Units
from regjax.penalties import Tikhonov
from regjax.penalties.factors import by_column
from regjax.precision import compiled
from regjax.solvers.walk import Trail

BATCH_ENTRIES = 2**18
SAFE_LEVEL = 50
"""A loss that ignores shifts has no intercept, unless the mean row's predictor would be further out than this."""
MOST_ENTRIES = 2**22


@functools.partial(compiled, static_argnames=("zeros", "traced", "single"))
def conclude(
    sample: Sample,
    model: Model,
    setup: Setup,
    lams: Float[Array, "L"],
    trail: Trail,
    spectrum: Spectrum | None,
    order: Int[Array, "L"] | None,
    *,
    zeros: bool,
    traced: bool,
    single: bool,
) -> tuple[Estimates, Array]:
    """The estimates, put back in `order`, and which of them are separated.

    If the points are `Packed`, only their columns get coefficients. `zeros` says that a strength may be 0.
    """
    problem, points = setup.problem(sample), cast(Any, trail.points)
    support = _largest_support(sample, model)
    # A penalty that flattens out, or leaves some directions free, lets classes separate at any strength.
    runaway = zeros or (isinstance(problem.regulariser, Folded | Smooth) and model.loss.can_separate)
    known = (problem, lams, trail, spectrum if model.loss.quadratic else None)
    certificates = _certify_all(*lax.stop_gradient(known), model.free, support if runaway else 0)
    packed = points if isinstance(points, Packed) else None
    part, own = (problem, model) if packed is None else _on_columns(problem, model, packed.index)
    points = points if packed is None else packed.values
    df = jax.vmap(lambda x, lam: known_degrees(part, own, spectrum, x, lam))(points, lams)
    objective, loss = certificates.objective, certificates.loss
    if traced:
        points = differentiable(sample, model, setup, lams, points)
        objective, loss = jax.vmap(lambda x, lam: (problem.at(lam).value(x), problem.risk.value(x)))(points, lams)
    given = slice(None) if order is None else order
    coef, intercept = jax.vmap(lambda x, lam: _in_user_units(part.at(lam), own, x))(points[given], lams[given])
    has_intercept = model.intercept and not model.loss.shift_invariant
    shared = (2 * _null_value(problem, model, setup), setup.total_weight, has_intercept)
    constants = (jnp.broadcast_to(value, lams.shape) for value in shared)
    rest: Any = (lams, objective, certificates.converged, certificates.gap, trail.steps, df, 2 * loss, *constants)
    *rest, separated = (leaf[given] for leaf in (*rest, certificates.separated))
    results = Estimates(coef, intercept, *rest), separated
    return jax.tree.map(lambda leaf: leaf[0], results) if single else results


def _on_columns(problem: Problem, model: Model, index: Int[Array, "k"]) -> tuple[Problem, Model]:
    """As much of a problem and its model as converts points that are zero outside `index`, which starts at 0."""
    units, columns = problem.units, index[1:] - 1
    units = Units(units.origin[columns], units.centre[columns], units.scale[columns], units.level)
    if model.bounded:
        model = dataclasses.replace(model, lower=model.lower[columns], upper=model.upper[columns])
    return dataclasses.replace(problem.take(index), units=units), model


def differentiable(
    sample: Sample, model: Model, setup: Setup, lams: Float[Array, "L"], points: Float[Array, "L 1+p ..."]
) -> Float[Array, "L 1+p ..."]:
    """A trail's points, with the derivatives of minimisers attached."""
    problem, capacity = setup.problem(sample), _largest_support(sample, model)
    return as_minimisers(problem, lams, points, capacity=capacity)


def _largest_support(sample: Sample, model: Model) -> int:
    n, p = sample.X.shape
    return min(1 + p, n + model.free, MAX_FACTORISED)


def in_batches(function: Callable[..., Any], width: int, *arrays: Any, least: int = 20) -> Any:
    """`vmap(function)`, a few lanes at a time but `least` or so, where a lane works on `width` numbers.

    `lax.map` would compile the last, shorter batch separately, so this repeats a lane to fill it.
    """
    length = len(arrays[0])
    batches = -(-length // max(BATCH_ENTRIES // width, least))
    if batches == 1:
        return jax.vmap(function)(*(array[:] for array in arrays))
    size = -(-length // batches)
    lanes = np.minimum(np.arange(batches * size), length - 1).reshape(batches, size)
    results = lax.map(lambda some: jax.vmap(function)(*(array[some] for array in arrays)), lanes)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:length], results)


def _certify_all(
    problem: Problem, lams: Float[Array, "L"], trail: Trail, spectrum: Spectrum | None, free: int, most_free: int
) -> Certificate:
    points, penalty, reach = cast(Any, trail.points), problem.regulariser, None
    if isinstance(points, Packed) and free == 1 and isinstance(risk := problem.risk, RowRisk):
        if points.measured and points.ndim == 2 and isinstance(penalty, Elastic) and penalty.plain:
            reach = jnp.max(jnp.where(penalty.penalised, problem.gauge.size / penalty.l1, 0))
            problem, points = problem.take(points.index), points.values
        else:
            design = Supported(risk.design, risk.design.take(points.index), points.index)
            problem = dataclasses.replace(problem, risk=dataclasses.replace(risk, design=design))

    def one(
        x: Point, lam: Scalar, optimal: Array, pressure: Scalar, free: int = free, inverse: Any = None
    ) -> Certificate:
        risk, beyond = problem.risk, None if reach is None else Beyond(pressure, reach)
        if isinstance(risk, RowRisk) and risk.design.sparse:
            risk = dataclasses.replace(risk, design=Evaluated(risk.design, x, risk.design.times(x)))
        return certify(risk, problem.regulariser, problem.gauge, x, lam, optimal, free, beyond, inverse)

    def redo(state: tuple[Certificate, Array]) -> tuple[Certificate, Array]:
        i = jnp.argmax(state[1])
        inverse = spectrum and functools.partial(spectrum.solve, problem.risk, lam=lams[i])
        new = one(points[i[None]][0], lams[i], trail.optimal[i], trail.pressure[i], most_free, inverse)
        return jax.tree.map(lambda leaf, entry: leaf.at[i].set(entry), state[0], new), state[1].at[i].set(False)

    rows = 0 if isinstance(problem.risk, GramRisk) else problem.n_rows
    width, least = free * (rows * problem.start[0].size + problem.start.size), 20
    if isinstance(problem.risk, RowRisk):  # lanes share a pass over X, but must not outweigh it
        X = problem.risk.design
        least = min(max(max(MOST_ENTRIES, X.entries // 32) // width, 1), LANES if X.sparse else least)
    certificates = in_batches(one, width, points, lams, trail.optimal, trail.pressure, least=least)
    if not most_free:
        return certificates
    # At lam = 0 every column is unpenalised, which costs a Hessian. Unlike a cond, a loop skips that under vmap too.
    doubtful = lams == 0
    if isinstance(penalty, Folded | Smooth) and isinstance(rowwise := problem.risk, RowRisk):
        doubtful |= in_batches(lambda x: jnp.max(jnp.abs(rowwise.design.times(x))) > 8, rows + len(penalty.l1), points)
    return lax.while_loop(lambda state: jnp.any(state[1]), redo, (certificates, doubtful))[0]


def _in_user_units(problem: Problem, model: Model, x: Point) -> tuple[Array, Array]:
    if model.loss.contrasts and not model.bounded:
        # Centring never raises a quadratic penalty, and settles the shifts that Tikhonov's matrix leaves free.
        free = ~problem.regulariser.penalised[:, 0] | (problem.lam == 0) | isinstance(model.penalty, Tikhonov)
        x = centred(x, free, model.lasso)
    coef, intercept = problem.units.split(x)
    if model.loss.contrasts:
        intercept -= intercept.mean()
    if model.loss.shift_invariant:
        intercept = jnp.where(jnp.abs(intercept) < SAFE_LEVEL, 0, intercept)
    if model.bounded:  # scaling a bound and back may have rounded it
        lower, upper, box = by_column(model.lower, coef), by_column(model.upper, coef), problem.regulariser
        rests = (x[1:] != 0) & ~box.interior(x)[1:]
        nearest = jnp.where(jnp.abs(coef - lower) <= jnp.abs(coef - upper), lower, upper)
        coef = jnp.where(rests | (coef < lower) | (coef > upper), nearest, coef)
    return coef, intercept


def _null_value(problem: Problem, model: Model, setup: Setup) -> Scalar:
    """The loss with no coefficients, which is not where a path starts if the bounds exclude zero."""
    risk = lax.stop_gradient(problem.risk)
    if not model.bounded:
        return setup.null_value
    if isinstance(risk, GramRisk):
        return jnp.maximum(risk.constant - jnp.sum(risk.linear[0] ** 2) / 2, 0)
    assert isinstance(risk, RowRisk)
    eta = jnp.zeros((len(risk.y), *problem.start.shape[1:])) if risk.offset is None else risk.offset
    fitted = model.intercept and not model.loss.shift_invariant
    return risk.total(eta + fit_intercept(risk, eta)[None] if fitted else eta)


def warn_unconverged(lams: Any, converged: Any, separated: Any = False, where: str = "") -> None:
    failed = ~np.asarray(converged).reshape(-1)
    if not failed.any():
        return
    lams, separated = np.asarray(lams).reshape(-1), np.asarray(separated).reshape(-1)
    at = f"lam={lams[failed][0]:.3g}" + (f" and {failed.sum() - 1} other strengths" if failed.sum() > 1 else "")
    cause = "Raise max_steps, loosen tol, or use the default solver"
    if separated.any():
        cause = (
            "The data show perfect separation: unpenalised columns predict some rows exactly, so no finite "
            "coefficients minimise the loss. Use a strength above 0, with a penalty on those columns that does "
            "not flatten out"
        )
    warn(f"The fit did not converge at {at}{where}. {cause}.", ConvergenceWarning)


def warn_not_unique(spectrum: Spectrum | None, setup: Setup, weights: Float[Array, "n"]) -> None:
    """With no spectrum, all that is known of the rank is that the rows bound it."""
    box = setup.shell.regulariser
    moving = np.asarray(box.lower < box.upper)
    rank = np.count_nonzero(np.asarray(weights if spectrum is None else spectrum.values))
    columns = moving.reshape(len(moving), -1).any(axis=1).sum()
    if rank < columns:
        span = f"{'at most' if spectrum is None else 'only'} {rank} dimensions"
        warn(
            f"At lam=0 the solution is not unique: {columns} parameters span {span}. This is one "
            "minimiser. Ridge() with the default solver and no bounds gives the one of least norm.",
            NotUniqueWarning,
        )
