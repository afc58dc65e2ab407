"""Compiling is nearly all of the suite's time, so most of this file is about doing less of it."""

import gc
import os

import pytest

# Unoptimised code compiles a third sooner, and the tests' data are too small for its speed to matter. The experiments
# run optimised, and so do the tests with JAX_DISABLE_MOST_OPTIMIZATIONS=0. Subprocesses inherit these settings.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
if os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1":  # whole loops as single kernels save another quarter
    OPTIONS = "xla_cpu_disable_tiled_emitter,xla_cpu_small_while_loop_byte_threshold=100000000000"
    os.environ.setdefault(
        "XLA_FLAGS", f"--xla_backend_extra_options={OPTIONS} --xla_disable_hlo_passes=tree_reduction_rewriter"
    )
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and each core already has a worker
os.environ["MPLBACKEND"] = "Agg"
gc.set_threshold(50_000)  # tracing makes millions of objects and few cycles

import jax  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def release_compiled_code():
    """Each compiled function holds many memory maps, and Linux allows a process about 65,000."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True, scope="session")
def share_compiled_code(tmp_path_factory):
    """Modules fit the same shapes, so each reads what any worker has compiled.

    With JAX_COMPILATION_CACHE_DIR set, so does the next run.
    """
    run = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run = run.parent
    jax.config.update("jax_compilation_cache_dir", os.environ.get("JAX_COMPILATION_CACHE_DIR", str(run / "compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
