"""Where a command's files go. The places are checked before any work, so that a bad one costs no fit."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from regjax.cli.settings import Settings
from regjax.saving.atomic import check_destination

SIGNATURE = '<meta name="generator" content="regjax'


def check_output(path: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path} is an input of this command, and is never replaced. Name another file to write")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists. Name another file, or pass --overwrite to replace it")
    path.parent.mkdir(parents=True, exist_ok=True)
    check_destination(path)


def destinations(settings: Settings, inputs: Sequence[Path]) -> dict[str, Path]:
    """Each output's file. Those that the user did not name take the first number that is free for all of them."""
    named = {kind: path for kind, path in (("report", settings.report), ("model", settings.save)) if path is not None}
    figures = ["cross-validation", "path", *["stability"] * settings.stability]
    suffixes = dict.fromkeys(figures, ".png") | {"report": ".html"} if settings.figures else {}
    for number in itertools.count(1):
        tag = f"-{number}" * (number > 1)
        places = {kind: settings.output / f"{kind}{tag}{end}" for kind, end in suffixes.items() if kind not in named}
        if all(_free(path, settings.overwrite) for path in places.values()):
            break
    places |= named
    if len({path.resolve() for path in places.values()}) < len(places):
        raise ValueError("--save and --report must each name a file that is not another output")
    for path in places.values():
        check_output(path, inputs, settings.overwrite)
    return places


def _free(path: Path, overwrite: bool) -> bool:
    """Whether a file may be written there unasked. A report.html may well be the user's own."""
    if overwrite and path.suffix == ".html" and path.is_file():
        return SIGNATURE.encode() in path.read_bytes()[:500]
    return overwrite or not os.path.lexists(path)
