"""Adding qualifiers to the names of rows that would otherwise read the same."""

from collections.abc import Callable, Iterable

from mudabench.analysis.ranking.rows import Row
from mudabench.core.grouping import group_by
from mudabench.store.stored_run import StoredRun


def qualify(rows: list[Row]) -> None:
    """Add qualifiers, such as a version or a precision, to the rows that would otherwise read the same."""
    traits: list[Callable[[Row], str]] = [
        lambda row: row.method.name,
        lambda row: f"v{row.method.version}",
        lambda row: row.origin,
        precisions,
        _source_orders,
        _spec_hash,
    ]
    for trait in traits:
        for appearance in (lambda row: (row.protocol, row.label), lambda row: row.name):
            for alike in group_by(rows, appearance).values():
                if len(alike) > 1 and len(set(map(trait, alike))) > 1:
                    for row in alike:
                        row.qualifiers += (trait(row),)


def mark_namesakes(rows: Iterable[Row]) -> None:
    """Add its origin to each row whose method shares a name with other code.

    That happens with a built-in method and a plug-in, or with two versions of a plug-in.
    """
    for namesakes in group_by(rows, lambda row: row.method.name).values():
        if len({row.origin for row in namesakes}) > 1:
            for row in namesakes:
                if row.origin not in row.qualifiers:
                    row.qualifiers += (row.origin,)


def precisions(row: Row) -> str:
    return "+".join(sorted({run.record.spec.precision for run in row.all_runs}))


def source_order(run: StoredRun) -> str:
    """Return each source's rank in the data set's order, such as `2,1` where two are reversed."""
    names = [source.name for source in run.record.spec.sources]
    usual = [name for name in run.record.description.domains if name in names]
    return ",".join(str(usual.index(name) + 1) for name in names if name in usual)


def _source_orders(row: Row) -> str:
    return "sources " + "+".join(sorted({source_order(run) for run in row.all_runs}))


def _spec_hash(row: Row) -> str:
    """Return the short hash of one of the row's specs. A search uses its last trial, as searches share their first."""
    runs = next(iter(row.runs.values()))
    run = runs[-1] if row.trials > 1 else runs[0]
    return run.record.spec_hash[:8]
