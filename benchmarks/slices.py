"""Working through a list of commands in slices of time, each of which goes on where the last one stopped."""

import contextlib
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

_SECONDS_TO_END = 5


def work_through(parts: Mapping[str, Sequence[str]], folder: Path, seconds: float) -> dict[str, str]:
    """Give Python each part's arguments, unless it has passed with them before, and return how each ended.

    A part's output is kept in a log. Its last line, which holds its result, is printed as soon as the part ends.
    """
    deadline, outcomes = time.monotonic() + seconds, {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, arguments in parts.items():
        log, passed, command = folder / f"{name}.log", folder / f"{name}.passed", shlex.join(arguments)
        if passed.is_file() and passed.read_text(encoding="utf-8") == command:
            outcomes[name] = "passed earlier"
        elif (left := deadline - time.monotonic()) <= 0:
            outcomes[name] = "not reached"
            continue
        else:
            print(f"{name}: running; see {log}", flush=True)
            passed.unlink(missing_ok=True)  # the log is about to end in another command's result
            outcomes[name] = _run(arguments, log, left)
            if outcomes[name] == "passed":
                passed.write_text(command, encoding="utf-8")
        print(f"{name}: {outcomes[name]}. {_last_line(log)}", flush=True)
    return outcomes


def _last_line(log: Path) -> str:
    if not log.is_file():
        return ""
    return log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]


def _run(arguments: Sequence[str], log: Path, seconds: float) -> str:
    # In this process's group, so that whatever kills the group leaves nothing behind on the GPU.
    with log.open("ab") as output:
        process = subprocess.Popen([sys.executable, "-u", *arguments], stdout=output, stderr=output)
    try:
        return "failed" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "stopped at the time limit"
    finally:
        process.send_signal(signal.SIGINT)  # on which a sweep ends its workers; nothing is sent to an ended process
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)
        process.kill()
        process.wait()
