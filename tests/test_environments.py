"""What depends on how the process starts: precision and imports."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run(script, **environment):
    command = [sys.executable, "-W", "error::UserWarning", "-c", textwrap.dedent(script)]
    done = subprocess.run(
        command, env=os.environ | environment, cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.split()


def test_importing_turns_on_64_bits_and_loads_nothing_heavy():
    script = """
        import sys, jax, regjax as rj
        rj.cross_validate([[1], [2], [4], [3]], [1, 2, 3, 5], [0.1], 2)
        print(jax.numpy.ones(1).dtype, *{"optax", "matplotlib", "sklearn", "pandas", "chex", "tqdm"} & set(sys.modules))
    """
    assert run(script) == ["float64"]


def test_everything_works_in_32_bits():
    script = """
        import numpy as np, regjax as rj
        from tests.oracles import LOSSES, Reference, sample
        for family, shape, ratio in [("squared", (200, 8), 1), ("logistic", (40, 300), 1), ("poisson", (200, 8), 0)]:
            X, y = sample(family, *shape)
            model = dict(loss=LOSSES[family], penalty=rj.penalties.ElasticNet(ratio))
            fit, reference = rj.cross_validate(X, y, **model).path[50], Reference(X, y, **model)
            excess = reference.objective(fit.coef, fit.intercept, fit.lam) - reference.minimum(float(fit.lam))
            print(fit.coef.dtype, excess)
        print(rj.fit(1.7e9 + np.arange(40)[:, None], 1e9 + 0.5 * np.arange(40), 0).coef[0])
    """
    *pairs, slope = run(script, JAX_ENABLE_X64="0")
    assert pairs[::2] == ["float32"] * 3
    assert max(map(float, pairs[1::2])) < 1e-6
    assert abs(float(slope) - 0.5) < 1e-6
