"""The versions of an edited plug-in. Each edit gives its source another hash, and so its runs other rows."""

from collections.abc import Sequence
from typing import NamedTuple

from mudabench.core.grouping import group_by
from mudabench.store.stored_run import StoredRun


class HiddenVersions(NamedTuple):
    """The hashes of one plug-in that a board leaves out."""

    earlier: list[str]
    failed: list[str]  # asked for later than the version shown, and with no finished run


def newest_versions(
    runs: Sequence[StoredRun], also: Sequence[str] = ()
) -> tuple[list[StoredRun], dict[str, HiddenVersions]]:
    """Drop the runs of each plug-in's older versions. Return the other runs, and by plug-in what was dropped.

    The newest version is the one that was last asked for, among those with a finished run if any has one. Where that
    time was not recorded, the time of its last run is used. Versions with the same time all stay, and so do those whose
    hashes are in `also`.
    """
    hidden: set[StoredRun] = set()
    by_name = {}
    plugged_in = (run for run in runs if run.record.spec.method.source_digest)
    for name, plugin_runs in group_by(plugged_in, lambda run: run.record.spec.method.name).items():
        versions = group_by(plugin_runs, _version)
        asked = {
            version: max(run.asked or run.record.environment.finished for run in its_runs)
            for version, its_runs in versions.items()
        }
        eligible = {_version(run) for run in plugin_runs if run.done} or set(versions)
        newest = max(asked[version] for version in eligible)
        shown = {*also, *(version for version in eligible if asked[version] == newest)}
        left_out = sorted(versions.keys() - shown, key=lambda version: (asked[version], version))
        if left_out:
            hidden.update(run for version in left_out for run in versions[version])
            earlier = [version for version in left_out if asked[version] < newest]
            by_name[name] = HiddenVersions(earlier, failed=left_out[len(earlier) :])
    return [run for run in runs if run not in hidden], by_name


def _version(run: StoredRun) -> str:
    return (run.record.spec.method.source_digest or "")[:8]
