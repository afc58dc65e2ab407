"""The rules on floats and devices that the whole package follows."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

# The widest vectors save about a tenth of the running time, and LLVM's lighter passes a tenth of the compiling.
_FOR_A_CPU: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512, "xla_llvm_disable_expensive_passes": True}
if not jax.config.values["jax_disable_most_optimizations"]:
    _FOR_A_CPU["xla_backend_optimization_level"] = 1

with jax.ensure_compile_time_eval():  # the first use of regjax, and so this import, may come inside a trace
    _UNTRANSFORMED = get_opaque_trace_state()


def working_dtype() -> np.dtype:
    """float64, or float32 when JAX's 64-bit mode is off."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def epsilon() -> float:
    """The spacing of floats at 1 in the working dtype."""
    return float(np.finfo(working_dtype()).eps)


def accelerated() -> bool:
    """Whether JAX computes on a GPU or a TPU, where a few large products beat many small steps."""
    return jax.default_backend() != "cpu"


def untransformed() -> bool:
    """Whether the caller is outside every `jit`, `vmap` and `grad`."""
    return get_opaque_trace_state() == _UNTRANSFORMED


def exact_products() -> AbstractContextManager[None]:
    """A context in which matrix products keep every digit of the working dtype.

    For float32 the default is TF32 on NVIDIA GPUs and bfloat16 on TPUs. A CPU loses nothing by default, and asking it
    for the highest precision makes its matrix-vector products up to ten times slower.
    """
    lossy = working_dtype() == np.float32 and accelerated()
    return jax.default_matmul_precision("highest") if lossy else nullcontext()


def matmul(a: Any, b: Any) -> jax.Array:
    with exact_products():
        return jnp.matmul(a, b)


def compiled(function: Callable[..., Any], hoists: bool = True, **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with exact products inside, and with XLA's options for a CPU.

    Unless it `hoists`, what is constant in a loop stays there, which leaves fewer kernels to compile.
    """

    @functools.wraps(function)
    def precise(*args: Any, **kwargs: Any) -> Any:
        with exact_products():
            return function(*args, **kwargs)

    plain = jax.jit(precise, **options)

    @functools.cache
    def tuned(double: bool) -> Callable[..., Any]:
        # Summing by a tree makes three kernels of one, for digits that only float32 is short of.
        skipped = ["tree_reduction_rewriter"] * double + ["while-loop-invariant-code-motion"] * (not hoists)
        passes = {"xla_disable_hlo_passes": ",".join(skipped)} if skipped else {}
        return jax.jit(precise, compiler_options=_FOR_A_CPU | passes, **options)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        # Only the outermost `jit` may have options.
        return (tuned(jax.config.jax_enable_x64) if untransformed() and not accelerated() else plain)(*args, **kwargs)

    call.lower = plain.lower  # type: ignore[attr-defined]
    return call
