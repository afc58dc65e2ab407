"""What the user is told along the way."""

import shlex

import click

from regjax.fitting.summary import printable


class Notes(list[str]):
    """Each note goes to standard error at once, since it may explain a later failure, and is kept for the JSON."""

    def __init__(self) -> None:
        self.about_data: list[str] = []
        """Those that belong in the report, which leaves out the ones about this computer."""

    def tell(self, note: str, about_data: bool = True) -> None:
        self.append(note)
        self.about_data += [note] * about_data
        click.echo(f"Note: {printable(note)}", err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def option_for(option: str, column: str) -> str:
    """An option as it would be typed."""
    return f"--{option} {shlex.quote(column)}"
