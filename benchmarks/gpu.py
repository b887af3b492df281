"""The GPU checks and timings, and then the runs that are not published yet, in slices of a few minutes.

A slice stops at its time limit, goes on past a part that fails, and leaves a bundle and an archive of logs. Repeat the
command to go on from there. It needs no network if Office-31 and the weights of resnet50.tv_in1k are on the machine.
"""

import json
import os
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks.slices import PASSED_FILE, Passed, has_failed, read_passed, work_through
from mudabench.core.files import atomic_path

Parts = dict[str, list[str]]  # each part's arguments to Python

_ROOT = Path(__file__).parents[1]
PUBLISHED_CHECKS = _ROOT / "docs" / "gpu-checks.json"
BUNDLE, LOGS = "office31-gpu.zip", "office31-gpu-logs.tar.gz"

_CHECKPOINT_SECONDS = 20  # what the end of a slice can cost a run
_MOST_TEST_WORKERS = 8
_EAGER, _COMPILED, _COMPILATION_TESTS = "step-eager", "step-compiled", "tests-compiled"


def list_checks(logs: Path, skip: Sequence[str], timing: Sequence[str]) -> Parts:
    """Return the tests and timings. `timing` goes to each timing."""
    # Relative paths keep the machine's own out of the list of passed checks, which may be published.
    tests = ["-m", "pytest", "-q", os.path.relpath(_ROOT / "tests/training/test_cuda.py")]
    tests += ["-p", "benchmarks.resuming_pytest", f"--passed-in={os.path.relpath(logs / 'passed-tests.txt')}"]
    if find_spec("xdist"):  # the tests' networks are tiny, so each keeps a core busy and not the GPU
        tests += ["--numprocesses=auto", f"--maxprocesses={_MOST_TEST_WORKERS}"]
    timed = ["-m", "benchmarks.one_timing", *timing]
    kinds_names_arguments = [
        ("tests", "tests", tests),
        ("timings", _EAGER, timed),
        ("compilation", _COMPILATION_TESTS, [*tests, "-m", "slow"]),
        ("compilation", _COMPILED, [*timed, "--compile"]),
        ("timings", "baseline-1-worker", [*timed, "--baseline-workers=1"]),
        ("timings", "baseline-8-workers", [*timed, "--baseline-workers=8"]),
    ]
    return {name: arguments for kind, name, arguments in kinds_names_arguments if kind not in skip}


def compilation_option(passed: Passed) -> list[str]:
    """Return the option that lets the runs compile, if compiling has been shown to be right and has been timed."""
    if not passed.keys() >= {_EAGER, _COMPILED, _COMPILATION_TESTS}:
        return []
    eager, compiled = (json.loads(passed[name]["result"]) for name in (_EAGER, _COMPILED))
    return ["--compilation", str(eager["ms a step"] / compiled["ms a step"]), str(compiled["seconds to warm up"])]


def hand_back(output: Path) -> bool:
    """Write the archive of logs and the bundle of finished runs, and return whether all went well."""
    bundle, archive = output / BUNDLE, output / LOGS
    with atomic_path(archive) as scratch, tarfile.open(scratch, "w:gz") as packed:
        packed.add(output / "logs", "logs")
    if not any(output.glob("runs/*/run.json")):
        print(f"No run has finished yet, so there is no bundle. The logs are in {archive}.")
        return True
    commands = (["bundle", "--results-dir", str(output), "-o", str(bundle), "--force"], ["verify", str(bundle)])
    if any(subprocess.run([sys.executable, "-m", "mudabench", *command]).returncode for command in commands):
        return False
    print(f"Please send {bundle} and {archive} by pull request.")
    return True


