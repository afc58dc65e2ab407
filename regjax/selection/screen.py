"""Which columns could enter the path of a subset of the rows, from products with X in single precision.

A column stays at zero while its pull, the gradient per unit of strength, is under its price. Pulls are bounded from
above and prices from below, so rounding can put a column in doubt but never hide it.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from regjax.design.memory import aligned
from regjax.fitting.leverage import row_risk
from regjax.fitting.model import Model, Task
from regjax.fitting.run import Solved
from regjax.fitting.sample import Sample
from regjax.fitting.setup import Setup
from regjax.objective.regulariser import Elastic
from regjax.precision import compiled

ROUNDING = 1e-4
"""A generous bound on the error of a single-precision product of two unit vectors."""
STRENGTHS = 16
VECTORS = 64
"""How many vectors share a pass over X. Reading X costs about as much as multiplying it by twenty."""


class Attempt(NamedTuple):
    """A path on some rows and some columns."""

    rows: Int[np.ndarray, "m"]
    columns: Int[np.ndarray, "k"]
    sample: Sample
    model: Model
    solved: Solved


class Screen:
    """The columns of a task with an elastic-net penalty, whose `setup` is on its rows."""

    def __init__(self, task: Task, setup: Setup) -> None:
        self.sample, self.model, self.setup = task.sample, task.model, setup
        self.unit, fixed, self.slopes = _prepare(task.sample, task.model, setup)
        self.fixed = np.asarray(fixed)

    def prices(self, subsets: Int[np.ndarray, "B m"]) -> Float[np.ndarray, "B p"]:
        return np.asarray(_prices(self.sample, self.model, self.setup, self.unit, subsets))

    def promises(self, subsets: Int[np.ndarray, "B m"], prices: Float[np.ndarray, "B p"]) -> Float[np.ndarray, "B p"]:
        """A guess at which columns each subset will need, from the null model or the fit that is followed."""
        return over_price(np.asarray(_guesses(self.sample, self.unit, subsets, self.slopes)), prices)

    def follow(self, attempt: Attempt) -> None:
        self.slopes = _slopes(self.sample, self.model, attempt.solved, attempt.columns)

    def pulls(self, attempts: list[Attempt]) -> Float[np.ndarray, "B p"]:
        """Each column's greatest pull along each attempt's path."""
        parts, owners, n = [], [], len(self.slopes)
        for b, attempt in enumerate(attempts):
            points = np.asarray(attempt.solved.trail.points)[: int(attempt.solved.trail.reached)]
            # Of the strengths that share the first fit, a column would enter at the least if at any.
            first = max(int(np.cumprod((points == points[0]).all(axis=1)).sum()) - 1, 0)
            for start in range(first, len(points), STRENGTHS):
                slopes, allowance = jax.device_get(_slopes_along(self.setup, attempt, start, n))
                parts += list(zip(slopes, allowance, strict=True))[: len(points) - start]
            owners += [b] * (len(points) - first)
        pulls = np.zeros((len(attempts), len(self.unit)), np.float32)
        memory = aligned((VECTORS, n), np.float32)
        memory[:] = 0
        for start in range(0, len(parts), VECTORS):
            block = parts[start : start + VECTORS]
            count = VECTORS if 2 * len(block) > VECTORS else VECTORS // 2
            slopes, allowance = memory[:count], np.zeros(count, np.float32)
            for i, part in enumerate(block):
                slopes[i], allowance[i] = part
            found = np.asarray(_pulls(self.setup, self.unit, slopes, allowance))
            owner = np.array(owners[start : start + VECTORS])
            for b in np.unique(owner).tolist():
                low, high = np.searchsorted(owner, [b, b + 1])
                np.maximum(pulls[b], found[low:high].max(axis=0), out=pulls[b])
        return pulls


def over_price(pull: Float[np.ndarray, "... p"], price: Float[np.ndarray, "... p"]) -> Float[np.ndarray, "... p"]:
    """Under 1, a column does not enter. A pull that overflowed leaves it in doubt."""
    with np.errstate(all="ignore"):
        ratio = pull / price
    return np.where((pull == 0) | np.isinf(price), 0, np.where(np.isnan(ratio), np.inf, ratio))


@compiled
def _prepare(sample: Sample, model: Model, setup: Setup) -> tuple[Array, Array, Array]:
    """The working columns at unit size in single precision, those that every subset needs, and the null slopes."""
    problem, box = setup.problem(sample), setup.shell.regulariser
    unit = (row_risk(sample, model, setup).design.columns() / problem.gauge.size[:, None])[1:].astype(jnp.float32)
    fixed = ((box.lower < box.upper) & ~box.penalised) | (problem.start != 0)
    return unit, fixed[1:], _row_slopes(sample, model, row_risk(sample, model, setup).predictor(problem.start))


@compiled
def _slopes(sample: Sample, model: Model, solved: Solved, columns: Int[Array, "k"]) -> Float[Array, "n"]:
    """Every row's slope at the last fit of a subset."""
    units, x = solved.setup.shell.units, solved.trail.x
    eta = x[0] + (sample.X.columns(columns).T - units.centre) @ (x[1:] / units.scale)
    return _row_slopes(sample, model, eta if sample.offset is None else eta + sample.offset)


