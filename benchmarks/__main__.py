"""Measure mudabench beside its alternatives, on a machine that is doing nothing else."""

import tempfile
from pathlib import Path

import click

from benchmarks import adapting, frozen_runs, growth, new_site, precision, reading, scaling, signals, text, training

BENCHMARKS = {
    "startup": training.startup,
    "graph-ridge": new_site.graph_ridge,
    "adapt": adapting.real_data,
    "adapt-rows": adapting.growth,
    "adapt-million": adapting.million,
    "one-image": new_site.one_image,
    "frozen": training.frozen,
    "runs": frozen_runs.whole_runs,
    "sharing": training.sharing,
    "full": training.full,
    "precision": precision.precision,
    "repeat": training.repeat,
    "workers": training.workers,
    "report": scaling.report,
    "page": scaling.page,
    "prepare": scaling.prepare,
    "table": reading.table,
    "scoring": scaling.scoring,
    "text": text.encoding,
    "text-rows": growth.text,
    "kernels": signals.kernels,
    "signal-rows": growth.signals,
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--rounds", default=3, show_default=True, help="How often the contestants take turns.")
def main(names: tuple[str, ...], rounds: int) -> None:
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[name](Path(scratch), rounds)


if __name__ == "__main__":
    main()
