"""How many columns a solver takes at once."""

MAX_WHOLE = 2048
"""The most variables that Newton's method takes at once before a working set has shown that it needs more."""


def is_whole(n: int, columns: int, outputs: int) -> bool:
    """Whether to solve for all the columns at once, with no working sets."""
    return columns * outputs <= MAX_WHOLE and columns <= max(roomy(n), 192)


def roomy(support: int) -> int:
    """A capacity that holds this support, and enough candidates beside it."""
    return 32 * -(-(support + max(support // 4, 64)) // 32)
