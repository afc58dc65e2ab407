"""The options of a command, checked against each other."""

import dataclasses
from pathlib import Path
from typing import Literal

import click

from regjax.losses import Logistic, Loss, Poisson, Squared

LOSSES: dict[str, Loss] = {"squared": Squared(), "logistic": Logistic(), "poisson": Poisson()}
L1_RATIOS = {"lasso": 1.0, "ridge": 0.0, "elastic-net": 0.5}


@dataclasses.dataclass
class Settings:
    """The options that say what to fit and how to show it."""

    loss: str
    penalty: str
    l1_ratio: float
    folds: int
    score: str
    rule: Literal["1se", "min"]
    seed: int
    output: Path
    overwrite: bool
    figures: bool
    cache: bool
    as_json: bool

    def __post_init__(self) -> None:
        self.penalty = self.penalty or ("lasso" if self.l1_ratio is None else "elastic-net")
        if self.l1_ratio is None:
            self.l1_ratio = L1_RATIOS[self.penalty]
        elif self.penalty != "elastic-net":
            raise click.UsageError(f"--l1-ratio belongs to --penalty elastic-net, and not to {self.penalty}")
        if (self.loss, self.score) == ("squared", "deviance"):
            self.score = "mse"  # the same number, under the name that people know
        if self.score in ("auc", "misclassification") and not LOSSES[self.loss].classifies:
            raise click.UsageError(f"--score {self.score} needs --loss logistic")
