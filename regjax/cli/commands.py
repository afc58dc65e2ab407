"""The commands and their options.

Nothing of regjax is imported until a command runs. The launcher runs this file alone, so that help needs no JAX.
"""

import atexit
import contextlib
import functools
import gc
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

LOSSES = ["squared", "logistic", "poisson", "multinomial", "gamma", "tweedie", "huber", "cox"]
PENALTIES = ["lasso", "ridge", "elastic-net", "group-lasso", "sparse-group-lasso", "mcp", "scad", "slope"]
SCORES = ["deviance", "mse", "mae", "auc", "misclassification", "concordance"]

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)


def _one_of(option: str, names: list[str], purpose: str, **settings: Any) -> Any:
    """An option whose choices are listed in its help, where they can wrap."""
    return click.option(
        option, type=click.Choice(names, False), metavar="NAME", help=f"{', '.join(names)}. {purpose}", **settings
    )


_FILE_OPTIONS = [
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, if it is ambiguous."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="The table's text encoding."),
]
_MODEL_OPTIONS = [
    _one_of("--penalty", PENALTIES, " [default: lasso]"),
    click.option("--l1-ratio", type=click.FloatRange(0, 1), help="The share of lasso in a mixture.  [default: 0.5]"),
    click.option("--concavity", type=float, help="MCP's or SCAD's gamma.  [default: 3 and 3.7]"),
    click.option("--folds", type=click.IntRange(2), default=5, help="How many folds to hold out in turn."),
    _one_of("--score", SCORES, "It chooses the strength. The squared loss's deviance is the MSE.", default="deviance"),
    click.option(
        "--rule",
        type=click.Choice(["1se", "min"], False),
        default="1se",
        help="Choose the largest strength within one standard error of the best score, or the best.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the test rows, folds and halves."),
    click.option(
        "--hold-out", type=float, metavar="SHARE", help="Set a share of the rows, such as 0.2, aside to test."
    ),
    click.option("--stability", is_flag=True, help="List the variables that most random halves of the rows choose."),
    click.option(
        "--budget",
        type=click.IntRange(1),
        help="How many variables each half may choose.  [default: from the number of columns]",
    ),
    click.option(
        "--threshold",
        type=click.FloatRange(0.5, 1, min_open=True),
        default=0.75,
        help="The share of halves that must choose a stable variable.",
    ),
    click.option("--resamples", type=click.IntRange(2), default=100, help="How many halves to draw."),
    click.option(
        "--output",
        "-o",
        type=click.Path(file_okay=False, path_type=Path),
        default="regjax-output",
        help="The folder for the figures and the report.",
    ),
    click.option("--report", type=_OUTPUT, help="Write the HTML report here instead."),
    click.option("--save", type=_OUTPUT, help="Save the model as JSON, for regjax predict and rj.load."),
    click.option("--overwrite", is_flag=True, help="Replace earlier outputs of the same names."),
    click.option("--figures/--no-figures", default=True, help="Whether to write to the output folder."),
    click.option("--cache/--no-cache", default=True, help="Whether to keep compiled code for later runs."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
]


def _with(options: list[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return lambda command: functools.reduce(lambda command, option: option(command), reversed(options), command)


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Bad input and a full disk or memory end in one line on standard error, and exit code 1."""
    import jax

    from regjax.fitting.summary import printable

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
    """Fit a cross-validated, regularised linear model to a table, and predict with it."""
    click.get_current_context().with_resource(_rare_collections())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column's name may be outside the terminal's encoding


@main.command()
@click.argument("data", type=_INPUT)
@click.option("--target", "-t", required=True, metavar="COLUMN", help="The column to predict, or of times for cox.")
@click.option("--event", metavar="COLUMN", help="For cox: 1 where the event was seen, and 0 where it was censored.")
@click.option("--drop", multiple=True, metavar="COLUMNS", help="Leave these columns out, as in --drop ID,name.")
@click.option("--categorical", multiple=True, metavar="COLUMNS", help="Give each value of these its own coefficient.")
@click.option("--weights", metavar="COLUMN", help="The column of row weights.")
@click.option("--offset", metavar="COLUMN", help="A known term of the linear predictor, such as log exposure.")
@click.option("--drop-missing", is_flag=True, help="Leave out rows with missing values, rather than stop.")
@_with(_FILE_OPTIONS)
@_one_of("--loss", LOSSES, " [default: squared, or cox with --event]")
@click.option("--power", type=click.FloatRange(1, 2), help="Tweedie's power.  [default: 1.5]")
@click.option("--delta", type=float, help="Where Huber's loss turns linear.  [default: from the target's spread]")
@_with(_MODEL_OPTIONS)
def fit(data: Path, **options: Any) -> None:
    """Cross-validate a model of one column of DATA on the others.

    DATA is a CSV or TSV file, which may be compressed, or a Parquet file. Prints the chosen strength, its held-out
    score and the kept coefficients, and saves figures and an HTML report. For example:

    \b
      regjax fit loans.csv -t defaulted --loss logistic --drop ID --hold-out 0.2 --stability --save model.json
    """
    options["loss"] = options["loss"] or ("squared" if options["event"] is None else "cox")
    if (options["loss"] == "cox") != (options["event"] is not None):
        raise click.UsageError("--loss cox and --event go together: --target names the times, and --event the events")
    options = _with_stability(options)

    from regjax.cli.job import run
    from regjax.cli.notes import Notes
    from regjax.cli.settings import Settings
    from regjax.cli.table import Reading, read_table

    with _plain_errors():
        reading = Reading(**{name: options.pop(name) for name in Reading._fields})
        settings, notes = Settings(**options), Notes()
        run(read_table(data, reading, notes), settings, notes, [data])


@main.command()
@click.argument("model", type=_INPUT)
@click.argument("data", type=_INPUT)
@click.option("--keep", multiple=True, metavar="COLUMNS", help="Copy these columns to the output, as in --keep ID.")
@click.option("--offset", metavar="COLUMN", help="The column of offsets.  [default: the one that the model had]")
@click.option("--allow-missing", is_flag=True, help="Predict nothing for a row with a gap or a new level, and go on.")
@_with(_FILE_OPTIONS)
@click.option("--link", is_flag=True, help="Give the linear predictor, rather than the mean response.")
@click.option("--output", "-o", type=_OUTPUT, help="The file to write.  [default: standard output]")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@click.option("--json", "as_json", is_flag=True, help="Write JSON, rather than CSV.")
def predict(model: Path, data: Path, **options: Any) -> None:
    """Predict every row of DATA with a saved MODEL.

    MODEL is the file of regjax fit --save, or of rj.save. DATA is a table that has the model's columns, in any order.
    Writes each row's number and its prediction, in the table's order.
    """
    from regjax.cli.cases import Request
    from regjax.cli.predictions import run

    with _plain_errors():
        run(model, data, Request(**{name: options.pop(name) for name in Request._fields}), **options)


@main.command()
@_with(_MODEL_OPTIONS)
def demo(**options: Any) -> None:
    """Run fit on the diabetes data that scikit-learn bundles.

    The data are ten measurements of 442 patients, and the progress of their disease a year later (Efron, Hastie,
    Johnstone and Tibshirani, 2004).
    """
    from sklearn.datasets import load_diabetes

    from regjax.cli.job import run
    from regjax.cli.notes import Notes
    from regjax.cli.settings import Settings
    from regjax.cli.table import Table

    with _plain_errors():
        X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        run(Table("diabetes", X, y.rename("progression")), Settings(**_with_stability(options)), Notes())


def _with_stability(options: dict[str, Any]) -> dict[str, Any]:
    """An option of stability selection asks for it."""
    sources = map(click.get_current_context().get_parameter_source, ("budget", "threshold", "resamples"))
    return options | {"stability": options["stability"] or click.core.ParameterSource.COMMANDLINE in sources}


if __name__ == "__main__":
    main(prog_name="regjax")
