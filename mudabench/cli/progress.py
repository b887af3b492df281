"""Showing on stderr what a report logs as it is made."""

import logging
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import click

from mudabench.core.logs import listening
from mudabench.core.text import printable

_SECONDS_BETWEEN_LOG_LINES = 1
_CLEAR_LINE = "\r\x1b[K"


class _Progress(logging.Handler):
    """A handler that keeps rewriting one line on a terminal. Elsewhere it prints at most a line a second."""

    def __init__(self) -> None:
        super().__init__()
        self._next_line_at = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        now = time.monotonic()
        if record.levelno > logging.INFO:
            click.echo(message, err=True)
        elif sys.stderr.isatty():
            # The cursor goes back to the start, so that a warning overwrites the line and does not continue it.
            width = shutil.get_terminal_size().columns - 1
            click.echo(f"{_CLEAR_LINE}{message[:width]}\r", err=True, nl=False)
        elif now >= self._next_line_at:
            self._next_line_at = now + _SECONDS_BETWEEN_LOG_LINES
            click.echo(message, err=True)


@contextmanager
def report_progress(*, shown: bool) -> Iterator[None]:
    """Show the progress of a report while the block runs, and clear the line afterwards."""
    try:
        with listening("mudabench.report", _Progress()) if shown else nullcontext():
            yield
    finally:
        if shown and sys.stderr.isatty():
            click.echo(_CLEAR_LINE, err=True, nl=False)
