"""Every GPU check and timing, and then MFSAN's Table 1, most valuable first: python -m benchmarks.gpu --hours 8

It stops at the time limit, goes on past a part that fails, and ends with a bundle. Repeat it to go on from there.
"""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

_ROOT = Path(__file__).parents[1]
_MUDABENCH = ("-m", "mudabench")
_FIRST_ROWS = (
    ("multi-source", "mfsan"),
    ("source-combine", "source-only"),
    ("multi-source", "source-only,bn-only"),
    ("source-combine", "dan"),
    ("multi-source", "dctn"),
)


def _parts(results: Path, options: Sequence[str]) -> dict[str, list[str]]:
    """Each part's arguments to Python. A row with three seeds is worth more than five seeds of another."""
    table = ["--dataset=office31", "--track=full", "--backbone=resnet50.tv_in1k", f"--results-dir={results}"]
    seeds = [] if any(option.startswith("--seed") for option in options) else ["--seeds=3"]
    rows = {
        f"{protocol} {methods}": ["run", f"--protocol={protocol}", f"--method={methods}", *table, *seeds, *options]
        for protocol, methods in _FIRST_ROWS
    }
    rows["the rest of the table"] = ["sweep", "mfsan-table1", *table, *options]
    return {
        "tests": ["-m", "pytest", "-q", "-m", "", str(_ROOT / "tests/training/test_cuda.py")],
        "timings": ["-m", "benchmarks", "full", "--rounds=1"],
        "precision": ["-m", "benchmarks", "precision"],
        **{name: [*_MUDABENCH, *arguments] for name, arguments in rows.items()},
    }


def work_through(parts: Mapping[str, Sequence[str]], folder: Path, seconds: float) -> dict[str, str]:
    """Run each part that has not passed before with these arguments, and return how each ended."""
    deadline, outcomes = time.monotonic() + seconds, {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, arguments in parts.items():
        log, passed, command = folder / f"{name}.log", folder / f"{name}.passed", shlex.join(arguments)
        if passed.is_file() and passed.read_text(encoding="utf-8") == command:
            outcomes[name] = "passed earlier"
        elif (left := deadline - time.monotonic()) <= 0:
            outcomes[name] = "not reached"
        else:
            print(f"{name}: running; see {log}", flush=True)
            outcomes[name] = _run(arguments, log, left)
            if outcomes[name] == "passed":
                passed.write_text(command, encoding="utf-8")
    return outcomes


def _run(arguments: Sequence[str], log: Path, seconds: float) -> str:
    with log.open("ab") as output:
        # In a group of its own, so that the processes that it starts end with it.
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output, start_new_session=True)
    try:
        return "failed" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "stopped at the time limit"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # a run resumes from its checkpoint
            process.wait()


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--hours", type=click.FloatRange(min=0), required=True, help="The time limit.")
@click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="results/gpu", show_default=True
)
@click.option("--skip", multiple=True, type=click.Choice(["tests", "timings", "precision"]))
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF mudabench run]")
def main(hours: float, output: Path, skip: tuple[str, ...], options: tuple[str, ...]) -> None:
    from mudabench.training.devices import choose_device, describe_device

    print(f"{describe_device(device := choose_device(None))}.")
    if device.type != "cuda" and not any("cpu" in option for option in options):
        raise click.ClickException("This needs a CUDA device. To try it without one, add --device cpu --steps 2.")
    parts = {name: arguments for name, arguments in _parts(output, options).items() if name not in skip}
    outcomes = work_through(parts, output / "logs", 3600 * hours)
    print("".join(f"\n{name}: {outcome}" for name, outcome in outcomes.items()), flush=True)

    bundle = output / "office31-full.zip"
    commands = (["bundle", "--results-dir", str(output), "-o", str(bundle)], ["verify", str(bundle)])
    bundled = all(subprocess.run([sys.executable, *_MUDABENCH, *command]).returncode == 0 for command in commands)
    if bundled:
        print(f"\nSubmit {bundle} and the folder {output / 'logs'}, as docs/contributing.md says.")
    sys.exit(0 if bundled and "failed" not in outcomes.values() else 1)


if __name__ == "__main__":
    main()
