"""A light pytree for the records that every call passes to its compiled functions."""

import abc
import dataclasses
from typing import dataclass_transform

import jax


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Node(abc.ABC):  # noqa: B024
    """A frozen dataclass that JAX flattens natively.

    What users hold and extend are equinox modules. Those take some 20 µs to build or to call a method on, which
    would be a third of a small fit if the records inside were modules too.
    """

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))
