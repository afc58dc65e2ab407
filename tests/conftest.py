import jax
import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="module")
def release_compiled_code():
    """Each compiled function holds many memory maps, and Linux allows a process about 65,000."""
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True, scope="session")
def share_compiled_code(tmp_path_factory):
    """Modules fit the same shapes, so each reads what the last compiled."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
