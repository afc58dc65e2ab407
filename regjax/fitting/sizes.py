"""How many columns a solver takes at once."""

import math

from regjax.losses import Loss

MAX_WHOLE = 2048
"""The most variables that Newton's method takes at once before a working set has shown that it needs more."""
FEW = 256
"""The capacity that one fit tries first, if few columns pull harder than its strength."""


def is_whole(n: int, columns: int, outputs: int) -> bool:
    """Whether to solve for all the columns at once, with no working sets."""
    return columns * outputs <= MAX_WHOLE and columns <= max(roomy(n), 192)


def gram_serves(loss: Loss, shape: tuple[int, ...], target_shape: tuple[int, ...]) -> bool:
    """Whether cross products can stand in for the rows of an X of this shape."""
    return loss.quadratic and is_whole(shape[0], shape[1] + 1, math.prod(target_shape[1:]))


def roomy(support: int) -> int:
    """A capacity that holds this support, and enough candidates beside it."""
    return 32 * -(-(support + max(support // 4, 64)) // 32)
