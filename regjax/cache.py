"""Keeping compiled code between runs."""

import os
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache


def enable_cache(folder: str | os.PathLike[str] | None = None, max_bytes: int = 2**27) -> Path:
    """Keeps what JAX compiles on disk, for the whole process, so that later runs on data of the same shape skip it.

    The default folder is the one that JAX has been given (`JAX_COMPILATION_CACHE_DIR`), whose size limit is then left
    alone, or else regjax's own in the user's cache folder. Past `max_bytes`, the entries used longest ago are deleted.
    Whoever can write to the folder can run code as you, so do not share it. Returns the folder.
    """
    if max_bytes <= 0:
        raise ValueError(f"max_bytes must be positive, but is {max_bytes}")
    configured = jax.config.values["jax_compilation_cache_dir"]
    if folder is not None or not configured:
        folder = (
            platformdirs.user_cache_path("regjax", appauthor=False) if folder is None else Path(folder).expanduser()
        )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"the cache folder {folder} cannot be written to")
        configured = str(folder.resolve())
        jax.config.update("jax_compilation_cache_dir", configured)
        jax.config.update("jax_compilation_cache_max_size", max_bytes)
    # By default JAX keeps only what took over a second, and a fit is made of many shorter compilations.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX reads these settings once, at its first compilation
    return Path(configured)
