"""Running jobs on this machine: in this process, or in worker processes."""

import contextlib
import json
import logging
import os
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from filelock import Timeout

from mudabench.data.dataset import Dataset
from mudabench.execution.execute import execute, store_failure
from mudabench.execution.job import Job
from mudabench.launch import worker as worker_main
from mudabench.launch.progress import ProgressDisplay
from mudabench.store.record import RunRecord

Outcomes = Iterator[tuple[Job, RunRecord]]

_SECONDS_BETWEEN_TRIES = 0.5


class _Backlog:
    """The jobs that are still to run, in order. One that another command is running goes to the back."""

    def __init__(self, jobs: Sequence[Job], display: ProgressDisplay) -> None:
        self._waiting = deque((job, 0.0) for job in jobs)
        self._display = display
        self._announced_waiting = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Job:
        job, not_before = self._waiting.popleft()
        if not_before and not self._announced_waiting:
            self._announced_waiting = True
            self._display.say("Waiting for runs that another command has started.")
        time.sleep(max(0.0, not_before - time.monotonic()))
        return job

    def put_back(self, job: Job) -> None:
        # Whatever the other command stores is fresh, so it is reused even under --force.
        self._waiting.append((job.with_execution(force=False), time.monotonic() + _SECONDS_BETWEEN_TRIES))


def run_here(jobs: Sequence[Job], datasets: dict[str, Dataset], display: ProgressDisplay) -> Outcomes:
    """Run the jobs one by one in this process, and yield each with its record."""
    backlog = _Backlog(jobs, display)
    while backlog:
        job = backlog.take()
        if (record := execute(job, datasets, partial(display.step, job))) is None:
            backlog.put_back(job)
        else:
            yield job, record


class _Worker:
    """A worker process. Its messages go to a shared queue, and None goes there when it ends."""

    job: Job

    def __init__(self, device: str, threads: int, messages: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        self.device = device
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        # -P keeps the working folder off the import path. In a session of its own, Ctrl-C reaches only the command.
        self.process = subprocess.Popen(
            [sys.executable, "-P", worker_main.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits,
            text=True,
            start_new_session=True,
        )
        threading.Thread(target=self._listen, args=(messages,), daemon=True).start()
        self._send(sys.path)

    def give(self, job: Job) -> None:
        self.job = job
        self._send(job.with_execution(device=self.device).model_dump(mode="json"))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # If the worker has died, `_listen` reports it.
            print(json.dumps(message), file=self.process.stdin, flush=True)

    def _listen(self, messages: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        assert self.process.stdout is not None
        with self.process.stdout:
            for line in self.process.stdout:
                if line.endswith("\n"):
                    messages.put((self, json.loads(line)))
        messages.put((self, None))


def worker_devices(device: torch.device, workers: int) -> list[str]:
    """Return a device for each worker. Plain "cuda" means all GPUs, which are given out in turn."""
    if device.type == "cuda" and device.index is None:
        return [f"cuda:{worker % torch.cuda.device_count()}" for worker in range(workers)]
    return [str(device)] * workers


def run_in_workers(jobs: Sequence[Job], devices: Sequence[str], display: ProgressDisplay) -> Outcomes:
    """Run the jobs in one worker for each entry of `devices`, and yield each job with its record.

    If a worker dies, only its current run crashes, and the worker is replaced.
    """
    threads = max(1, torch.get_num_threads() // len(devices))
    backlog = _Backlog(jobs, display)
    unstarted = list(devices)
    messages: queue.SimpleQueue[tuple[_Worker, Any]] = queue.SimpleQueue()
    idle: list[_Worker] = []
    busy: set[_Worker] = set()
    try:
        while backlog or busy:
            while backlog and (idle or unstarted):
                worker = idle.pop() if idle else _Worker(unstarted.pop(0), threads, messages)
                busy.add(worker)
                worker.give(backlog.take())

            worker, message = messages.get()
            job = worker.job
            if message is not None and "progress" in message:
                display.step(job, *message["progress"])
            elif message is not None and "warning" in message:
                logging.getLogger(__name__).warning("%s", message["warning"])
            elif worker in busy:
                busy.remove(worker)
                record = _outcome(worker, message)
                if record is None:
                    backlog.put_back(job)
                else:
                    yield job, record
                if message is None or (record is not None and record.status == "crashed"):
                    worker.stop()  # After some crashes, such as a CUDA error, the process is unusable.
                    unstarted.append(worker.device)
                else:
                    idle.append(worker)
            elif worker in idle:
                idle.remove(worker)
                worker.stop()
                unstarted.append(worker.device)
    finally:
        for worker in (*idle, *busy):
            worker.stop()


def _outcome(worker: _Worker, message: Any) -> RunRecord | None:
    """Return the record of a worker's job, or None if another process has the run. No message means that it died."""
    if message is not None:
        return RunRecord.model_validate(message["record"]) if message["record"] else None
    code = worker.process.wait()
    cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
    if code == -9:
        cause += ", perhaps for lack of memory"
    return record_death(worker.job, f"its worker process {cause}")


def record_death(job: Job, cause: str) -> RunRecord | None:
    """Store a crash for a process that died, and return the record. Return None if another process now has the run."""
    try:
        with job.folder.lock().acquire(blocking=False):
            return store_failure(job, "crashed", cause) if job.needs_running() else job.folder.record()
    except Timeout:
        return None
