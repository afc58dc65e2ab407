"""What a loss has to state, and what it may."""

import abc
from typing import ClassVar

import equinox as eqx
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
    """Whether the value is ½(y − eta)², so that a Gram matrix can stand in for the rows."""
    by_row: ClassVar[bool] = True
    """Whether `total` is a weighted sum over rows. A loss that overrides `total` sets this to False."""
    shift_invariant: ClassVar[bool] = False
    """Whether adding a constant to every row's eta changes nothing, so that there is no intercept to fit."""
    classifies: ClassVar[bool] = False
    """Whether the target is a class, so that labels are encoded and folds are stratified."""
    can_separate: ClassVar[bool] = False
    """Whether some rows' loss falls for ever along an exponential tail, so that a minimiser may not exist."""
    rule: ClassVar[str] = "be in the loss's range"
    """What `accepts` asks, as it reads after "y must"."""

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

    def outputs(self, y: Float[Array, "n ..."]) -> tuple[int, ...]:
        """The shape of one row's linear predictor: () or, with several outputs, (K,)."""
        return ()

    def accepts(self, y: Float[Array, "n ..."]) -> Bool[Array, "n ..."] | bool:
        """Which targets are in the loss's range. It is called with NumPy arrays as well as traced ones."""
        return True

    def check_fittable(self, y: Float[Array, "n ..."]) -> None:
        """Raises a ValueError if no finite intercept fits this target."""
