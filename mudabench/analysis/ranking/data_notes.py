"""The notes on leaks and other findings in the data, which are shown beside the figures of the runs."""

from collections.abc import Iterable

from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.store.stored_run import StoredRun

_MOST_FINDINGS = 5


def leak_warnings(runs: Iterable[StoredRun]) -> list[str]:
    """Return a warning for each data set in which a target has copies in its sources."""
    leaky = (run.record for run in runs if run.record.leaked)
    warnings = []
    for dataset, records in group_by(leaky, lambda record: record.description.dataset).items():
        targets = []
        for target, alike in sorted(group_by(records, lambda record: record.spec.target).items()):
            worst = max(alike, key=lambda record: record.leaked)
            bound = "up to " if any(record.leaked < worst.leaked for record in alike) else ""
            targets.append(f"{target} ({bound}{worst.leaked:,} of {worst.target_size:,})")
        warnings.append(
            f"Leak in {dataset}: a source holds samples of {some_of(targets)}, which flatters the accuracy there."
        )
    return warnings


def finding_notes(runs: Iterable[StoredRun]) -> list[str]:
    """Return each finding of the runs once. Of many, return the first few and the number of the rest."""
    found = ((run.record.description.dataset, sentence) for run in runs for sentence in run.record.findings)
    notes = []
    for dataset, pairs in group_by(dict.fromkeys(found), lambda pair: pair[0]).items():
        sentences = [sentence for _, sentence in pairs]
        if len(sentences) > _MOST_FINDINGS:
            shown = sentences[: _MOST_FINDINGS - 2]
            sentences = [*shown, f"mudabench data check gives {len(sentences) - len(shown):,} more findings."]
        notes.append(f"On the data of {dataset}: {' '.join(sentences)}")
    return notes


def data_notes(runs: Iterable[StoredRun]) -> list[str]:
    """Return the warnings of leaks, and then the other findings."""
    runs = list(runs)
    return [*leak_warnings(runs), *finding_notes(runs)]
