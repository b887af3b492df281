"""Each command on a small input and on one ten times as large, from the shell and from Python."""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measuring import ONE_THREAD, Figures, peak_gigabytes, python, take_turns

_SITES = ("north", "south", "west", "new")
_COMMANDS = ("data check", "run", "adapt", "predict")
_CHANNELS = ("ax", "ay", "az", "gx", "gy", "gz")
_STEPS = 128


class Form(NamedTuple):
    """One way to store generated sites."""

    name: str
    suffix: str  # of a site's file; a folder has none
    write: Callable[[Path, int, int], None]  # takes a site's path, its number of samples and a seed
    small: int  # the samples at each site of the smaller input


def text(scratch: Path, rounds: int) -> None:
    from benchmarks.text import fill_cache, reviews

    def write(file: Path, rows: int, seed: int) -> None:
        reviews(rows, seed).to_csv(file, index=False)

    fill_cache(scratch)
    _compare_sizes(Form("texts", ".csv", write, 30), scratch, rounds)


def signals(scratch: Path, rounds: int) -> None:
    _compare_sizes(Form("signals in arrays", ".npz", _write_signals, 50), scratch, rounds)
    _compare_sizes(Form("CSV recordings", "", _write_signals, 50), scratch, rounds)


def _write_signals(path: Path, rows: int, seed: int) -> None:
    """Save noisy waves, whose pace gives the class, as one array or as a folder of recordings."""
    import numpy as np  # not at the top, where it would count towards the shell's time

    random = np.random.default_rng(seed)
    labels = np.arange(rows) % 4
    phases = random.uniform(0, 7, (rows, len(_CHANNELS), 1))
    waves = np.sin(0.1 * (2 + labels[:, None, None]) * np.arange(_STEPS) + phases)
    x = (waves + random.normal(0, 3, waves.shape)).astype(np.float32)
    if path.suffix:
        np.savez(path, x=x, y=labels)
        return
    for number, (signal, label) in enumerate(zip(x, labels, strict=True)):
        folder = path / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        table = np.column_stack([np.arange(_STEPS) / 50, signal.T])
        np.savetxt(folder / f"{number}.csv", table, "%.6g", ",", header=",".join(["time", *_CHANNELS]), comments="")


def _compare_sizes(form: Form, scratch: Path, rounds: int) -> None:
    """Time each command at both sizes. `run` encodes the samples, and `adapt` finds their features cached."""
    seeds = itertools.count()
    measure = partial(python, "-m", "benchmarks.growth", MUDABENCH_CACHE=str(scratch / "cache"), **ONE_THREAD)
    latest: dict[int, Path] = {}

    def new_sites(rows: int) -> Path:
        """Return a folder whose subfolder `sites` has samples that the cache lacks."""
        folder = Path(tempfile.mkdtemp(dir=scratch))
        (folder / "sites").mkdir()
        for site in _SITES:
            form.write(folder / "sites" / f"{site}{form.suffix}", rows, next(seeds))
        return folder

    def from_shell(command: str, rows: int) -> Figures:
        if command in ("data check", "run"):
            latest[rows] = new_sites(rows)
        return measure("shell", command, latest[rows], form.suffix)

    def from_python(rows: int) -> Figures:
        return measure("python", new_sites(form.small), new_sites(rows), form.suffix)

    ways = {f"{command} from the shell": partial(from_shell, command) for command in _COMMANDS}
    for title, way in (ways | {"From Python": partial(from_python)}).items():
        sizes = {f"{len(_SITES) * rows:,} {form.name}": partial(way, rows) for rows in (form.small, 10 * form.small)}
        take_turns(f"{title}, with one thread", sizes, rounds)


def _as_command(command: str, folder: Path, suffix: str) -> Figures:
    """Run a command, and return the cost of this whole process."""
    from mudabench.cli import main

    sites = folder / "sites"
    task = ("--target", "new", "--results-dir", tempfile.mkdtemp(dir=folder))
    method = ("--protocol", "source-combine", "--method", "logistic", "--seed", 0)
    arguments: dict[str, tuple[object, ...]] = {
        "data check": (sites,),
        "run": ("--dataset", sites, *method, *task),
        "adapt": (sites, "-o", folder / "out", *task),
        "predict": (folder / "out/model.safetensors", sites / f"new{suffix}", "-o", folder / "predicted.csv"),
    }
    main([*command.split(), *map(str, arguments[command])], standalone_mode=False)
    return {"CPU seconds": time.process_time(), "GB resident": peak_gigabytes()}


def _as_calls(folder: Path, suffix: str) -> Figures:
    """Call each command's function in turn, and return the CPU seconds of each."""
    import mudabench

    sites = folder / "sites"
    results = folder / "results"
    task: dict[str, Any] = {"target": "new", "results_dir": results, "quiet": True}
    calls: dict[str, Callable[[], object]] = {
        "data check": partial(mudabench.check_data, sites),
        "run": partial(mudabench.run, dataset=sites, protocol="source-combine", method="logistic", seed=0, **task),
        "adapt": partial(mudabench.adapt, sites, folder / "out", **task),
        "predict": partial(mudabench.predict, folder / "out/model.safetensors", sites / f"new{suffix}"),
    }
    seconds = {}
    for command, call in calls.items():
        started = time.process_time()
        call()
        seconds[f"s, {command}"] = time.process_time() - started
    return seconds


if __name__ == "__main__":
    caller, first, second, site_suffix = sys.argv[1:]
    if caller == "shell":
        print(json.dumps(_as_command(first, Path(second), site_suffix)))
    else:
        _as_calls(Path(first), site_suffix)  # on other samples, so that every import is done before the timing
        print(json.dumps(_as_calls(Path(second), site_suffix)))
