"""The command `predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mudabench.cli.options import device_option, plugin_option, replace_option
from mudabench.cli.printing import print_result
from mudabench.core.allocator import keep_freed_memory

if TYPE_CHECKING:
    import pandas as pd

    from mudabench.core.outputs import Output


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.argument("images", type=click.Path(path_type=Path), required=False)
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="A CSV file.  [default: stdout]")
@replace_option
@click.option("--sample", type=int, metavar="N", help="Write a sheet of N random images to label, for `audit`.")
@plugin_option
@device_option
def predict(run_dir: Path, images: Path | None, output: Path | None, force: bool, **options: Any) -> None:
    """Write path, predicted and confidence for IMAGES by a saved model, or else for the run's own target.

    A model from `adapt` adds the column unfamiliar, and a table with an id column adds id.
    Unreadable images are named and left out, and the exit status is then 1.
    """
    from mudabench.adaptation.sheet_outputs import claim_unless_labelled
    from mudabench.api import prediction

    file = None
    if output is not None:
        file = claim_unless_labelled(
            output,
            "predictions" if options["sample"] is None else "label sheet",
            inputs=prediction.input_files(run_dir, images, options["plugins"]),
            data_files=prediction.data_files(run_dir, images),
            force=force,
        )
    keep_freed_memory()
    try:
        _write(prediction.predict(run_dir, images, **options), file)
    except prediction.UnreadableImages as error:
        if error.table.empty:
            raise
        _write(error.table, file)
        raise click.ClickException(f"{error} The other {len(error.table):,} image(s) were predicted.") from error


def _write(table: "pd.DataFrame", file: "Output | None") -> None:
    """Write the table as CSV to the file, or print it if there is no file."""
    from mudabench.report.formats.predictions import predictions_csv

    content = predictions_csv(table)
    if file is not None:
        file.write(content)
    else:
        print_result(content)
