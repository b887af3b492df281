"""Working through a list of commands in slices of time, each of which goes on where the last one stopped."""

import contextlib
import json
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from mudabench.core.files import atomic_path

OUT_OF_TIME = 75  # the exit status of a part that leaves work for a later slice
PASSED_FILE = "passed.json"

Passed = dict[str, dict[str, str]]  # by a part's name, its `command` and its `result`

_SECONDS_TO_END = 5


def read_passed(file: Path) -> Passed:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


def work_through(parts: Mapping[str, Sequence[str]], folder: Path, seconds: float) -> dict[str, str]:
    """Give Python each part's arguments, unless it has passed with them before, and return how each ended.

    A part's output is kept in a log. Its result is printed as soon as the part ends.
    """
    deadline = time.monotonic() + seconds
    folder.mkdir(parents=True, exist_ok=True)
    passed = read_passed(folder / PASSED_FILE)
    outcomes = {}
    for name, arguments in parts.items():
        command = shlex.join(arguments)
        left = deadline - time.monotonic()
        if passed.get(name, {}).get("command") == command:
            outcomes[name] = "passed earlier"
            print(f"{name}: passed earlier. {passed[name]['result']}", flush=True)
        elif left <= 0:
            outcomes[name] = "not reached"
        else:
            log = folder / f"{name}.log"
            print(f"{name}: running; see {log}", flush=True)
            outcomes[name] = _run(arguments, log, left)
            print(f"{name}: {outcomes[name]}. {_result(log)}", flush=True)
            _failure_mark(folder, name).unlink(missing_ok=True)
            if outcomes[name] == "failed":
                _failure_mark(folder, name).touch()
            if outcomes[name] == "passed":
                passed[name] = {"command": command, "result": _result(log)}
                with atomic_path(folder / PASSED_FILE) as scratch:
                    scratch.write_text(json.dumps(passed, indent=1), encoding="utf-8")
    return outcomes


def has_failed(folder: Path, name: str) -> bool:
    """Return whether a part failed when it last ran."""
    return _failure_mark(folder, name).exists()


def _failure_mark(folder: Path, name: str) -> Path:
    return folder / f"{name}.failed"


def _result(log: Path) -> str:
    """Return the last line of JSON, since a warning may follow it, or else the last line."""
    lines = log.read_text(encoding="utf-8", errors="replace").strip().split("\n")
    return next((line for line in reversed(lines) if line.startswith('{"')), lines[-1])


def _run(arguments: Sequence[str], log: Path, seconds: float) -> str:
    # In this process's group, so that whatever kills the group leaves nothing behind on the GPU.
    with log.open("ab") as output:
        process = subprocess.Popen([sys.executable, "-u", *arguments], stdout=output, stderr=output)
    try:
        return {0: "passed", OUT_OF_TIME: "left for lack of time"}.get(process.wait(seconds), "failed")
    except subprocess.TimeoutExpired:
        return "stopped at the time limit"
    finally:
        process.send_signal(signal.SIGINT)  # nothing is sent to an ended process
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)
        process.kill()
        process.wait()
