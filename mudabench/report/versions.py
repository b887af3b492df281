"""The versions of an edited plug-in. Each edit gives its source another hash, and so its runs other rows."""

from collections.abc import Sequence

from mudabench.grouping import group_by
from mudabench.store.runs import StoredRun
from mudabench.text import counted


def newest_versions(
    runs: Sequence[StoredRun], also: Sequence[str] = ()
) -> tuple[list[StoredRun], dict[str, list[str]]]:
    """The runs of each plug-in's newest version and of the hashes in `also`, and by name the notes on the rest.

    The newest is the one last asked for, among those with a finished run if any has one. Where that was not noted, the
    time of its last run stands in. Versions that the clock cannot order all stay.
    """
    hidden: set[StoredRun] = set()
    notes = {}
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
        if left_out := sorted(versions.keys() - shown, key=lambda version: (asked[version], version)):
            hidden.update(run for version in left_out for run in versions[version])
            earlier = [version for version in left_out if asked[version] < newest]
            notes[name] = _notes(name, earlier, failed=left_out[len(earlier) :])
    return [run for run in runs if run not in hidden], notes


def _version(run: StoredRun) -> str:
    return (run.record.spec.method.source_digest or "")[:8]


def _notes(name: str, earlier: list[str], failed: list[str]) -> list[str]:
    notes = [
        f"Warning: every run of a later version of the plug-in {name} ({version}) failed, so an earlier one is shown."
        for version in failed
    ]
    if earlier:
        notes.append(
            f"Not shown: {counted(len(earlier), 'earlier version')} of the plug-in {name} ({', '.join(earlier)}). "
            "The CSV report keeps them all."
        )
    return notes


def version_notes(earlier: dict[str, list[str]]) -> list[str]:
    return [note for notes in earlier.values() for note in notes]
