"""The commands and their options. pandas and matplotlib wait until a command runs, so that help is quick."""

import atexit
import contextlib
import gc
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import jax

from regjax.cli.job import run
from regjax.cli.notes import Notes
from regjax.cli.settings import LOSSES, Settings
from regjax.fitting.summary import printable

_MODEL_OPTIONS = [
    click.option("--penalty", type=click.Choice(["lasso", "ridge", "elastic-net"], False), help="[default: lasso]"),
    click.option("--l1-ratio", type=click.FloatRange(0, 1), help="The elastic net's share of lasso.  [default: 0.5]"),
    click.option("--folds", type=click.IntRange(2), default=5, help="How many folds to hold out in turn."),
    click.option(
        "--score",
        type=click.Choice(["deviance", "mse", "mae", "auc", "misclassification"], False),
        default="deviance",
        help="The held-out score. The squared loss's deviance is the MSE.",
    ),
    click.option(
        "--rule",
        type=click.Choice(["1se", "min"], False),
        default="1se",
        help="Choose the largest strength within one standard error of the best score, or the best.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the shuffle of rows into folds."),
    click.option(
        "--output",
        "-o",
        type=click.Path(file_okay=False, path_type=Path),
        default="regjax-output",
        help="The folder for the figures.",
    ),
    click.option(
        "--overwrite", is_flag=True, help="Replace figures of the same name, rather than number the new ones."
    ),
    click.option("--figures/--no-figures", default=True, help="Whether to save the figures."),
    click.option("--cache/--no-cache", default=True, help="Whether to keep compiled code for later runs."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
]


def _model_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_MODEL_OPTIONS):
        command = option(command)
    return command


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Bad input and a full disk or memory end in one line on standard error, and exit code 1."""
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly
    except (ValueError, OSError, jax.errors.JaxRuntimeError) as error:
        raise click.ClickException(printable(str(error))) from None
    except MemoryError as error:
        raise click.ClickException(f"There is not enough memory for this table. {error}") from None


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """Imports and tracing make many lasting objects, and searching them for cycles took a third of a run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # spares the last search, at exit
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(package_name="regjax")
def main() -> None:
    """Cross-validated ridge, lasso and elastic-net models for a table."""
    click.get_current_context().with_resource(_rare_collections())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column's name may be outside the terminal's encoding


@main.command()
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", "-t", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--drop", multiple=True, metavar="COLUMNS", help="Leave these columns out, as in --drop ID,name.")
@click.option("--categorical", multiple=True, metavar="COLUMNS", help="Give each value of these its own coefficient.")
@click.option("--weights", metavar="COLUMN", help="The column of row weights.")
@click.option("--offset", metavar="COLUMN", help="A known term of the linear predictor, such as log exposure.")
@click.option("--drop-missing", is_flag=True, help="Leave out rows with missing values, rather than stop.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, if the file leaves it open.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="The file's text encoding.")
@click.option(
    "--loss", type=click.Choice(list(LOSSES), False), default="squared", help="For numbers, classes or counts."
)
@_model_options
def fit(data: Path, **options: Any) -> None:
    """Cross-validate a model of one column of DATA on the others.

    DATA is a CSV or TSV file, which may be compressed, or a Parquet file. Prints the chosen strength, its held-out
    score and the kept coefficients, and saves two figures: the cross-validation curve and the coefficients' path.
    """
    from regjax.cli.table import Reading, read_table

    with _plain_errors():
        reading = Reading(**{name: options.pop(name) for name in Reading._fields})
        settings, notes = Settings(**options), Notes()
        run(read_table(data, reading, notes), settings, notes)


@main.command()
@_model_options
def demo(**options: Any) -> None:
    """Do the same on the diabetes data that scikit-learn bundles.

    The data are ten measurements of 442 patients, and the progress of their disease a year later (Efron, Hastie,
    Johnstone and Tibshirani, 2004).
    """
    from sklearn.datasets import load_diabetes

    from regjax.cli.table import Table

    with _plain_errors():
        X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        run(Table("diabetes", X, y.rename("progression")), Settings(loss="squared", **options), Notes())
