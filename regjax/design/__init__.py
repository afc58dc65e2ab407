"""The design matrix: how X is stored, and the products that solvers ask of it."""

from regjax.design.base import Block, Design
from regjax.design.dense import Dense
from regjax.design.sparse import Sparse
from regjax.design.standardised import Standardised

__all__ = ["Block", "Dense", "Design", "Sparse", "Standardised"]
