"""One contestant's time for a step of MFSAN on ResNet-50, on generated inputs that are kept in mudabench's cache."""

import json
import shutil

import click

from benchmarks import baseline_mfsan, generated, ours
from mudabench.core.allocator import keep_freed_memory
from mudabench.core.files import atomic_path
from mudabench.data.cache import cache_dir
from mudabench.training.devices import choose_device, device_name


@click.command(help=__doc__)
@click.option("--steps", type=int, required=True)
@click.option("--batch-size", type=int, required=True)
@click.option("--compile", is_flag=True)
@click.option("--baseline-workers", type=int, help="Time the baseline, with this many loaders for each domain.")
def main(steps: int, batch_size: int, compile: bool, baseline_workers: int | None) -> None:
    inputs = cache_dir() / "benchmark-inputs"
    images, weights = inputs / "photographs", inputs / "resnet50.safetensors"
    if not weights.is_file():  # which comes last, and whole or not at all
        shutil.rmtree(inputs, ignore_errors=True)
        generated.photographs(images)
        with atomic_path(weights) as scratch:
            generated.resnet_weights(scratch)
    device = choose_device(None)
    if baseline_workers is None:
        keep_freed_memory()
        figures, precision = ours.full(str(images), str(weights), steps, compile, batch_size)
    else:
        figures = baseline_mfsan.measure(str(images), str(weights), steps, baseline_workers, batch_size)
        precision = baseline_mfsan.precision()
    conditions = {"precision": precision, "steps": steps, "batch": batch_size, "device": device_name(device)}
    print(json.dumps({unit: round(value, 2) for unit, value in figures.items()} | conditions))


if __name__ == "__main__":
    main()
