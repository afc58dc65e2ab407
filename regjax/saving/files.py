"""Saving a model to a file, and loading it."""

import importlib.metadata
import json
import os
import pathlib
from typing import Any

from regjax.fitting.results import Fit, Path
from regjax.losses import Loss
from regjax.saving.atomic import write_together
from regjax.saving.document import read_model, write_model
from regjax.saving.losses import check_same

FORMAT = "regjax-model"
VERSION = 1


def save(model: Fit | Path, file: str | os.PathLike[str]) -> None:
    """Writes a fit or a path as JSON, which holds no rows of the data and no code.

    A file that is there is replaced in one step, so a failure leaves it as it was.
    """
    if not isinstance(file, str | os.PathLike):
        raise ValueError(
            f"file must be a file's name, but is a {type(file).__name__}. The call is rj.save(model, file)"
        )
    write_together({pathlib.Path(file).expanduser(): as_json(model)})


def load(file: str | os.PathLike[str], *, loss: Loss | None = None) -> Any:
    """The `Fit` or `Path` that `save` or `regjax fit --save` wrote. It predicts exactly what the original did.

    Args:
        loss: For a model fitted with `Custom` or a loss of your own, that loss. Without it, whatever needs the loss's
            code raises an error, and the rest works.
    """
    model = read_file(pathlib.Path(file).expanduser())[0]
    if loss is None:
        return model
    check_same(loss, model.loss, model.intercept.shape[isinstance(model, Path) :])
    return type(model)(model.estimates, loss, model.schema)


def as_json(model: Fit | Path, table: dict[str, Any] | None = None) -> bytes:
    """A file's contents. `table` is what the command line remembers of the table that it read."""
    head = {"format": FORMAT, "version": VERSION, "written_by": f"regjax {importlib.metadata.version('regjax')}"}
    document = head | write_model(model) | ({} if table is None else {"table": table})
    return (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()


def read_file(file: pathlib.Path) -> tuple[Fit | Path, Any]:
    """The model, and the `table` that was saved with it, if any."""
    content = file.read_bytes()
    foreign = f"{file} is not a regjax model. A model is the JSON that rj.save or regjax fit --save writes"
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if content.strip() and FORMAT.encode() not in content[:200]:
            raise ValueError(foreign) from None
        raise ValueError(f"{file} is cut short or damaged: {error}. Copy it again, or save the model again") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(foreign)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{file} is in version {version} of the format, and this release reads up to version {VERSION}. "
            "Upgrade regjax"
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError("'version' must be a whole number from 1")
        return read_model(document), document.get("table")
    except (ValueError, OverflowError, RecursionError, MemoryError) as error:
        raise ValueError(f"{file} cannot be loaded: {error}") from None
