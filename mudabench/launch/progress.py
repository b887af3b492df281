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
from mudabench.protocols.metrics import ACCURACY
from mudabench.store.record import RunRecord
from mudabench.store.stored_run import StoredRun

_SECONDS_BETWEEN_LOG_LINES = 60
_LONG_RUN_SECONDS = 600
_STEPS_BEFORE_ESTIMATE = 2  # The first step also pays for warming up.


def duration(seconds: float) -> str:
    """Return a time in words, in seconds, minutes or hours."""
    if 0 < seconds < 1:
        return "1 s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class ProgressDisplay:
    """The display of progress: bars on a terminal, and in a log a line for each run and one each minute."""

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
        self._shares: dict[str, float] = {}  # how much of each running job is done, from 0 to 1
        self._done_earlier = 0.0  # the shares that resumed runs began with, which took none of this command's time
        self._runs = 0
        self._finished = 0
        self._started = time.monotonic()
        self._last_line = self._started
        self._warned_of_cpu = False
        self._described_models: set[str] = set()
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(each_warning_once())  # Python calls need this too, not only commands.
        if self._drawn:
            self._held.enter_context(self._bars)
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def say(self, message: str) -> None:
        self._console.print(harmless(message))
        self._last_line = time.monotonic()

    def begin(self, runs: int) -> None:
        self._runs = runs
        self._started = time.monotonic()
        self._overall = self._bars.add_task("all runs", total=runs, left="")

    def advance(self, label: str, done: int, total: int, loss: float | None = None) -> float | None:
        """Move a bar, and remove it when it is full. Return its remaining seconds, once they can be estimated."""
        now = time.monotonic()
        if label not in self._running:
            self._running[label] = (self._bars.add_task(harmless(label), total=total, left=""), now, done)
        bar, since, first = self._running[label]
        left = None
        if done - first >= _STEPS_BEFORE_ESTIMATE:
            left = (now - since) * (total - done) / (done - first)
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
        """Show that a job has reached a step. No loss means that the steps were restored from a checkpoint."""
        if loss is None:
            self._skip_restored_steps(job.label, step, total)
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
        """Print how a job ended, and remove its bar."""
        self._drop(job.label)
        self._shares.pop(job.label, None)
        self._finished += 1
        left = self._show_overall()
        line = f"[{self._finished}/{self._runs}] {job.label}: {_outcome_text(job, record)}"
        if left:
            line += f"  ({left})"
        self.say(line)
        if record.model_holds:
            line = f"A saved model of {record.spec.method.name} holds {record.model_holds}"
            if line not in self._described_models:
                self._described_models.add(line)
                self.say(line)

    def _skip_restored_steps(self, label: str, step: int, total: int) -> None:
        """Leave restored steps out of the measured pace. The ceiling restores some at the start of each fold."""
        restored = step / total - self._shares.get(label, 0)
        self._done_earlier += restored
        if label in self._running:
            bar, since, first = self._running[label]
            self._running[label] = (bar, since, first + round(restored * total))

    def _show_overall(self) -> str:
        """Move the bar for all runs, and return the time that is left in words."""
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


def _outcome_text(job: Job, record: RunRecord) -> str:
    if record.status != "done":
        text = f"{record.status}: {record.error}"
    elif record.selections["last"].accuracy is None:
        text = f"predictions in {job.folder.path}"
    else:
        text = _score_text(StoredRun(record, job.run_id, job.folder))
        if job.execution.save_model:
            text += f", model in {job.folder.path}"
    if record.environment.execution.startswith("eager: "):
        text += f" (not compiled, {record.environment.execution})"
    return text


def _score_text(run: StoredRun) -> str:
    """Return a run's last score by the metric that its table shows, and name any metric but accuracy."""
    scored = run.scored_by(run.usual_metric) or run
    score = f"{scored.record.selections['last'].accuracy:.1f}%"
    return score if scored.metric == ACCURACY else f"{score} ({scored.metric})"


class _Relay(logging.Handler):
    """A log handler that prints each message on the display."""

    def __init__(self, display: ProgressDisplay) -> None:
        super().__init__()
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        self._display.say(record.getMessage())


def showing_stages(display: ProgressDisplay) -> AbstractContextManager[None]:
    """Return a context that shows what methods log. A shallow method takes no steps, so it has no other progress."""
    return listening("mudabench.methods", _Relay(display))
