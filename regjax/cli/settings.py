"""The options of a command, checked against each other."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import click

from regjax import penalties
from regjax.fitting.scores import read_score
from regjax.losses import Loss
from regjax.penalties import Penalty
from regjax.saving.losses import BUILT_IN

# The options that belong to some losses or penalties only, with the default for each.
LOSS_OPTIONS: dict[str, dict[str, Any]] = {"power": {"tweedie": 1.5}, "delta": {"huber": None}}
PENALTY_OPTIONS: dict[str, dict[str, Any]] = {
    "l1_ratio": {"elastic-net": 0.5, "sparse-group-lasso": 0.5},
    "concavity": {"mcp": 3.0, "scad": 3.7},
}


@dataclasses.dataclass
class Settings:
    """The options that say what to fit and how to show it."""

    penalty: str
    l1_ratio: float | None
    concavity: float | None
    folds: int
    score: str
    rule: Literal["1se", "min"]
    seed: int
    hold_out: float | None
    stability: bool
    budget: int | None
    threshold: float
    resamples: int
    output: Path
    report: Path | None
    save: Path | None
    overwrite: bool
    figures: bool
    cache: bool
    as_json: bool
    loss: str = "squared"
    power: float | None = None
    delta: float | None = None

    def __post_init__(self) -> None:
        self.penalty = self.penalty or ("lasso" if self.l1_ratio is None else "elastic-net")
        for kind, options in (("loss", LOSS_OPTIONS), ("penalty", PENALTY_OPTIONS)):
            chosen = getattr(self, kind)
            for option, defaults in options.items():
                if getattr(self, option) is None:
                    setattr(self, option, defaults.get(chosen))
                elif chosen not in defaults:
                    flag = option.replace("_", "-")
                    raise click.UsageError(f"--{flag} belongs to --{kind} {' or '.join(defaults)}, and not to {chosen}")
        self.l1_ratio = {"lasso": 1.0, "ridge": 0.0}.get(self.penalty, self.l1_ratio)
        if (self.loss, self.score) == ("squared", "deviance"):
            self.score = "mse"  # the same number, under the name that people know
        if not _scores(self.score, BUILT_IN[self.loss][0]()):
            fitting = [name for name, (kind, _) in BUILT_IN.items() if _scores(self.score, kind())]
            raise click.UsageError(f"--score {self.score} needs --loss {' or '.join(fitting)}")
        if self.resamples % 2:
            raise click.UsageError("--resamples must be even, because halves come in pairs")
        if self.hold_out is not None and not 0 < self.hold_out < 1:
            raise click.UsageError("--hold-out must be a share between 0 and 1, such as 0.2")
        try:
            self.make_loss(), self.make_penalty()
        except ValueError as error:
            raise click.UsageError(str(error).replace("gamma must", "--concavity must")) from None

    def make_loss(self) -> Loss:
        given = {option: getattr(self, option) for option in LOSS_OPTIONS}
        return BUILT_IN[self.loss][0](**{option: value for option, value in given.items() if value is not None})

    def make_penalty(self) -> Penalty:
        ratio: Any = self.l1_ratio
        concavity: Any = self.concavity
        match self.penalty:
            case "group-lasso":
                return penalties.GroupLasso()
            case "sparse-group-lasso":
                return penalties.SparseGroupLasso(None, ratio)
            case "mcp":
                return penalties.MCP(concavity)
            case "scad":
                return penalties.SCAD(concavity)
            case "slope":
                return penalties.SLOPE()
        return penalties.ElasticNet(ratio)


def _scores(score: str, loss: Loss) -> bool:
    try:
        read_score(score, loss)
    except ValueError:
        return False
    return True
