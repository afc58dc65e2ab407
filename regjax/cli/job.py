"""The main job: study a table, save the outputs, and print the result."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from regjax.cache import enable_cache
from regjax.cli.notes import Notes
from regjax.cli.outputs import destinations
from regjax.cli.record import as_record, as_text
from regjax.cli.settings import Settings
from regjax.cli.study import conduct
from regjax.cli.table import Table
from regjax.cli.target import read_target
from regjax.fitting.summary import printable
from regjax.saving.atomic import write_together
from regjax.saving.files import as_json


def run(table: Table, settings: Settings, notes: Notes, inputs: Sequence[Path] = ()) -> None:
    y = read_target(table, settings, notes)
    places = destinations(settings, inputs)
    if settings.cache:
        try:
            enable_cache()
        except OSError as error:
            notes.tell(f"Compiled code is not kept for the next run: {error}.", about_data=False)
    study = conduct(table, y, settings, notes)
    record, contents = as_record(study), dict[str, bytes]()
    if "report" in places:
        from regjax.cli.figures import draw
        from regjax.cli.report import as_page

        drawings, contents = draw(study, settings.figures, notes)
        contents["report"] = as_page(study, record, drawings, notes.about_data).encode(errors="replace")
    if "model" in places:
        offset = None if table.offset is None else table.offset.name
        memory = {"target": table.y.name, "offset": offset, "separator": table.separator, "decimal": dict(table.marks)}
        contents["model"] = as_json(study.fit, memory)
    write_together({path: contents[kind] for kind, path in places.items()})

    saved = {kind: str(path) for kind, path in places.items()}
    others = {kind: saved.pop(kind, None) for kind in ("report", "model")}
    if settings.as_json:
        click.echo(json.dumps(record | {"figures": saved, **others, "notes": notes}, indent=2, allow_nan=False))
        return
    lines = [f"Saved {' and '.join(saved.values())}"] * bool(saved)
    lines += [f"Saved the {kind} as {path}" for kind, path in others.items() if path]
    click.echo("\n".join([as_text(study, record), *[""] * bool(lines), *map(printable, lines)]))
