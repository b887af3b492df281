"""Telling the user, on stderr, what is running and how long is left."""

import logging
import time
from contextlib import AbstractContextManager, ExitStack
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from mudabench.core.logs import listening
from mudabench.core.terminal import each_warning_once, harmless
from mudabench.execution.job import Job
from mudabench.store.record import RunRecord

_SECONDS_BETWEEN_LOG_LINES = 60
_LONG_RUN_SECONDS = 600
_STEPS_BEFORE_ESTIMATE = 2  # the first step also pays for warming up


def duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return "1 s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class ProgressDisplay:
    """Bars on a terminal; in a log, a line per run and one a minute."""

    def __init__(self, *, quiet: bool, bars: bool = True) -> None:
        # No markup: names come from users, and "[b]" in one must stay as it is.
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[left]}")
        self._drawn = bars and self._console.is_terminal
        self._bars = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=2, disable=not self._drawn
        )
        self._overall: TaskID | None = None
        self._running: dict[str, tuple[TaskID, float, int]] = {}  # the bar, and when and at what step it was first seen
        self._shares: dict[str, float] = {}
        self._done_earlier = 0.0  # the shares that resumed runs began with, which took none of this command's time
        self._runs = self._finished = 0
        self._started = self._last_line = time.monotonic()
        self._warned_of_cpu = False
        self._described_models: set[str] = set()
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(each_warning_once())  # also where Python, and no command, starts the runs
        if self._drawn:
            self._held.enter_context(self._bars)
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def say(self, message: str) -> None:
        self._console.print(harmless(message))
        self._last_line = time.monotonic()

    def begin(self, runs: int) -> None:
        self._runs, self._started = runs, time.monotonic()
        self._overall = self._bars.add_task("all runs", total=runs, left="")

    def advance(self, label: str, done: int, total: int, loss: float | None = None) -> float | None:
        """Move a bar, which goes when it is full. Return the seconds that it has left, once that can be told."""
        now = time.monotonic()
        if label not in self._running:
            self._running[label] = (self._bars.add_task(harmless(label), total=total, left=""), now, done)
        bar, since, first = self._running[label]
        left = (now - since) * (total - done) / (done - first) if done - first >= _STEPS_BEFORE_ESTIMATE else None
        text = f"{done}/{total}"
        if loss is not None:
            text += f", loss {loss:.3g}"
        if left is not None:
            text += f", {duration(left)} left"
        self._bars.update(bar, completed=done, left=text)
        if not self._drawn and now - self._last_line > _SECONDS_BETWEEN_LOG_LINES:
            self.say(f"{label}: {text}")
        if done == total:
            self._drop(label)
        return left

    def step(self, job: Job, step: int, total: int, loss: float | None) -> None:
        if loss is None:
            self._pass_over_restored_steps(job.label, step, total)
        left = self.advance(job.label, step, total, loss)
        self._shares[job.label] = step / total
        self._show_overall()
        slow = job.execution.device == "cpu" and job.fine_tunes
        if slow and left is not None and left > _LONG_RUN_SECONDS and not self._warned_of_cpu:
            self._warned_of_cpu = True
            self.say(
                f"On this CPU, at the pace of its first steps, this run alone needs about {duration(left)} more. "
                "--track frozen takes seconds a run."
            )

    def finish(self, job: Job, record: RunRecord) -> None:
        self._drop(job.label)
        self._shares.pop(job.label, None)
        self._finished += 1
        left = self._show_overall()
        if record.status != "done":
            outcome = f"{record.status}: {record.error}"
        elif (accuracy := record.selections["last"].accuracy) is None:
            outcome = f"predictions in {job.folder.path}"
        else:
            outcome = f"{accuracy:.1f}%" + (f", model in {job.folder.path}" if job.execution.save_model else "")
        if record.environment.execution.startswith("eager: "):
            outcome += f" (not compiled, {record.environment.execution})"
        self.say(f"[{self._finished}/{self._runs}] {job.label}: {outcome}" + (f"  ({left})" if left else ""))
        if record.model_holds:
            line = f"A saved model of {record.spec.method.name} holds {record.model_holds}"
            if line not in self._described_models:
                self._described_models.add(line)
                self.say(line)

    def _pass_over_restored_steps(self, label: str, step: int, total: int) -> None:
        """They say nothing of the pace. A ceiling restores some at the start of each fold."""
        restored = step / total - self._shares.get(label, 0)
        self._done_earlier += restored
        if label in self._running:
            bar, since, first = self._running[label]
            self._running[label] = (bar, since, first + round(restored * total))

    def _show_overall(self) -> str:
        done = self._finished + sum(self._shares.values())
        done_now = done - self._done_earlier
        seconds = (time.monotonic() - self._started) * (self._runs - done) / done_now if done_now > 0 else 0
        left = f"about {duration(seconds)} left" if seconds >= 1 else ""
        if self._overall is not None:
            self._bars.update(self._overall, completed=done, left=left)
        return left

    def _drop(self, label: str) -> None:
        if label in self._running:
            self._bars.remove_task(self._running.pop(label)[0])


class _Relay(logging.Handler):
    def __init__(self, display: ProgressDisplay) -> None:
        super().__init__()
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        self._display.say(record.getMessage())


def showing_stages(display: ProgressDisplay) -> AbstractContextManager[None]:
    """A shallow method takes no steps, so what it logs is all the progress that there is."""
    return listening("mudabench.methods", _Relay(display))
