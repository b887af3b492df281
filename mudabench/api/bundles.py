"""The Python API of the commands `bundle`, which packs stored runs into a zip, and `verify`, which checks one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from mudabench.analysis.ranking.row_names import split_rows
from mudabench.analysis.verifying.verification import check_bundle
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.text import printable
from mudabench.store.bundle_parts import BundleOutput, is_bundle
from mudabench.store.results import Filters, files_read, read_results

log = logging.getLogger(__name__)


def write_bundle(
    output: str | Path,
    *,
    results_dir: str | Path = "results",
    method: str | Sequence[str] | None = None,
    force: bool = False,
    **filters: Unpack[Filters],
) -> int:
    """Zip a results folder's runs, failed ones too, and return how many. A damaged run is left out with a warning.

    output: the zip. If the runs do not fit in one, it is written in numbered parts, which this name then stands for.
    results_dir, filters: as for `load_results`, but bundles that lie in the folder are not packed again.
    method: only these methods, each as NAME, or as NAME@HASH for one version of a plug-in.
    force: replace `output` even if it is not a bundle that mudabench wrote, or has been changed since.

    >>> mudabench.write_bundle("runs.zip", dataset="digits-mini")
    """
    destination = BundleOutput(Path(output), lambda: files_read(results_dir, with_bundles=False), force=force)
    results = read_results(results_dir, with_bundles=False).only(**filters)
    if method is not None:
        names = split_rows(method) if isinstance(method, str) else method
        if not names:
            raise UsageError("Give --method the name of a method, or leave it out.")
        results = results.of_methods(names)
    runs = results.runs
    undamaged = [run for run in runs if not run.unread().find_damage()]
    for run in runs:
        for line in run.damage:
            log.warning("Left out: %s", printable(line))
    if not undamaged:
        raise MudabenchError("Every run is damaged. Repeat them with `mudabench run --force`.")
    files = destination.write(undamaged)
    if len(files) > 1:
        log.warning(
            "These runs are too many for one file, so %s is in %d parts, %s to %s. Keep them together: "
            "commands that are given %s read them all.",
            output,
            len(files),
            files[0].name,
            files[-1].name,
            output,
        )
    return len(undamaged)


def verify_bundle(file: str | Path, *, submission: bool = False, methods_dir: str | Path = "methods") -> pd.DataFrame:
    """Recompute the accuracies of the bundle `file`, and return a row per finding, with its `level` and `message`.

    An "error" is a figure that does not follow from the predictions, or a damaged run. A "flag" is a reason why a
    comparison may be unfair, such as a leak in the data. The last row is "ok" if there is no error.

    submission: make it an error, too, to break a rule for joining the leaderboard.
    methods_dir: with `submission`, the folder that must hold each plug-in's code. The code is hashed and never run.

    >>> mudabench.verify_bundle("runs.zip").query("level == 'error'")
    """
    if not is_bundle(Path(file)):
        raise UsageError(f"{file} is not a file. Give a zip that `mudabench bundle` wrote.")
    findings = check_bundle(Path(file), Path(methods_dir) if submission else None)
    return pd.DataFrame(findings, columns=["level", "message"])
