"""A stored run's predictions for its own target, as a table with a row for each sample."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.options import explain
from mudabench.report.formats.csv import allow_non_utf8_names
from mudabench.report.formats.predictions import with_ids
from mudabench.store.folder import RECORD, RunFolder
from mudabench.store.formats import NewerFormat
from mudabench.store.stored_run import UNREADABLE


def require_run(folder: RunFolder) -> None:
    """Refuse a folder that holds no run's record."""
    if not folder.has(RECORD):
        raise UsageError(f"{folder.path} is not a finished run. Give a folder such as results/runs/RUN_ID.")


def own_target(folder: RunFolder) -> pd.DataFrame:
    """Return the stored predictions, in the order of the samples' content."""
    require_run(folder)
    try:
        record = folder.record()
        if record.status == "done":
            predicted = folder.predictions()["last"][0]
            confidence = folder.confidences()["last"]
            table = prediction_table(folder.names(), record.description.classes, predicted, confidence)
            novelty = folder.strangeness()
            if novelty is not None:
                table["unfamiliar"] = novelty > 1
            return with_ids(table, folder.ids())
    except NewerFormat as error:
        raise NewerFormat(f"{folder.path} cannot be read: {error}.") from error
    except UNREADABLE as error:
        raise MudabenchError(f"{folder.path} cannot be read: {explain(error)}. Repeat its run with --force.") from error
    raise MudabenchError(f"This run {record.status} and has no predictions: {record.error}")


def prediction_table(
    names: Sequence[str], classes: Sequence[str], predicted: Iterable[int], confidence: NDArray[Any]
) -> pd.DataFrame:
    """Return a table with the columns `path`, `predicted` and `confidence`."""
    with allow_non_utf8_names():
        return pd.DataFrame({"path": names, "predicted": [classes[i] for i in predicted], "confidence": confidence})


def by_path(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table sorted by its column `path`."""
    return table.sort_values("path", kind="stable", ignore_index=True)
