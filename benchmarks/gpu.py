"""Every GPU check and timing, and then MFSAN's Table 1, most valuable first, in slices of a few minutes.

A slice stops at its time limit, goes on past a part that fails, and bundles the finished runs. Repeat the command to
go on from there. It needs no network if Office-31 and the weights of resnet50.tv_in1k are on the machine.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.slices import work_through

Parts = dict[str, list[str]]  # each part's arguments to Python

_ROOT = Path(__file__).parents[1]
_MUDABENCH = ("-m", "mudabench")
_SHORT_SUITE = "leaderboard-office31-full"
_LONGER_STEPS = 4000
_CHECKPOINT_SECONDS = 20  # what the end of a slice can cost a run
_BYTES_FOR_A_WORKER = 12e9
_MOST_WORKERS = 6
_FIRST_ROWS = (
    ("multi-source", "mfsan"),
    ("source-combine", "source-only"),
    ("multi-source", "source-only,bn-only"),
    ("source-combine", "dan"),
    ("multi-source", "dctn"),
)


def list_parts(output: Path, skip: Sequence[str], timing: Sequence[str], options: Sequence[str]) -> Parts:
    """`timing` goes to each timing, and `options` to the runs, where they override those that are set here."""
    tests = ["-m", "pytest", "-q", str(_ROOT / "tests/training/test_cuda.py")]
    tests += ["-p", "benchmarks.resuming_pytest", f"--passed-in={output / 'logs/passed-tests.txt'}"]
    timed = ["-m", "benchmarks.one_timing", *timing]
    common = [f"--results-dir={output}", f"--checkpoint-every={_CHECKPOINT_SECONDS}", *options]
    table = ["--dataset=office31", "--track=full", "--backbone=resnet50.tv_in1k", *common]
    # A row with three seeds is worth more than five seeds of another.
    rows = table if any(option.startswith("--seed") for option in options) else ["--seeds=3", *table]
    kinds_names_arguments = [
        ("timings", "MFSAN's step", timed),
        ("tests", "tests", tests),
        ("table", "the short table", [*_MUDABENCH, "sweep", _SHORT_SUITE, *common]),
        ("timings", "the baseline's step", [*timed, "--baseline-workers=1"]),
        ("timings", "the baseline's step with 8 workers", [*timed, "--baseline-workers=8"]),
        ("compilation", "MFSAN's step compiled", [*timed, "--compile"]),
        ("compilation", "tests of compilation", [*tests, "-m", "slow"]),
        ("precision", "precision", ["-m", "benchmarks.precision", str(output / "precision")]),
        ("table", "the longer table", [*_MUDABENCH, "sweep", _SHORT_SUITE, f"--steps={_LONGER_STEPS}", *common]),
        *(
            ("table", f"{protocol} {methods}", [*_MUDABENCH, "run", "--protocol", protocol, "--method", methods, *rows])
            for protocol, methods in _FIRST_ROWS
        ),
        ("table", "the rest of the table", [*_MUDABENCH, "sweep", "mfsan-table1", *table]),
    ]
    return {name: arguments for kind, name, arguments in kinds_names_arguments if kind not in skip}


def bundle_finished_runs(output: Path) -> bool:
    """Return whether all went well, as it has when no run is finished yet."""
    if not any(output.glob("runs/*/run.json")):
        print("No run has finished yet, so there is no bundle.")
        return True
    bundle = output / "office31-gpu.zip"
    commands = (["bundle", "--results-dir", str(output), "-o", str(bundle)], ["verify", str(bundle)])
    if any(subprocess.run([sys.executable, *_MUDABENCH, *command]).returncode for command in commands):
        return False
    print(f"Please send {bundle} and the folder {output / 'logs'} by pull request.")
    return True


def _workers_on(device_name: str | None) -> int:
    """Print the device, and return how many runs it can hold at once."""
    import torch

    from mudabench import MudabenchError
    from mudabench.training.devices import choose_device, describe_device

    try:
        device = choose_device(device_name)
    except MudabenchError as error:
        raise click.ClickException(str(error)) from error
    print(f"{describe_device(device)}.", flush=True)
    if device.type == "cuda":
        memory: int = torch.cuda.get_device_properties(device).total_memory
        return max(1, min(_MOST_WORKERS, int(memory // _BYTES_FOR_A_WORKER)))
    if device_name != "cpu":
        raise click.ClickException("This needs a CUDA device. To try it without one, add --device cpu --steps 2.")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tests and timings take a GPU if they see one
    return 1


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True, "show_default": True})
@click.option("--minutes", type=click.FloatRange(min=0), default=9, help="The time limit. Bundling comes after it.")
@click.option("--hours", type=click.FloatRange(min=0), help="The time limit, in place of --minutes.")
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="results/gpu")
@click.option("--skip", multiple=True, type=click.Choice(["tests", "timings", "compilation", "precision", "table"]))
@click.option("--timed-steps", type=click.IntRange(min=1), default=100, help="For each timing, after a warm-up.")
@click.option("--timed-batch", type=click.IntRange(2, 256), default=32, help="The timings' batch size.")
@click.option("--device", help="cuda, or cpu for a trial.")
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF mudabench run]")
def main(
    minutes: float,
    hours: float | None,
    output: Path,
    skip: tuple[str, ...],
    timed_steps: int,
    timed_batch: int,
    device: str | None,
    options: tuple[str, ...],
) -> None:
    deadline = time.monotonic() + 60 * (minutes if hours is None else 60 * hours)
    # Either ends the running part too. A shell's background job would otherwise ignore SIGINT, and so would its parts.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    # Every part runs this checkout's code, whatever is installed.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))

    if device == "cpu":  # a run's id holds no device, so a GPU would take a trial's runs as its own
        output /= "cpu"
    options = (f"--workers={_workers_on(device)}", f"--device={device or 'cuda'}", *options)
    parts = list_parts(output.resolve(), skip, [f"--steps={timed_steps}", f"--batch-size={timed_batch}"], options)
    outcomes = work_through(parts, output / "logs", deadline - time.monotonic())

    if left := [name for name, outcome in outcomes.items() if not outcome.startswith("passed")]:
        print(f"\nRepeat the command to go on with: {'; '.join(left)}.", flush=True)
    bundled = bundle_finished_runs(output)
    sys.exit(0 if bundled and "failed" not in outcomes.values() else 1)


if __name__ == "__main__":
    main()
