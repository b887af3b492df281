"""The commands that make some of a row's runs."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.store.record import RunRecord
from mudabench.store.results import DEFAULT_RESULTS, is_folder

_OF_ONE_RUN = ("--sources", "--target", "--seed")


def row_commands(row: Row, seeds_by_task: Mapping[Task, Sequence[int]], results_dir: str | Path) -> list[str]:
    """As few as can be. Their runs have the row's spec, and so join it."""
    where = []
    if is_folder(results_dir) and Path(results_dir) != Path(DEFAULT_RESULTS):
        where = ["--results-dir", str(results_dir)]
    calls = []
    for task, seeds in seeds_by_task.items():
        records = [run.record for run in row.runs[task]]
        last_trial = max(records, key=lambda record: record.spec.trial_number)  # its command asks for the whole search
        if options := _row_options(last_trial):
            calls.append(((*options, *_sources_option(records)), ",".join(map(str, seeds)), last_trial.spec.target))
    return [
        shlex.join([*options, "--target", _listed([target for *_, target in alike]), "--seed", seeds, *where])
        for (options, seeds), alike in group_by(calls, lambda call: call[:2]).items()
    ]


def _row_options(record: RunRecord) -> list[str]:
    """Its command without the task and the seed. Empty if a bundle holds something else in its place."""
    try:
        words = shlex.split(record.command)
    except ValueError:
        return []
    if words[:2] != ["mudabench", "run"]:
        return []
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if word not in _OF_ONE_RUN and before not in _OF_ONE_RUN]


def _sources_option(records: Sequence[RunRecord]) -> Iterator[str]:
    """Nothing where the sources are the default ones, so that one command serves all targets."""
    sources = list(dict.fromkeys(source.name for record in records for source in record.spec.sources))
    others = [domain for domain in records[0].description.domains if domain != records[0].spec.target]
    in_any_order = records[0].spec.protocol == "single-best" and set(sources) == set(others)
    if sources != others and not in_any_order:
        yield from ("--sources", _listed(sources))


def _listed(names: Sequence[str]) -> str:
    return ",".join('"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name for name in names)