def _announce_device(name: str | None) -> None:
    from mudabench import MudabenchError
    from mudabench.training.devices import choose_device, describe_device

    try:
        device = choose_device(name)
    except MudabenchError as error:
        raise click.ClickException(str(error)) from error
    print(f"{describe_device(device)}.", flush=True)
    if device.type != "cuda" and name != "cpu":
        raise click.ClickException("This needs a CUDA device. To try it without one, add --device cpu --steps 2.")


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True, "show_default": True})
@click.option("--minutes", type=click.FloatRange(min=0), default=9, help="The slice's limit. Bundling comes after it.")
@click.option("--hours", type=click.FloatRange(min=0), help="The slice's limit, in place of --minutes.")
@click.option(
    "--machine-minutes",
    type=click.FloatRange(min=0),
    help="How long the machine is still yours, for later slices. No run starts that cannot end by then.  "
    "[default: this slice]",
)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="results/gpu")
@click.option("--skip", multiple=True, type=click.Choice(["tests", "timings", "compilation", "precision", "table"]))
@click.option("--timed-steps", type=click.IntRange(min=1), default=100, help="For each timing, after a warm-up.")
@click.option("--timed-batch", type=click.IntRange(2, 256), default=32, help="The timings' batch size.")
@click.option("--device", help="cuda, or cpu for a trial.")
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF mudabench sweep]")
def main(
    minutes: float,
    hours: float | None,
    machine_minutes: float | None,
    output: Path,
    skip: tuple[str, ...],
    timed_steps: int,
    timed_batch: int,
    device: str | None,
    options: tuple[str, ...],
) -> None:
    slice_ends = time.time() + 60 * (minutes if hours is None else 60 * hours)
    machine_ends = slice_ends if machine_minutes is None else time.time() + 60 * machine_minutes
    slice_ends = min(slice_ends, machine_ends)
    # Either ends the running part too. A shell's background job would otherwise ignore SIGINT, and so would its parts.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    # Every part runs this checkout's code, whatever is installed.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    _announce_device(device)
    published = read_passed(PUBLISHED_CHECKS)
    if device == "cpu":
        output /= "cpu"  # a run's id holds no device, so a GPU would take a trial's runs as its own
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tests and timings take a GPU if they see one
        published = {}
    logs = output / "logs"
    outcomes: dict[str, str] = {}

    def work(parts: Parts) -> None:
        unpublished = {name: arguments for name, arguments in parts.items() if name not in published}
        outcomes.update(work_through(unpublished, logs, slice_ends - time.time()))

    checks = list_checks(logs, skip, [f"--steps={timed_steps}", f"--batch-size={timed_batch}"])
    # A check that has failed will likely fail again, so it must not take the time of the runs.
    last_parts = {name: checks.pop(name) for name in list(checks) if has_failed(logs, name)}
    if "precision" not in skip:
        last_parts["precision"] = ["-m", "benchmarks.precision", os.path.relpath(output / "precision")]
    if machine_minutes is None and "table" not in skip:
        print("Only runs that can end in this slice will start. If the machine stays yours, give --machine-minutes.")
    logs.mkdir(parents=True, exist_ok=True)
    try:
        work(checks)
        if "table" not in skip:
            runs = ["-m", "benchmarks.gpu_runs", "--ends", str(slice_ends), str(machine_ends)]
            runs += [f"--results-dir={output}", f"--device={device or 'cuda'}"]
            runs.append(f"--checkpoint-every={_CHECKPOINT_SECONDS}")
            if "compilation" not in skip:
                runs += compilation_option(published | read_passed(logs / PASSED_FILE))
            outcomes |= work_through({"runs": [*runs, *options]}, logs, slice_ends - time.time())
        work(last_parts)
    except KeyboardInterrupt:
        outcomes["the part that was interrupted, and those after it"] = "failed"
    finally:
        if left := [name for name, outcome in outcomes.items() if not outcome.startswith("passed")]:
            print(f"\nRepeat the command to go on with: {'; '.join(left)}.", flush=True)
        handed_back = hand_back(output)
    sys.exit(0 if handed_back and "failed" not in outcomes.values() else 1)


if __name__ == "__main__":
    main()
