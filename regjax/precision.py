"""The floating-point rules that the whole package follows."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

# The default is TF32 on NVIDIA GPUs and bfloat16 on TPUs, which is too coarse to certify anything.
matmul = functools.partial(jnp.matmul, precision="highest")


def working_dtype() -> np.dtype:
    """float64, or float32 when JAX's 64-bit mode is off."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def epsilon() -> float:
    """The spacing of floats at 1 in the working dtype."""
    return float(np.finfo(working_dtype()).eps)


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with every matrix product inside at the highest precision."""

    @functools.wraps(function)
    def precise(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return jax.jit(precise, **options)
