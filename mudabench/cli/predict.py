"""`predict`."""

from collections.abc import Sequence
from pathlib import Path

import click

from mudabench.allocator import keep_freed_memory
from mudabench.cli.options import device_option, plugin_option


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.argument("images", type=click.Path(path_type=Path), required=False)
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="A CSV file.  [default: stdout]")
@plugin_option
@device_option
def predict(
    run_dir: Path, images: Path | None, output: Path | None, plugins: Sequence[str], device: str | None
) -> None:
    """Write path, predicted and confidence for IMAGES by a saved model, or else for the run's own target."""
    from mudabench.files import atomic_path
    from mudabench.report.formats.csv import to_csv
    from mudabench.runs import prediction

    keep_freed_memory()
    text = to_csv(prediction.predict(run_dir, images, plugins=plugins, device=device))
    content = text.encode(errors="surrogateescape")  # a file's name keeps its bytes, even if they are not UTF-8
    if output is None:
        click.echo(content, nl=False)
        return
    with atomic_path(output) as scratch:
        scratch.write_bytes(content)
