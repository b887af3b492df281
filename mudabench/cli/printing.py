"""The two ways in which a command prints. Neither lets a name from a user's files act on the terminal."""

import sys

import click

from mudabench.core.files import naming_failures
from mudabench.core.terminal import content_for, harmless


def say(text: str, *, err: bool = False, heading: str = "") -> None:
    """Print a line or several for a person to read, after a bold heading if there is one."""
    start = click.style(harmless(heading), bold=True) if heading else ""
    click.echo(start + harmless(text), err=err)


def print_result(content: str | bytes) -> None:
    """Print a result that a program may read. It goes as bytes, so that it is UTF-8 whatever the locale."""
    data = content.encode() if isinstance(content, str) else content
    with naming_failures("standard output"):
        click.echo(content_for(sys.stdout, data), nl=False)
