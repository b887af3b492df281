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

    if options["sample"] is not None and output is not None and output.exists():
        _refuse_filled_sheet(output)
    keep_freed_memory()
    try:
        _write(prediction.predict(run_dir, images, **options), output)
    except prediction.UnreadableImages as error:
        if error.table.empty:
            raise
        _write(error.table, output)
        raise click.ClickException(f"{error} The other {len(error.table):,} image(s) were predicted.") from error


def _refuse_filled_sheet(output: Path) -> None:
    """Labels are somebody's work. Only a sheet as `--sample` wrote it may be replaced."""
    if not re.fullmatch(rb"(path,label\n(([^,\"\n]*|(\"[^\"]*\")+),\n)*)?", output.read_bytes()):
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
