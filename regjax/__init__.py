"""Certified regularised linear models, and an optimiser lab, in JAX."""

import lazy_loader

import regjax.precision as _precision  # noqa: F401  # turns on 64 bits

# The public names, which __init__.pyi lists, are imported on first use: between them they bring in equinox, optax,
# matplotlib and scikit-learn. That use may be inside a trace, so no module makes a JAX array as it is imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "sklearn"]  # a star import must not hide scikit-learn
