import jax
import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="module")
def release_compiled_code():
    """Each compiled function holds many memory maps, and Linux allows a process about 65,000."""
    yield
    jax.clear_caches()
