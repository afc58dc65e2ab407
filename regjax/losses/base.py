"""What a loss has to state, and what it may."""

import abc
from typing import ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from regjax.precision import matmul


class Loss(eqx.Module):
    """Half the unit deviance of a target `y` at a linear predictor `eta`.

    A subclass states `value`. Gradients and curvature come from JAX, and everything else is optional.

    >>> import jax.numpy as jnp, regjax as rj
    >>> class LogCosh(rj.Loss):
    ...     def value(self, y, eta):
    ...         return jnp.logaddexp(y - eta, eta - y) - jnp.log(2.0)
    """

    quadratic: ClassVar[bool] = False
    """Whether the value is ½(y − eta)², summed over any targets, so that a Gram matrix can stand in for the rows."""
    by_row: ClassVar[bool] = True
    """Whether `total` is a weighted sum over rows. A loss that overrides `total` sets this to False."""
    shift_invariant: ClassVar[bool] = False
    """Whether adding a constant to every row's eta changes nothing, so that there is no intercept to fit."""
    contrasts: ClassVar[bool] = False
    """Whether only the differences between a row's outputs count, so that they are reported centred."""
    classifies: ClassVar[bool] = False
    """Whether the target is a class, so that labels are encoded and by default `strata` are the classes."""
    can_separate: ClassVar[bool] = False
    """Whether some rows' loss falls for ever along an exponential tail, so that a minimiser may not exist."""
    divergence: ClassVar[bool] = False
    """Whether it is the Kullback-Leibler divergence of a binomial or Poisson mean under the canonical link."""
    rule: ClassVar[str] = "be in the loss's range"
    """What `accepts` asks, as it reads after "y must"."""

    # Equinox would wrap each method as a pytree whenever it is looked up, which is a fifth of a small fit's time.
    __getattribute__ = object.__getattribute__

    @abc.abstractmethod
    def value(self, y: Float[Array, "n ..."], eta: Float[Array, "n ..."]) -> Float[Array, "n"]:
        """The loss of each row."""

    def total(self, y: Float[Array, "n ..."], eta: Float[Array, "n ..."], weights: Float[Array, "n"]) -> Array:
        """The loss of a sample whose weights sum to one."""
        return matmul(self.value(y, eta), weights)

    def mean(self, eta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The mean response: the inverse of the link."""
        return eta

    def conjugate(self, y: Float[Array, "n ..."], slope: Float[Array, "n ..."]) -> Float[Array, "n"] | None:
        """Each row's sup over eta of slope·eta − value(y, eta). Without it the duality gap is NaN."""
        return None

    def slack(
        self, y: Float[Array, "n ..."], eta: Float[Array, "n ..."], slope: Float[Array, "n ..."]
    ) -> Float[Array, "n"] | None:
        """Each row's share of the duality gap, value + conjugate − slope·eta, or an upper bound on it."""
        if (conjugate := self.conjugate(y, slope)) is None:
            return None
        return self.value(y, eta) + conjugate - (slope * eta).reshape(len(eta), -1).sum(axis=1)

    def prepared(self, y: Float[Array, "n ..."], weights: Float[Array, "n"]) -> "Loss":
        """The loss for this one sample, with whatever does not depend on eta worked out."""
        return self

    def hessian(
        self, y: Float[Array, "n ..."], eta: Float[Array, "n"], weights: Float[Array, "n"], columns: Float[Array, "k n"]
    ) -> Float[Array, "k k"] | None:
        """The Hessian of `total` in these columns' coefficients, if a loss that couples rows has a short cut to it."""
        return None

    def outputs(self, y: Float[Array, "n ..."]) -> tuple[int, ...]:
        """The shape of one row's linear predictor: () or, with several outputs, (K,)."""
        return ()

    def accepts(self, y: Float[Array, "n ..."]) -> Bool[Array, "n ..."] | bool:
        """Which targets are in the loss's range. It is called with NumPy arrays as well as traced ones."""
        return True

    def check_fittable(self, y: Float[Array, "n ..."]) -> None:
        """Raises a ValueError if no finite intercept fits this target."""

    def strata(self, y: Float[np.ndarray, "n ..."]) -> Float[np.ndarray, "n"] | None:
        """The kind of each row, if every fold should get its share of each kind."""
        if not self.classifies:
            return None
        return np.round(y) if y.ndim == 1 else y.argmax(axis=1)
