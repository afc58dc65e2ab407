"""Solvers: iterative methods with an `init` and a `step`."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that fitting does not wait for optax.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
