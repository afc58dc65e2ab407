"""Information criteria: the training deviance, plus a charge for the size of the model."""

import functools
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int, ScalarLike

from regjax.arguments import as_floats, is_traced, require
from regjax.precision import epsilon

Criterion = Literal["aic", "bic", "ebic", "gcv"]

CROWDED = 0.8
"""With more columns per row than this, W·log(deviance) falls by more than AIC charges even if all of them are noise."""


def criterion(result: Any, name: Criterion, gamma: ScalarLike) -> Float[Array, "..."]:
    """A criterion of a fit, or of each fit on a path."""
    if name not in get_args(Criterion):
        raise ValueError(f"criterion must be one of {', '.join(get_args(Criterion))}, but is {name!r}")
    gamma, total = as_floats("gamma", gamma), result.estimates.total_weight
    require("gamma", gamma, (gamma >= 0) & (gamma < np.inf), "be finite and not negative")
    if not is_traced(total) and np.any(np.asarray(total) < 1.5):
        raise ValueError(
            f"weights sum to {np.min(total):.3g}, and {name} counts a weight of 1 as one row. "
            "Scale them to sum to the number of observations"
        )
    estimates, p = result.estimates._replace(df=result.df), result.schema.columns.count
    outputs = len(result.output_names or [0]) - result.loss.contrasts
    return _criterion(estimates, result.nonzero, gamma, name, p, outputs, result.loss.quadratic)


def least(values: Float[Array, "L"], lams: Float[Array, "L"], name: Criterion) -> Int[Array, ""]:
    """Where a criterion is least, at the largest strength among equals."""
    if values.ndim != 1:
        raise ValueError("best needs one path. For a batch, call it inside the function that is mapped")
    if not is_traced(values) and not np.isfinite(np.asarray(values)).any():
        raise ValueError(
            f"{name} is not finite at any strength, because every fit has too many parameters for its rows "
            "(a weight of 1 counts as one row). Add larger strengths to the grid, or use rj.cross_validate"
        )
    return _least(values, lams)


@functools.partial(jax.jit, static_argnames=("name", "p", "outputs", "squared"))
def _criterion(
    estimates: Any, kept: Array, gamma: Array, name: Criterion, p: int, outputs: int, squared: bool
) -> Array:
    """Each row holds `outputs` observations, and each of those has an intercept. Gaussian ones share one variance."""
    rows, size = estimates.total_weight, estimates.df + outputs * estimates.has_intercept
    # Below this a deviance is rounding, which must not choose between fits that are all exact.
    floor = jnp.maximum(16 * epsilon() * estimates.null_deviance, jnp.finfo(size.dtype).tiny)
    deviance = jnp.maximum(estimates.deviance, floor)
    if name == "gcv":
        spare = 1 - size / (rows * outputs)
        return jnp.where(spare <= epsilon() ** 0.5, jnp.inf, deviance / spare**2)
    value = rows * (outputs * jnp.log(deviance) if squared else deviance) + size * (
        2 if name == "aic" else jnp.log(rows)
    )
    if name == "ebic":
        value += 2 * gamma * (gammaln(p + 1.0) - gammaln(kept + 1.0) - gammaln(p - kept + 1.0))
    # The estimate of the noise goes to zero as a fit nears interpolation, so that end of a path would always win.
    return jnp.where(squared & (p > CROWDED * rows) & (size > rows * outputs / 2), jnp.inf, value)


@jax.jit
def _least(values: Array, lams: Array) -> Array:
    values = jnp.where(jnp.isnan(values), jnp.inf, values)
    return jnp.argmax(jnp.where(values <= jnp.min(values), lams, -1))
