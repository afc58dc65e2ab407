"""Certified regularised linear models, and an optimiser lab, in JAX."""

import lazy_loader

import regjax.selection.cross_validation as _fitting  # noqa: F401

# That import brings all that fitting needs, and turns on 64 bits. The other public names, which __init__.pyi lists,
# are imported on first use, because several bring in optax, matplotlib or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "sklearn"]  # a star import must not hide scikit-learn
