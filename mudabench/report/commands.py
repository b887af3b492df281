"""Building the shell commands that add runs to a row of results."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.store.record import RunRecord
from mudabench.store.results import DEFAULT_RESULTS, is_folder

_PER_RUN_OPTIONS = ("--sources", "--target", "--seed")


class _Call(NamedTuple):
    """The command for one task, in parts."""

    options: tuple[str, ...]
    seeds: str
    target: str


def row_commands(row: Row, seeds_by_task: Mapping[Task, Sequence[int]], results_dir: str | Path) -> list[str]:
    """Return the fewest commands that train these seeds. Their runs have the row's spec, and so join the row."""
    where = []
    if is_folder(results_dir) and Path(results_dir) != Path(DEFAULT_RESULTS):
        where = ["--results-dir", str(results_dir)]
    calls = []
    for task, seeds in seeds_by_task.items():
        records = [run.record for run in row.runs[task]]
        # The command of a search's last trial asks for the whole search.
        last_trial = max(records, key=lambda record: record.spec.trial_number)
        if options := _row_options(last_trial):
            options += _sources_option(records)
            calls.append(_Call(tuple(options), ",".join(map(str, seeds)), last_trial.spec.target))
    commands = []
    for alike in group_by(calls, lambda call: (call.options, call.seeds)).values():
        targets = _listed([call.target for call in alike])
        commands.append(shlex.join([*alike[0].options, "--target", targets, "--seed", alike[0].seeds, *where]))
    return commands


def _row_options(record: RunRecord) -> list[str]:
    """Return the words of a run's command, without its task and seed.

    Return none if the stored text is not a `mudabench run` command, since a bundle may hold anything there.
    """
    try:
        words = shlex.split(record.command)
    except ValueError:
        return []
    if words[:2] != ["mudabench", "run"]:
        return []
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if word not in _PER_RUN_OPTIONS and before not in _PER_RUN_OPTIONS]


def _sources_option(records: Sequence[RunRecord]) -> list[str]:
    """Return `--sources` and its value. The default sources get no option, so that one command serves all targets."""
    sources = list(dict.fromkeys(source.name for record in records for source in record.spec.sources))
    others = [domain for domain in records[0].description.domains if domain != records[0].spec.target]
    order_is_free = records[0].spec.protocol == "single-best"
    is_default = set(sources) == set(others) if order_is_free else sources == others
    return [] if is_default else ["--sources", _listed(sources)]


def _listed(names: Sequence[str]) -> str:
    """Join names with commas, as an option takes them. A name with a comma or a quote is put in quotes."""
    return ",".join(map(_quoted, names))


def _quoted(name: str) -> str:
    if "," not in name and '"' not in name:
        return name
    doubled = name.replace('"', '""')
    return f'"{doubled}"'
