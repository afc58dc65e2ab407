import pytest


def exhaustive(*values):
    """A case that `-m exhaustive` runs, because others that run by default compile much the same code."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)
