"""The `regjax` command. It lies outside the package, since importing that imports JAX, which help has no need of."""

import importlib.util
import os
import runpy


def main() -> None:
    package = importlib.util.find_spec("regjax")
    assert package is not None and package.origin is not None
    runpy.run_path(os.path.join(os.path.dirname(package.origin), "cli", "commands.py"), run_name="__main__")
