"""The command line: a table goes in, and a cross-validated model comes out with its figures."""

from regjax.cli.commands import main

__all__ = ["main"]
