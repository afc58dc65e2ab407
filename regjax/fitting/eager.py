"""The refusal to be traced, for procedures whose steps depend on the numbers."""

from typing import Any

from regjax.arguments import is_traced
from regjax.fitting.model import Task


def require_concrete(name: str, task: Task, *others: Any) -> None:
    if is_traced(task.sample, task.model, others):
        raise ValueError(f"{name} cannot run under jit, vmap or grad. rj.fit, rj.path and rj.cross_validate can")
