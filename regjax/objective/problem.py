"""A regularised model at one strength: everything that a solver needs."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, ScalarLike

from regjax.objective.certificate import DEFAULT_TOL, Certificate, certify
from regjax.objective.gauge import Gauge
from regjax.objective.regulariser import Regulariser
from regjax.objective.risk import Point, Risk, RowRisk, Scalar
from regjax.objective.units import Units

AMPLE = 0.1
"""The share of `tol` at which a first-order solver stops at any speed, since nearly equal columns drift for ever."""


def beyond_doubt(tol: ScalarLike) -> Scalar:
    """A tolerance within which a point is accurate even where the curvature is faint.

    It stops short of rounding, so that the certificate can still see the slope of a separated fit.
    """
    return jnp.clip(1e-10, 1e-4 * tol, tol)


class Problem(eqx.Module):
    """value(x) = smooth(x) + nonsmooth(x), over a box.

    A point `x` is one array in working units: the intercept, then the coefficients of the centred (and, if asked,
    standardised) columns. `start` is the model with only an intercept. `split` and `join` convert to and from the
    user's units.
    """

    risk: Risk
    regulariser: Regulariser
    lam: Scalar
    start: Point
    gauge: Gauge
    units: Units
    abilities: frozenset[str] = eqx.field(static=True)
    """Which of "smooth" (no kinks or bounds), "elastic" (ridge, lasso or between) and "rows" (a sum over rows) hold."""

    def __call__(self, x: Point) -> Scalar:
        return self.value(x)

    def value(self, x: Point) -> Scalar:
        """The objective."""
        return self.smooth(x) + self.nonsmooth(x)

    def smooth(self, x: Point) -> Scalar:
        """The mean loss and the differentiable part of the penalty."""
        return self.risk.value(x) + self.regulariser.smooth(x, self.lam)

    def nonsmooth(self, x: Point) -> Scalar:
        """The rest of the penalty, which `prox` handles."""
        return self.regulariser.nonsmooth(x, self.lam)

    def prox(self, x: Point, step: ArrayLike) -> Point:
        """The proximal map of `nonsmooth` within the bounds. The step is a number, or a multiple of `steps()`."""
        return self.regulariser.prox(x, self.lam, step)

    def smooth_value_and_grad(self, x: Point) -> tuple[Scalar, Point]:
        value, gradient = self.risk.value_and_grad(x)
        return value + self.regulariser.smooth(x, self.lam), gradient + self.regulariser.pull(x, self.lam)

    def steps(self) -> Point:
        """A step for each coordinate, in its own units, that `prox` can take."""
        return self.regulariser.steps(self.gauge.diagonal, self.lam)

    @property
    def n_rows(self) -> int:
        assert isinstance(self.risk, RowRisk)
        return len(self.risk.y)

    def rows(self, x: Point, index: Int[Array, "m"]) -> Scalar:
        """`smooth` estimated from the rows in `index`, without bias if they are drawn uniformly."""
        assert isinstance(self.risk, RowRisk)
        return self.risk.on_rows(index).value(x) + self.regulariser.smooth(x, self.lam)

    def optimal(self, x: Point, tol: ScalarLike = DEFAULT_TOL, gradient: Point | None = None) -> Bool[Array, ""]:
        """Whether the optimality conditions hold to `tol`. Passing the risk's `gradient` at x saves a pass."""
        gradient = self.risk.value_and_grad(x)[1] if gradient is None else gradient
        return jnp.all(self.gauge.excess(self.regulariser, x, gradient, self.lam, tol) <= 1)

    def judged(
        self, x: Point, gradient: Point, remaining: Scalar, tol: ScalarLike, ample: ScalarLike | None = None
    ) -> tuple[Array, Array]:
        """Whether x is optimal, and whether it is also accurate, given the risk's gradient and the way `remaining`.

        Within the tolerance `ample` it counts as accurate whatever remains.
        """
        gauge, violation = self.gauge, self.regulariser.violation(x, gradient, self.lam, self.gauge.diagonal)
        optimal, certain = (
            jnp.all(violation <= gauge.threshold(self.regulariser, x, gradient, self.lam, share))
            for share in (tol, beyond_doubt(tol) if ample is None else ample)
        )
        # Where the curvature is faint, a small gradient can hide a long way to go.
        near = remaining <= 0.3 * tol * jnp.max(jnp.abs(x * gauge.size)[1:], initial=0)
        return optimal, (optimal & near) | certain

    def certificate(self, x: Point, tol: ScalarLike = DEFAULT_TOL) -> Certificate:
        """The objective and duality gap at x, and whether x is a minimiser to `tol`."""
        return certify(self.risk, self.regulariser, self.gauge, x, self.lam, self.optimal(x, tol), len(x))

    def split(self, x: Point) -> tuple[Float[Array, "p ..."], Float[Array, "..."]]:
        """The coefficients and the intercept of a point, in the user's units."""
        return self.units.split(self.regulariser.clip(x))

    def join(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> Point:
        """The point with these coefficients and this intercept."""
        return self.units.join(jnp.asarray(coef, float), jnp.broadcast_to(intercept, self.start.shape[1:]))

    def at(self, lam: ScalarLike) -> "Problem":
        """The same problem at another strength."""
        return dataclasses.replace(self, lam=jnp.asarray(lam, self.start.dtype))

    def take(self, index: Int[Array, "k"]) -> "Problem":
        """The problem over some coordinates, with the others held at zero."""
        risk, regulariser, gauge = self.risk.take(index), self.regulariser.take(index), self.gauge.take(index)
        return dataclasses.replace(self, risk=risk, regulariser=regulariser, start=self.start[index], gauge=gauge)
