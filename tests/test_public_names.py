"""Names are imported on first use, so any of them may be the first."""

import subprocess
import sys

SCRIPT = """
import sys, jax

def import_everything():
    import regjax
    names = dir(regjax)
    for name in names:
        for module in [module for module in sys.modules if module.partition(".")[0] == "regjax"]:
            del sys.modules[module]
        import regjax
        getattr(regjax, name)
    return names

made = jax.make_jaxpr(lambda: print(len(import_everything())))()
print(len(made.eqns), len(jax.live_arrays()))
"""


def test_each_name_can_be_used_first_and_importing_it_computes_nothing():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    names, operations, arrays = map(int, done.stdout.split())
    assert names > 30 and operations == arrays == 0


def test_a_star_import_leaves_scikit_learn_alone():
    namespace = {}
    exec("import sklearn\nfrom regjax import *", namespace)
    assert namespace["sklearn"].__name__ == "sklearn" and callable(namespace["fit"])
