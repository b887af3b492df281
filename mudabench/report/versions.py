"""The versions of an edited plug-in. Each edit gives its source another hash, and so its runs other rows."""

from collections.abc import Sequence

from mudabench.grouping import group_by
from mudabench.store.runs import StoredRun
from mudabench.text import counted


def newest_versions(
    runs: Sequence[StoredRun], also: Sequence[str] = ()
) -> tuple[list[StoredRun], dict[str, list[str]]]:
    """The runs of each plug-in's newest version and of the hashes in `also`, and by name the hashes left out.

    The newest is the one whose last run finished last. Versions that the clock cannot order all stay.
    """
    earlier = {}
    plugged_in = (run for run in runs if run.record.spec.method.source_digest)
    for name, own in group_by(plugged_in, lambda run: run.record.spec.method.name).items():
        last = {
            version: max(run.record.environment.finished for run in its)
            for version, its in group_by(own, _version).items()
        }
        newest = max(last.values())
        if old := [version for version in sorted(last, key=last.__getitem__) if last[version] < newest]:
            earlier[name] = [version for version in old if version not in also]
    kept = [run for run in runs if _version(run) not in earlier.get(run.record.spec.method.name, ())]
    return kept, {name: versions for name, versions in earlier.items() if versions}


def _version(run: StoredRun) -> str:
    return (run.record.spec.method.source_digest or "")[:8]


def version_notes(earlier: dict[str, list[str]]) -> list[str]:
    return [
        f"Not shown: {counted(len(versions), 'earlier version')} of the plug-in {name} ({', '.join(versions)}). "
        "The CSV report keeps them all."
        for name, versions in earlier.items()
    ]
