"""The loss for any number of classes."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from regjax.losses.base import Loss
from regjax.losses.families import Rows, x_log_x
from regjax.losses.labels import distinct_labels
from regjax.precision import epsilon

Table = Float[Array, "n K"]


class Multinomial(Loss):
    """log Σₖ exp(etaₖ) − Σₖ yₖ·etaₖ, less its least value, with one output for each class and none as a reference.

    The target is a label per row, or a table of proportions with a column per class. Classes are in sorted order.
    Where the labels are traced, `classes` must give them: as a list, or as a count K for the labels 0 to K − 1.
    """

    contrasts = True
    classifies = True
    can_separate = True
    rule = "be one label per row, or rows of proportions that sum to 1, for the multinomial loss"

    classes: int | tuple[Any, ...] | None = eqx.field(static=True)

    def __init__(self, classes: int | Iterable[Any] | None = None) -> None:
        if classes is None or isinstance(classes, int | np.integer):
            self.classes = count = None if classes is None else int(classes)
        elif isinstance(classes, Iterable) and not isinstance(classes, str):
            self.classes = distinct_labels("classes", classes if hasattr(classes, "shape") else list(classes))
            count = len(self.classes)
        else:
            raise ValueError(f"classes must be a count or a list of labels, but is {classes!r}")
        if count is not None and count < 2:
            raise ValueError(f"classes must make at least two classes, but is {classes!r}")

    def value(self, y: Table, eta: Table) -> Rows:
        return _log_sum_exp(jnp.transpose(eta)) - _added((y * eta).T) + _added(x_log_x(y).T)

    def mean(self, eta: Table) -> Table:
        return jax.nn.softmax(eta, axis=-1)

    def conjugate(self, y: Table, slope: Table) -> Rows:
        mean = y + slope
        inside = jnp.all(mean >= -8 * epsilon(), axis=1) & (jnp.abs(slope.sum(axis=1)) <= epsilon() ** 0.5)
        return jnp.where(inside, _added((x_log_x(mean) - x_log_x(y)).T), jnp.inf)

    def slack(self, y: Table, eta: Table, slope: Table) -> Rows:
        """The Kullback-Leibler divergence of y + slope from the probabilities, in one pass."""
        mean, slope, eta = (y + slope).T, slope.T, eta.T
        inside = _across(jnp.minimum, jnp.min, mean) >= -8 * epsilon()
        inside &= jnp.abs(_added(slope)) <= epsilon() ** 0.5
        return jnp.where(inside, _log_sum_exp(eta) + _added(x_log_x(mean) - mean * eta), jnp.inf)

    def outputs(self, y: Table) -> tuple[int, ...]:
        return y.shape[1:]

    def accepts(self, y: Table) -> Bool[Array, "n K"]:
        return (y >= 0) & (abs(y.sum(axis=-1, keepdims=True) - 1) <= 1e-5)

    def check_fittable(self, y: Table) -> None:
        if not (present := y.any(axis=0)).all():
            raise ValueError(
                f"y has no rows of class {present.argmin() + 1} of {len(present)}, counting in sorted order, "
                "and the multinomial loss needs every class"
            )


def _across(combine: Callable[[Rows, Rows], Rows], reduce: Callable[..., Rows], rows: Float[Array, "K n"]) -> Rows:
    """A reduction over the classes. Written out term by term, XLA fuses it with its neighbours and runs it faster."""
    return functools.reduce(combine, list(rows)) if len(rows) <= 16 else reduce(rows, axis=0)


_added = functools.partial(_across, jnp.add, jnp.sum)


def _exponentials(eta: Float[Array, "K n"]) -> tuple[Float[Array, "K n"], Rows]:
    top = _across(jnp.maximum, jnp.max, lax.stop_gradient(eta))
    return jnp.exp(eta - top), top


@jax.custom_jvp
def _log_sum_exp(eta: Float[Array, "K n"]) -> Rows:
    terms, top = _exponentials(eta)
    return top + jnp.log(_added(terms))


@_log_sum_exp.defjvp
def _softmax_rule(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Rows, Rows]:
    terms = _exponentials(*primals)[0]
    # The barrier stops XLA from computing the exponentials again for each use.
    shares = lax.optimization_barrier(terms * (1 / _added(terms)))
    return _log_sum_exp(*primals), jnp.sum(tangents[0] * shares, axis=0)
