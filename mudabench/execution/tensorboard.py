"""A run's curves as TensorBoard events, written while it trains."""

import importlib.util
import math
from pathlib import Path

from mudabench.core.errors import UsageError
from mudabench.store.record import Curves
from mudabench.training.history import History

_SECONDS_BETWEEN_WRITES = 5


def require_tensorboard(folder: Path) -> None:
    """Refuse `--tensorboard` if it names a file, or TensorBoard is not installed."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give a folder as --tensorboard.")
    if importlib.util.find_spec("tensorboard") is None:
        raise UsageError("--tensorboard needs TensorBoard. Install it with: pip install tensorboard")


class LiveCurves:
    """A writer of one run's TensorBoard events."""

    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # A run that resumes writes its whole history again, in place of the earlier attempt's.
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        self._writer = SummaryWriter(str(folder), flush_secs=_SECONDS_BETWEEN_WRITES)
        self._written_to = -1

    def follow(self, history: History) -> None:
        """Write the points that are new."""
        for name, points in history.minimised_curves().items():
            self._write(f"loss/{name}", points)
        for name, source, points in history.logged_curves():
            self._write(f"logged/{name}/{source}" if source else f"logged/{name}", points)
        for snapshot in history.snapshots:
            if snapshot.step > self._written_to:
                for rule, score in snapshot.scores.items():
                    if math.isfinite(score):  # A rule that does not apply has NaN.
                        self._write(f"score/{rule}", [(snapshot.step, score)])
        self._written_to = history.steps

    def add_accuracies(self, curves: Curves) -> None:
        """Write the target's accuracies. They come after training, which never sees the target's labels."""
        for point in curves.checkpoints:
            if point.accuracy is not None:
                self._writer.add_scalar("accuracy", point.accuracy, point.step)

    def close(self) -> None:
        self._writer.close()

    def _write(self, tag: str, points: list[tuple[int, float]]) -> None:
        for step, value in points:
            if step > self._written_to:
                self._writer.add_scalar(tag, value, step)
