"""The duality gap: a bound on how far the objective is above its minimum, whichever solver found the point."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from regjax.objective.gauge import Gauge
from regjax.objective.newton_system import Operator, conjugate_gradients, dense_preconditioner, preconditioner
from regjax.objective.regulariser import Elastic, General, Mask, Regulariser, Smooth
from regjax.objective.risk import Point, Risk, RowRisk, Scalar

DEFAULT_TOL = 1e-5
MAX_FACTORISED = 2048


class Certificate(eqx.Module):
    """What can be proved about a point."""

    objective: Scalar
    loss: Scalar
    """The weighted mean loss: the objective without the penalty."""
    gap: Scalar
    """An upper bound on objective − minimum. NaN if the loss or the penalty states no conjugate."""
    converged: Bool[Array, ""]
    separated: Bool[Array, ""]
    """Whether the unpenalised columns can lower the loss for ever, so that there is no minimiser."""


class Beyond(NamedTuple):
    """What is known of columns that a lasso holds at zero, so that its certificate need not read them."""

    pressure: Scalar
    """The largest of their gradients, as a share of its column's strength."""
    reach: Scalar
    """The largest of their sizes, each over its column's factor."""


def certify(
    risk: Risk,
    regulariser: Regulariser,
    gauge: Gauge,
    x: Point,
    lam: Scalar,
    optimal: Array,
    free: int,
    beyond: Beyond | None = None,
    inverse: Operator | None = None,
) -> Certificate:
    """The certificate of x, where at most `free` columns go unpenalised and `optimal` is the gradient's verdict.

    A dual point must be orthogonal to every unpenalised column. One Newton step on those columns makes it so, and
    shrinking it towards zero then satisfies the penalised ones. That step uses the Hessian's `inverse`, if it is known.
    """
    unpenalised = regulariser.free(x, lam)
    loose = unpenalised & regulariser.interior(x)
    if free == 1:
        loose = loose.at[1:].set(False)
        step, gradient, loss_slack, stir = risk.levelled(x, loose[0])
    else:
        step = free_step(risk, gauge, x, loose, min(free, MAX_FACTORISED), inverse)
        step, gradient, loss_slack, stir = risk.dual(x, step)
    separated = runs_away(risk, step)
    if isinstance(regulariser, Smooth) and free > 2:  # it may leave combinations of columns free
        separated |= runs_away(risk, whole_step(risk, regulariser, gauge, x, lam))
    value = risk.value(x)
    objective = value + regulariser.smooth(x, lam) + regulariser.nonsmooth(x, lam)
    # The intercept's step is exact. A step on several columns counts only where it has reached rounding.
    levelled = loose if len(step) == 1 else unpenalised & (jnp.abs(gradient) <= 1e3 * gauge.floor(x))
    most = 1 if beyond is None else 1 / jnp.maximum(beyond.pressure + stir * beyond.reach / lam, 1)
    shrink, slack = penalty_slack(regulariser, x, jnp.where(levelled, 0, -gradient), lam, value, most)
    gap = jnp.full((), jnp.nan, x.dtype)
    if slack is not None:  # the dual point 0 is always feasible, and its gap is the objective
        gap = jnp.clip(loss_slack(shrink, value) + slack, 0, jnp.maximum(objective, 0))
    return Certificate(objective, value, gap, optimal & ~separated & jnp.isfinite(objective), optimal & separated)


def free_step(risk: Risk, gauge: Gauge, x: Point, on: Mask, capacity: int, inverse: Operator | None = None) -> Point:
    """Newton's step on the coordinates in `on`."""
    gradient, product = risk.value_and_grad(x)[1], risk.hessian_product(x)
    target = jnp.where(on, -gradient, 0)
    precondition = inverse or preconditioner(risk, gauge, x, on, jnp.zeros_like(x), capacity)

    def within(operator: Operator) -> Operator:
        return lambda v: jnp.where(on, operator(v), 0)

    return conjugate_gradients(within(product), within(precondition), target, 20 + len(x) - capacity)


