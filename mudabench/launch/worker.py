"""A long-lived worker process. It reads jobs from stdin and answers on stdout, one line of JSON each."""

import json
import os
import queue
import sys
import threading


def serve() -> None:
    # Whatever a method prints must not land among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            lines.put(line)
        os._exit(0)  # the command has ended or been killed, and its worker must not train on unseen

    def answer(**message: object) -> None:
        print(json.dumps(message), file=answers, flush=True)

    threading.Thread(target=listen, daemon=True).start()
    sys.path += [folder for folder in json.loads(lines.get()) if folder not in sys.path]

    from mudabench.allocator import keep_freed_memory
    from mudabench.data.dataset import Dataset
    from mudabench.runs.execute import execute
    from mudabench.runs.job import Job

    def refuse_breakpoint(*_: object, **__: object) -> None:
        raise RuntimeError("a worker has no terminal for breakpoint(); run with --debug")

    sys.breakpointhook = refuse_breakpoint  # the debugger would read the jobs as its commands
    keep_freed_memory()
    datasets: dict[str, Dataset] = {}
    while True:
        job = Job.model_validate(json.loads(lines.get()))
        record = execute(job, datasets, lambda *progress: answer(progress=progress))
        answer(record=record and record.model_dump(mode="json"))


if __name__ == "__main__":
    serve()
