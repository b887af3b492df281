"""Where each run stands: done, running, failed or missing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from mudabench.core.errors import UsageError
from mudabench.core.names import settings_text, task_name
from mudabench.protocols.conditions import CONDITIONS
from mudabench.store.folder import RECORD, DamagedRun, RunFolder
from mudabench.store.formats import NewerFormat
from mudabench.store.integrity import damaged_file
from mudabench.store.record import Description
from mudabench.store.spec import RunSpec

State = Literal["done", "running", "failed", "missing"]

_USUAL_COLUMNS = "run_id state reason dataset track shift protocol method variant sources target seed label_shift trial"
_COLUMNS = list(dict.fromkeys([*_USUAL_COLUMNS.split(), *CONDITIONS, "task"]))


def folder_state(folder: RunFolder) -> tuple[State, str]:
    """Return a run's state, and the reason for it."""
    if folder.is_running():
        return "running", ""
    if not folder.has(RECORD):
        return "missing", "interrupted; resumes from its checkpoint" if folder.checkpoints() else "not run yet"
    try:
        record = folder.record()
    except NewerFormat as error:
        return "missing", f"its record cannot be read: {error}"
    except DamagedRun as error:
        return "missing", f"its record is damaged: {error}"
    if record.status != "done":
        return "failed", f"{record.status}: {record.error}"
    if fault := damaged_file(folder):
        return "missing", f"its {fault}; repeating its command redoes it"
    return "done", ""


def state_row(spec: RunSpec, seed: int, description: Description, state: State, reason: str) -> dict[str, object]:
    """Return one run's row of the table that `status` shows."""
    sources = [source.name for source in spec.sources]
    return {
        **spec.model_dump(include={"track", "protocol", "target", *CONDITIONS}),
        "run_id": spec.run_id(seed),
        "state": state,
        "reason": reason,
        "dataset": description.dataset,
        "method": spec.method.name,
        "variant": settings_text(description.variant),
        "sources": "+".join(sources),
        "task": task_name(sources, spec.target, description.domains),
        "seed": seed,
        "trial": spec.trial_number,
    }


def states_frame(rows: Iterable[dict[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=_COLUMNS).astype({"seed": "Int64", "trial": "Int64"})


def folder_states(results_dir: Path) -> pd.DataFrame:
    """Return the state of every run in a results folder. A run with no readable record is shown by its id alone."""
    if not results_dir.is_dir():
        raise UsageError(f"The results folder {results_dir} does not exist. Name another with --results-dir.")
    rows: list[dict[str, object]] = []
    for path in sorted(results_dir.glob("runs/*/")):
        folder = RunFolder(path)
        state, reason = folder_state(folder)
        try:
            record = folder.record()
        except (FileNotFoundError, DamagedRun, NewerFormat):
            rows.append({"run_id": path.name, "state": state, "reason": reason})
        else:
            rows.append(state_row(record.spec, record.seed, record.description, state, reason))
    return states_frame(rows)
