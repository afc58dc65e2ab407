"""A fitted model's linear predictor on new rows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax.arguments import is_traced
from regjax.design import Design
from regjax.design.threads import on_threads
from regjax.design.tiles import CACHED_ENTRIES
from regjax.fitting.columns import Columns
from regjax.fitting.shifting import read_rows, stays_on_host
from regjax.fitting.target import read_offset
from regjax.precision import compiled

FEW_VECTORS = 8
"""With no more vectors of coefficients than this, copying X for JAX would take longer than the product."""


def linear_predictor(X: Any, columns: Columns, coef: Array, intercept: Array, offset: Any, lead: int) -> Array:
    """X·coef + intercept + offset, for coefficients with `lead` axes in front."""
    X = columns.read(X)
    offset = read_offset(offset, (X.shape[0], *coef.shape[lead + 1 :]))
    if stays_on_host(X) and coef.size <= FEW_VECTORS * columns.count and not is_traced(coef):
        product = _on_host(np.asarray(X), np.moveaxis(np.asarray(coef), lead, 0))
        if product is not None:  # otherwise the check of the rows says why
            return _shifted(np.moveaxis(product, 0, lead), intercept, offset, lead)
    return _on_device(read_rows(X, columns), coef, intercept, offset, lead)


def _on_host(X: Float[np.ndarray, "n p"], coef: Float[np.ndarray, "p ..."]) -> Float[np.ndarray, "n ..."] | None:
    """The product if X is surely finite. Each band is checked while it is in cache."""
    vectors, product = coef.reshape(len(coef), -1), np.empty((len(X), coef[0].size))
    height, ones = max(4 * CACHED_ENTRIES // X.shape[1], 8), np.ones(X.shape[1])

    def band(start: int) -> bool:
        rows = np.asarray(X[start : start + height], float)
        np.matmul(rows, vectors, out=product[start : start + height])
        return bool(np.isfinite(rows @ ones).all())

    finite = list(on_threads(band, range(0, len(X), height)))
    return product.reshape(len(X), *coef.shape[1:]) if all(finite) else None


@functools.partial(compiled, static_argnames="lead")
def _shifted(product: Array, intercept: Array, offset: Array | None, lead: int) -> Array:
    return product + jnp.expand_dims(intercept, lead) + (0 if offset is None else offset)


@functools.partial(compiled, static_argnames="lead")
def _on_device(X: Design, coef: Array, intercept: Array, offset: Array | None, lead: int) -> Array:
    times = X.times
    for _ in range(lead):
        times = jax.vmap(times)
    return _shifted(times(coef), intercept, offset, lead)
