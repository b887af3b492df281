"""`predict`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mudabench.allocator import keep_freed_memory
from mudabench.cli.options import device_option, plugin_option
from mudabench.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

_HEADING_BYTES = 1000


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.argument("images", type=click.Path(path_type=Path), required=False)
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="A CSV file.  [default: stdout]")
@click.option("--sample", type=int, metavar="N", help="Write a sheet of N random images to label, for `audit`.")
@plugin_option
@device_option
def predict(run_dir: Path, images: Path | None, output: Path | None, **options: Any) -> None:
    """Write path, predicted and confidence for IMAGES by a saved model, or else for the run's own target.

    Unreadable images are named and left out, and the exit status is then 1.
    """
    from mudabench.runs import prediction

    if output is not None and output.is_file():
        _refuse_filled_sheet(output, sampling=options["sample"] is not None)
    keep_freed_memory()
    try:
        _write(prediction.predict(run_dir, images, **options), output)
    except prediction.UnreadableImages as error:
        if error.table.empty:
            raise
        _write(error.table, output)
        raise click.ClickException(f"{error} The other {len(error.table):,} image(s) were predicted.") from error


def _refuse_filled_sheet(output: Path, *, sampling: bool) -> None:
    """Labels are somebody's work. A new sheet replaces only a blank one, and predictions any file but a filled one."""
    content = output.read_bytes()
    blank = re.fullmatch(rb"(path,label\n(([^,\"\n]*|(\"[^\"]*\")+),\n)*)?", content)
    headed = re.search(rb"(?i)\blabel\b", content[:_HEADING_BYTES]) and not content.startswith(b"path,predicted,")
    if not blank and (sampling or headed):
        raise UsageError(f"{output} exists, and may hold labels. Give -o another name, or remove it.")


def _write(table: "pd.DataFrame", output: Path | None) -> None:
    from mudabench.files import atomic_path
    from mudabench.report.formats.csv import to_csv

    content = to_csv(table).encode(errors="surrogateescape")  # a file's name keeps its bytes, even if not UTF-8
    if output is None:
        click.echo(content, nl=False)
        return
    with atomic_path(output) as scratch:
        scratch.write_bytes(content)
