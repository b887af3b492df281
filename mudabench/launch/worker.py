"""A long-lived worker process. It reads jobs from stdin and answers on stdout, one line of JSON each."""

import json
import os
import signal
import sys


def serve() -> None:
    """Run the jobs that arrive on stdin, until it closes.

    Only the main thread reads stdin. On Windows, a thread that waits on it can block the loading of libraries.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command handles Ctrl-C, which Windows sends to every process.
    # Whatever a method prints must not land among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def answer(**message: object) -> None:
        try:
            print(json.dumps(message), file=answers, flush=True)
        except OSError:
            os._exit(0)  # The command has been killed, so its worker must stop too.

    # The first line is the command's import path, so that both run the same mudabench, installed or not.
    sys.path[:] = json.loads(sys.stdin.readline() or "[]") or sys.path

    from mudabench.core.allocator import keep_freed_memory
    from mudabench.core.terminal import each_warning_once
    from mudabench.data.dataset import Dataset
    from mudabench.execution.execute import execute
    from mudabench.execution.job import Job

    def refuse_breakpoint(*_: object, **__: object) -> None:
        raise RuntimeError("a worker has no terminal for breakpoint(); run with --debug")

    sys.breakpointhook = refuse_breakpoint  # The debugger would read the jobs as its commands.
    keep_freed_memory()
    datasets: dict[str, Dataset] = {}
    with each_warning_once(lambda warning: answer(warning=warning)):  # The command shows it once for all workers.
        for line in sys.stdin:
            job = Job.model_validate(json.loads(line))
            record = execute(job, datasets, lambda *progress: answer(progress=progress))
            answer(record=None if record is None else record.model_dump(mode="json"))


if __name__ == "__main__":
    serve()
