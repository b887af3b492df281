"""One contestant's time for a step of MFSAN on ResNet-50, on generated inputs that are kept in mudabench's cache."""

import shutil

import click

from benchmarks import baseline_mfsan, generated, ours
from benchmarks.measuring import described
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
    if baseline_workers is None:
        keep_freed_memory()
        figures = ours.full(str(images), str(weights), steps, compile, batch_size)
    else:
        figures = baseline_mfsan.measure(str(images), str(weights), steps, baseline_workers, batch_size)
    print(f"{described(figures)}; {steps} step(s) with batches of {batch_size} on {device_name(choose_device(None))}")


if __name__ == "__main__":
    main()
