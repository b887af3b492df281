"""Reading a results folder or a bundle, and bundling what was read."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mudabench.errors import MudabenchError, UsageError, unknown_name
from mudabench.names import Shift, Track
from mudabench.store.bundle import BadBundle, pack, unpack
from mudabench.store.folder import RECORD, DamagedRun, RunFolder
from mudabench.store.runs import StoredRun, describe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    runs: list[StoredRun]
    left_out: list[str]  # a line on each record or bundle that could not be read

    def only(
        self,
        *,
        dataset: str | None = None,
        track: Track | None = None,
        backbone: str | None = None,
        shift: Shift | None = None,
    ) -> Self:
        """The runs that match every filter given, in any letter case."""
        runs = self.runs
        if dataset is not None and Path(dataset).is_dir():  # as given to `run`, which names the data after its folder
            dataset = Path(dataset).resolve().name
        wanted = {"data set": dataset, "track": track, "backbone": backbone, "shift": shift}
        for kind, name in wanted.items():
            if name is None:
                continue
            values = [_filterable(run)[kind] for run in runs]
            runs = [run for run, value in zip(runs, values, strict=True) if value.casefold() == name.casefold()]
            if not runs:
                raise UsageError(f"No stored run matches. {unknown_name(kind, name, sorted(set(values)))}")
        return replace(self, runs=runs)


def _filterable(run: StoredRun) -> dict[str, str]:
    spec = run.record.spec
    dataset = run.record.description.dataset
    return {"data set": dataset, "track": spec.track, "backbone": spec.backbone, "shift": spec.shift}


def read_results(location: str | Path, *, with_bundles: bool = True) -> Results:
    """Every finished run in a folder or a bundle, once. What is damaged is logged and left out."""
    location = Path(location)
    if location.is_file():
        runs, left_out = unpack(location)
    elif location.is_dir():
        runs, left_out = _read_folders(location)
        for path in sorted(location.rglob("*.zip")) if with_bundles else []:
            try:
                bundled, damaged = unpack(path)
            except BadBundle as error:
                bundled, damaged = [], [str(error)]
            runs += bundled
            left_out += damaged
    else:
        raise UsageError(f"{location} does not exist. Make runs with `mudabench run`, or give --results-dir.")
    for line in left_out:
        log.warning("Left out: %s", printable(line))
    if not runs:
        raise MudabenchError(
            f"{location} holds no finished run{'' if with_bundles else ' of its own'} that can be read. "
            "Make some with `mudabench run`, or give another --results-dir."
        )
    unique: dict[tuple[str, int], StoredRun] = {}
    for run in runs:
        unique.setdefault((run.record.spec_hash, run.record.seed), run)
    return Results(list(unique.values()), left_out)


def _read_folders(results_dir: Path) -> tuple[list[StoredRun], list[str]]:
    runs, damaged = [], []
    for path in sorted(results_dir.glob("runs/*/"), key=str):
        folder = RunFolder(path)
        try:
            runs.append(StoredRun(folder.record(), str(path), folder))
        except (FileNotFoundError, NotADirectoryError):
            continue  # still training, or interrupted
        except (DamagedRun, OSError) as error:
            damaged.append(f"{path / RECORD}: {describe(error)}")
    return runs, damaged


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which would act on a terminal or break a table."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def write_bundle(
    output: str | Path,
    *,
    results_dir: str | Path = "results",
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
) -> int:
    """Pack a results folder's own runs, failed ones too, into one zip. Returns how many it holds.

    Bundles that lie in the folder are not packed again. A damaged run is named in a warning and left out.
    """
    results = read_results(results_dir, with_bundles=False)
    runs = results.only(dataset=dataset, track=track, backbone=backbone, shift=shift).runs
    whole = [run for run in runs if not run.find_damage()]
    for line in (line for run in runs for line in run.damage):
        log.warning("Left out: %s", printable(line))
    if not whole:
        raise MudabenchError("Every run is damaged. Repeat them with `mudabench run --force`.")
    pack(whole, writable_file(output))
    return len(whole)


def writable_file(output: str | Path) -> Path:
    if Path(output).is_dir():
        raise UsageError(f"{output} is a folder. Give -o the name of a file.")
    return Path(output)
