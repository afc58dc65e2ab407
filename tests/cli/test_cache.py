import os
import subprocess
import sys

import pytest

import regjax as rj


def run(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    subprocess.run([sys.executable, "-c", f"import jax, regjax as rj\n{code}"], env=inherited | environment, check=True)


def test_the_cache_starts_after_earlier_compilations_and_stays_within_its_bound(tmp_path):
    run(
        "jax.numpy.ones(3) + 1\n"
        f"rj.enable_cache({str(tmp_path)!r}, max_bytes=10_000)\n"
        "for n in range(1, 20): jax.numpy.sin(jax.numpy.ones(n))"
    )
    assert 5_000 < sum(path.stat().st_size for path in tmp_path.glob("*-cache")) <= 10_000


def test_a_folder_that_jax_was_given_is_kept_with_its_own_limit(tmp_path):
    run(
        f"assert str(rj.enable_cache()) == {str(tmp_path)!r}\n"
        "assert jax.config.values['jax_compilation_cache_max_size'] == -1",
        JAX_COMPILATION_CACHE_DIR=str(tmp_path),
    )


def test_a_bound_of_zero_is_refused():
    with pytest.raises(ValueError, match="max_bytes must be positive"):
        rj.enable_cache(max_bytes=0)
