"""Prints the checksums, sizes and fingerprint that a benchmark's record must hold, from a clone of its origin.

python -m scripts.pin_benchmark NAME CLONE
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import click

from mudabench.catalog.benchmarks import BENCHMARKS
from mudabench.catalog.records.record import GitHubFiles
from mudabench.data.layouts.layout import without_wrappers
from mudabench.data.load import load_dataset
from mudabench.data.origins.pinned import checksum, convert, file_sums, matching


@click.command()
@click.argument("name", type=click.Choice(list(BENCHMARKS)))
@click.argument("clone", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(name: str, clone: Path) -> None:
    """Convert CLONE as the record of NAME says, whatever checksums it has so far, and print what results."""
    origin = BENCHMARKS[name].download
    if not isinstance(origin, GitHubFiles):
        raise click.UsageError(f"{name} is not downloaded from GitHub.")
    paths = {pattern: matching(clone, pattern) for pattern in origin.files}
    if lacking := [pattern for pattern, found in paths.items() if not found]:
        raise click.UsageError(f"{clone} lacks {', '.join(lacking)}.")
    files = {pattern: checksum(clone, pattern) for pattern in origin.files}
    size = sum((clone / path).stat().st_size for found in paths.values() for path in found)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "data")
        folder.mkdir()
        convert(clone, replace(origin, files=files), folder)
        dataset = load_dataset(without_wrappers(folder))
    sizes = {domain.name: sum(len(split.samples) for split in domain.splits) for domain in dataset.domains}
    click.echo(f"files={files},\nmegabytes={max(1, round(size / 1e6))},")
    for pattern in origin.files:
        if "*" in pattern:
            click.echo(f"sums={file_sums(clone, pattern)},")
    click.echo(f"domains=domains_of({sizes}),\nclasses={len(dataset.classes)},\nfingerprint={dataset.fingerprint!r},")


if __name__ == "__main__":
    main()
