"""Solvers: iterative methods with an `init` and a `step`."""