def whole_step(risk: Risk, penalty: Smooth, gauge: Gauge, x: Point, lam: Scalar) -> Point:
    """Newton's step on the whole of a smooth objective, within the bounds."""
    on, curve = penalty.interior(x), risk.hessian_product(x)
    pull, bend = jax.linearize(lambda x: penalty.pull(x, lam), x)

    def product(v: Point) -> Point:
        return on * (curve(on * v) + bend(on * v))

    precondition = dense_preconditioner(product, penalty.steps(gauge.diagonal, lam))
    return on * conjugate_gradients(product, precondition, -(risk.value_and_grad(x)[1] + pull) * on, 200)


def runs_away(risk: Risk, step: Point) -> Bool[Array, ""]:
    """Whether Newton's step on the unpenalised columns still moves some row's predictor by about 1.

    Near a minimiser that step vanishes. Along an exponential tail it stays at 1 however small the gradient has become.
    """
    if not isinstance(risk, RowRisk) or not risk.loss.can_separate:
        return jnp.zeros((), bool)
    if len(step) == 1:
        return jnp.any(jnp.abs(step) > 0.5)
    if risk.loss.contrasts:  # a shift of all the outputs moves nothing
        step -= step.mean(axis=1, keepdims=True)
    return jnp.any((jnp.abs(risk.design.times(step)).T > 0.5) & (risk.weights > 0))


def penalty_slack(
    penalty: Regulariser, x: Point, pull: Point, lam: Scalar, loss: Scalar, most: Any
) -> tuple[Any, Scalar | None]:
    """How far to shrink a dual point whose product with X is −`pull`, and the penalty's share of the gap, if known.

    For a plain lasso it is shrunk to `most` at least.
    """
    if isinstance(penalty, General) and (norm := penalty.dual_norm(pull, lam)) is not None:
        unheld = jnp.any(~penalty.charged & (penalty.lower < penalty.upper) & (pull != 0))
        shrink = jnp.where(unheld, 0, jnp.where(norm > lam, lam / norm, 1))
        return shrink, penalty.nonsmooth(x, lam) - shrink * jnp.sum(pull * x)
    if not isinstance(penalty, Elastic):
        return 1, None
    l1, l2 = lam * penalty.l1, lam * penalty.l2
    if penalty.plain:
        shrink = jnp.minimum(1 / jnp.max(jnp.where(pull == 0, 0, jnp.abs(pull) / l1)), most)
        return shrink, penalty.nonsmooth(x, lam) - shrink * jnp.sum(pull * x)
    end = jnp.where(pull > 0, penalty.upper, penalty.lower)

    def slack(pull: Point) -> Scalar:  # penalty(x) + conjugate(pull) − pull·x
        surplus = jnp.abs(pull) - l1
        best = jnp.where(l2 > 0, jnp.sign(pull) * surplus / jnp.where(l2 > 0, l2, 1), end)
        best = penalty.clip(jnp.where(surplus > 0, best, 0))
        terms = l1 * (jnp.abs(x) - jnp.abs(best)) + (x - best) * (0.5 * l2 * (x + best) - pull)
        return jnp.sum(jnp.where(jnp.isinf(best), jnp.inf, terms))

    # Only a coordinate that nothing else holds back needs shrinking, but a distant bound or a faint ridge is no help.
    outward = (jnp.abs(pull) > l1) & (x != end)
    shrink = jnp.min(jnp.where(outward, l1 / jnp.where(outward, jnp.abs(pull), 1), 1))
    shrunk = slack(jnp.where(outward, jnp.clip(shrink * pull, -l1, l1), shrink * pull))
    whole = slack(pull)
    keep = whole <= shrunk + (1 - shrink) ** 2 * loss
    return jnp.where(keep, 1, shrink), jnp.where(keep, whole, shrunk)
