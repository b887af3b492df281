"""A long-lived worker process. It reads jobs from stdin and answers on stdout, one line of JSON each."""

import json
import os
import signal
import sys


def serve() -> None:
    """Only the main thread reads stdin. On Windows, a thread that waits on it can block the loading of libraries."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle, and Windows sends it to all
    # Whatever a method prints must not land among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def answer(**message: object) -> None:
        try:
            print(json.dumps(message), file=answers, flush=True)
        except OSError:
            os._exit(0)  # the command has been killed, and its worker must not train on unseen

    # The command's own path, so that both run the same mudabench, be it installed or a bare checkout.
    sys.path[:] = json.loads(sys.stdin.readline() or "[]") or sys.path

    from mudabench.core.allocator import keep_freed_memory
    from mudabench.core.terminal import each_warning_once
    from mudabench.data.dataset import Dataset
    from mudabench.execution.execute import execute
    from mudabench.execution.job import Job

    def refuse_breakpoint(*_: object, **__: object) -> None:
        raise RuntimeError("a worker has no terminal for breakpoint(); run with --debug")

    sys.breakpointhook = refuse_breakpoint  # the debugger would read the jobs as its commands
    keep_freed_memory()
    datasets: dict[str, Dataset] = {}
    with each_warning_once(lambda warning: answer(warning=warning)):  # the command shows it once for all workers
        for line in sys.stdin:
            job = Job.model_validate(json.loads(line))
            record = execute(job, datasets, lambda *progress: answer(progress=progress))
            answer(record=record and record.model_dump(mode="json"))


if __name__ == "__main__":
    serve()
