"""The command `mudabench adapt`."""

from pathlib import Path
from typing import Any

import click

from mudabench.cli.options import data_dir_option, device_option, joined, plugin_option, replace_option
from mudabench.cli.printing import say
from mudabench.core.allocator import keep_freed_memory


@click.command()
@click.argument("data")
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The folder to write."
)
@click.option(
    "--target", multiple=True, callback=joined, metavar="NAME", help="The new site.  [default: the unlabelled one]"
)
@click.option(
    "--metric",
    type=click.Choice(["accuracy", "class-mean"]),
    help="What to aim at. class-mean counts every class alike, however rare.  "
    "[default: accuracy, unless a constant answer does as well by it]",
)
@click.option(
    "--labels",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="SHEET",
    help="A filled-in sheet: score the answer on it, then learn from it. Repeat it for each sheet, oldest first.",
)
@click.option(
    "--new-class", "new_classes", multiple=True, metavar="NAME", help="A label in a sheet that no source has."
)
@click.option("--trust-labels", is_flag=True, help="Learn from a sheet even if its labels seem to be sorted alone.")
@click.option(
    "--sources", multiple=True, callback=joined, metavar="D[,D...]", help="[default: all other labelled sites]"
)
@click.option("--backbone", metavar="NAME", help="The network that turns samples into features, as for `run`.")
@data_dir_option
@click.option("--skip-bad-images", is_flag=True, help="Leave out unreadable images instead of stopping.")
@plugin_option
@device_option
@click.option("--results-dir", default="results", show_default=True, metavar="DIR", help="Where its runs are stored.")
@replace_option
def adapt(data: str, output: Path, **options: Any) -> None:
    """Classify a new site from the labelled ones in DATA, and say whether to ship the answer.

    DATA is a folder of images, tables, signals or texts, or a benchmark's name. DIR gets predictions.csv,
    model.safetensors, a sheet of 50 random samples to label, and report.html, in which you can label them.
    """
    from mudabench.api import adapting

    keep_freed_memory()
    say(f"\n{adapting.adapt(data, output, **options)}")
