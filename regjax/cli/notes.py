"""What the user is told along the way."""

import shlex

import click

from regjax.fitting.summary import printable


class Notes(list[str]):
    """Each note goes to standard error at once, since it may explain a later failure, and is kept for the JSON."""

    def tell(self, note: str) -> None:
        self.append(note)
        click.echo(f"Note: {printable(note)}", err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def option_for(option: str, column: str) -> str:
    """An option as it would be typed."""
    return f"--{option} {shlex.quote(column)}"