def _row_slopes(sample: Sample, model: Model, eta: Float[Array, "n"]) -> Float[Array, "n"]:
    slopes = jax.grad(model.loss.total, argnums=1)(sample.y, eta, jnp.ones_like(eta))
    slopes = jnp.where(jnp.isfinite(slopes) & (sample.row_weights > 0), slopes, 0)
    return (slopes / jnp.max(jnp.abs(slopes), initial=jnp.finfo(eta.dtype).tiny)).astype(jnp.float32)


def _shares(weights: Float[Array, "n"], subsets: Int[Array, "B m"]) -> Float[Array, "B n"]:
    """Each subset's weights over all the rows, which sum to one."""

    def one(rows: Int[Array, "m"]) -> Array:
        return jnp.zeros(len(weights), jnp.float32).at[rows].set((weights[rows] / weights[rows].sum()).astype("f"))

    return jax.vmap(one)(subsets)


def _product(left: Float[Array, "a n"], unit: Float[Array, "p n"]) -> Float[Array, "a p"]:
    # A CPU keeps every digit of single precision. An accelerator would round to fewer than ROUNDING allows for.
    product = jnp.matmul(unit, left.T, precision=None if jax.default_backend() == "cpu" else "highest")
    return lax.optimization_barrier(product).T  # or XLA swaps the operands, which is slower


@jax.jit
def _prices(sample: Sample, model: Model, setup: Setup, unit: Array, subsets: Array) -> Float[Array, "B p"]:
    """At least how hard each unit column must pull in each subset, per unit of strength, to leave zero."""
    penalty, size = setup.shell.regulariser, setup.shell.gauge.size[1:]
    assert isinstance(penalty, Elastic)
    shares = _shares(sample.row_weights, subsets)
    mean, square = _product(shares, unit), _product(shares, unit**2)
    deviation = jnp.sqrt(jnp.maximum((1 - 3 * ROUNDING) * square - mean**2, 0))
    price = penalty.l1[1:] * jnp.where(model.standardize, deviation, 1 / size)
    # A rare level is absent from many subsets, where no allowance for rounding must keep it in doubt.
    moves = (penalty.lower < penalty.upper)[1:]
    varies = lax.cond(
        jnp.any(moves & (deviation == 0)),
        lambda: jnp.sign(shares) @ (sample.X.columns().T != 0).astype(jnp.float32) > 0,
        lambda: jnp.ones(price.shape, bool),
    )
    moves &= varies | ((sample.origin != 0) & (not model.intercept))
    return jnp.where(moves, price, jnp.inf).astype(jnp.float32)


@jax.jit
def _guesses(sample: Sample, unit: Array, subsets: Array, slopes: Float[Array, "n"]) -> Float[Array, "B p"]:
    """Each column's pull in each subset, were these the rows' slopes."""
    shares = _shares(sample.row_weights, subsets)
    centred = shares * (slopes - (shares @ slopes)[:, None])
    return jnp.abs(_product(centred, unit))


@functools.partial(compiled, static_argnames="n")
def _slopes_along(whole: Setup, attempt: Attempt, start: int, n: int) -> tuple[Float[Array, "l n"], Float[Array, "l"]]:
    """The rows' slopes per unit of strength at a block of strengths, and the most that rounding can hide of a pull."""
    rows, _, sample, model, solved = attempt
    risk, at = row_risk(sample, model, solved.setup), jnp.minimum(start + jnp.arange(STRENGTHS), len(solved.lams) - 1)
    eta = risk.design.times(solved.trail.points[at].T) + (0 if risk.offset is None else risk.offset[:, None])
    slopes = jax.vmap(jax.grad(risk.total), 1, 1)(eta) / solved.lams[at]
    # A unit column's size in the subset is at most the root of the whole weight over the subset's.
    square = (1 / risk.weights) @ slopes**2 * whole.total_weight / solved.setup.total_weight
    spread = jnp.zeros((n, STRENGTHS), jnp.float32).at[rows].set(slopes.astype(jnp.float32), unique_indices=True)
    return spread.T, (ROUNDING * jnp.sqrt(square)).astype(jnp.float32)


@jax.jit
def _pulls(setup: Setup, unit: Array, slopes: Float[Array, "l n"], allowance: Float[Array, "l"]) -> Float[Array, "l p"]:
    box, pulls = setup.shell.regulariser, -_product(slopes, unit)
    pulls = jnp.maximum(jnp.where(box.upper[1:] > 0, pulls, 0), jnp.where(box.lower[1:] < 0, -pulls, 0))
    return pulls + allowance[:, None]
