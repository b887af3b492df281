"""Sorting runs into boards: the sets of runs that may be ranked against one another."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mudabench.analysis.ranking.rows import Row, Task, setting_order
from mudabench.analysis.ranking.versions import HiddenVersions, newest_versions
from mudabench.core.grouping import group_by
from mudabench.core.names import CEILING, CONTROLS, EVERY_PROTOCOL, MetricName, RuleName, setting_text
from mudabench.core.spelling import name_key
from mudabench.core.text import counted
from mudabench.protocols.conditions import CONDITIONS, InForce, in_force, orders_sources, titles
from mudabench.protocols.rules import LAST, in_order
from mudabench.store.record import Description
from mudabench.store.spec import RunSpec
from mudabench.store.stored_run import StoredRun


class _SourceKey(NamedTuple):
    """By key and by number, since copies of one data set may spell domains and classes differently."""

    key: str
    classes: tuple[int, ...]


_TaskKey = tuple[str, tuple[_SourceKey, ...]]


@dataclass(eq=False, kw_only=True)
class Board:
    """Runs that share data, weights, track, conditions and recipe.

    Tasks with another number of sources, or with no labels, get a board of their own. Otherwise one stray run would
    add a column that every other row lacks, and so take away all their averages.
    """

    spec: RunSpec  # of any one run: only the shared fields mean anything
    description: Description
    tasks: list[Task]
    rows: list[Row]
    ceilings: list[Row]  # trained on the target's labels, so they are shown apart, and never ranked or tested
    labelled: bool
    ceiling_alone: tuple[str, ...] = ()  # the labels of the tasks that are no columns, since only a ceiling ran them
    distinction: tuple[str, ...] = ()  # what tells it from boards of the same data set, track and backbone
    hidden_versions: dict[str, HiddenVersions] = field(default_factory=dict)  # by plug-in

    @property
    def title(self) -> str:
        return self.title_with(*titles(self.conditions))

    @cached_property
    def conditions(self) -> InForce:
        return in_force(self.spec)

    @property
    def metric(self) -> MetricName:
        return self.runs[0].metric

    def title_with(self, *words: str) -> str:
        spec = self.spec
        backbone = spec.backbone if spec.has_backbone else "no backbone"
        return ", ".join([self.description.dataset, f"{spec.track} track", backbone, *words, *self.distinction])

    @property
    def rows_and_ceilings(self) -> list[Row]:
        return [*self.rows, *self.ceilings]

    @cached_property
    def runs(self) -> list[StoredRun]:
        return list(dict.fromkeys(run for row in self.rows_and_ceilings for runs in row.runs.values() for run in runs))

    @cached_property
    def seeds(self) -> set[int]:
        return {run.record.seed for run in self.runs}

    @cached_property
    def own_optimizers(self) -> list[str]:
        described = ((row.title, ", ".join(row.own_optimizers)) for row in self.rows)
        return list(dict.fromkeys(f"{title}: {words}" for title, words in described if words))

    @cached_property
    def rules(self) -> list[RuleName]:
        return in_order([LAST, *(rule for run in self.runs for rule in run.record.selections)])


def footing(spec: RunSpec) -> Hashable:
    """All that the runs of a board share, but for their conditions."""
    return spec.data, spec.backbone, spec.weights, spec.track, spec.recipe


def build_boards(runs: Iterable[StoredRun], *, newest_and: Sequence[str] | None = ()) -> list[Board]:
    """Of an edited plug-in, a board has the newest version and the hashes in `newest_and`, or with None them all."""
    groups = group_by(runs, lambda run: (footing(run.record.spec), *in_force(run.record.spec).items()))
    boards = []
    for group in groups.values():
        shown, hidden = (group, {}) if newest_and is None else newest_versions(group, newest_and)
        boards += _boards_of(shown, hidden)
    boards.sort(
        key=lambda board: (
            board.description.dataset,
            board.spec.track,
            board.spec.backbone,
            board.spec.data,
            board.spec.weights or "",
            [setting_order(value) for _, value in board.spec.recipe],
            [condition.order(getattr(board.spec, name)) for name, condition in reversed(CONDITIONS.items())],
            -len(board.tasks[0].sources),
            board.labelled,
        )
    )
    _mark_namesakes(row for board in boards for row in board.rows_and_ceilings)
    for alike in group_by(boards, lambda board: board.title_with()).values():
        _tell_apart(alike)
    return boards


def _boards_of(runs: list[StoredRun], hidden: dict[str, HiddenVersions]) -> list[Board]:
    # Copies of one data set may lie in folders of different names. The commonest gives the title.
    record = max(group_by(runs, lambda run: run.record.description.dataset).values(), key=len)[0].record
    spec, description = record.spec, record.description
    runs = sorted(runs, key=lambda run: ([source.name for source in run.record.spec.sources], run.record.seed))
    groups = _row_groups(runs)
    tasks = _tasks(groups, description)
    unlabelled = {_target_key(run) for run in runs if run.done and run.record.labels_digest is None}

    boards = []
    for (_, labelled), columns in group_by(tasks, lambda key: (len(key[1]), key[0] not in unlabelled)).items():
        every_task = {key: tasks[key] for key in columns}
        ranked = (_row(group, every_task) for group in groups if group[0].record.spec.protocol != CEILING)
        tried = {task for row in ranked for task in row.runs}  # a ceiling's other tasks would take away every Avg
        chosen = {key: task for key, task in every_task.items() if task in tried} or every_task
        rows = [row for group in groups if (row := _row(group, chosen)).runs]
        rows.sort(key=_row_order)
        _qualify(rows)
        boards.append(
            Board(
                spec=spec,
                description=description,
                tasks=list(chosen.values()),
                rows=[row for row in rows if row.protocol != CEILING],
                ceilings=[row for row in rows if row.protocol == CEILING],
                labelled=labelled,
                ceiling_alone=tuple(task.label for key, task in every_task.items() if key not in chosen),
                hidden_versions=hidden,
            )
        )
    return boards


def _row_groups(runs: list[StoredRun]) -> list[list[StoredRun]]:
    """Group runs by protocol, method and search. Precisions and source orders share a row until two meet in a cell."""
    groups = list(group_by(runs, _method_identity).values())
    for trait in (lambda run: run.record.spec.precision, _source_order):
        groups = [part for group in groups for part in _split_where_they_meet(group, trait)]
    return [row for group in groups for row in _plain_and_searched(group)]


def _split_where_they_meet(group: list[StoredRun], trait: Callable[[StoredRun], Hashable]) -> list[list[StoredRun]]:
    single_best = group[0].record.spec.protocol == "single-best"
    cells = group_by(group, _target_key if single_best else _task_key)
    meet = any(len(set(map(trait, cell))) > 1 for cell in cells.values())
    return list(group_by(group, trait).values()) if meet else [group]


def _source_order(run: StoredRun) -> str:
    """Return each source's rank in the data set's order, such as `2,1` where two are reversed."""
    names = [source.name for source in run.record.spec.sources]
    usual = [name for name in run.record.description.domains if name in names]
    return ",".join(str(usual.index(name) + 1) for name in names if name in usual)


def _plain_and_searched(group: list[StoredRun]) -> Iterator[list[StoredRun]]:
    """A plain run is also trial 0 of any search on its task and seed."""
    by_ranges = group_by(group, lambda run: (trial := run.record.spec.trial) and str(sorted(trial.ranges.items())))
    if plain := by_ranges.pop(None, []):
        yield plain
    for trials in by_ranges.values():
        searched = group_by(trials, lambda run: (_task_key(run), run.record.seed))
        runs = [run for run in plain if (_task_key(run), run.record.seed) in searched] + trials
        tried = [{run.record.spec.trial_number for run in of_seed} for of_seed in searched.values()]
        finished = next(number for number in itertools.count(1) if not all(number in numbers for numbers in tried))
        if 1 < finished <= max(map(max, tried)):  # a larger search that is under way must not hide this one
            yield [run for run in runs if run.record.spec.trial_number < finished]
        yield runs


def _method_identity(run: StoredRun) -> Hashable:
    spec, method = run.record.spec, run.record.spec.method
    return spec.protocol, method.name, method.version, method.source_digest, json.dumps(method.config, sort_keys=True)


def _target_key(run: StoredRun) -> str:
    return name_key(run.record.spec.target)


def _task_key(run: StoredRun) -> _TaskKey:
    """Only a shift gives the sources' order a meaning, and a benchmark's order is not a plain folder's."""
    spec, classes = run.record.spec, run.record.description.classes
    number = {name: position for position, name in enumerate(classes)}
    sources = [_SourceKey(name_key(s.name), tuple(number[name] for name in s.classes)) for s in spec.sources]
    return _target_key(run), tuple(sources if orders_sources(in_force(spec)) else sorted(sources))


def _tasks(groups: list[list[StoredRun]], shown: Description) -> dict[_TaskKey, Task]:
    """The columns, in the order and spelling of the copy that is shown."""
    spelled: dict[str, tuple[str, str]] = {}
    for description in (shown, *(run.record.description for group in groups for run in group)):
        for name, short in description.domains.items():
            spelled.setdefault(name_key(name), (name, short))
    domains = list(spelled)
    targets = [*map(name_key, shown.targets), *domains]
    ordered = orders_sources(in_force(groups[0][0].record.spec))
    keys: set[_TaskKey] = set()
    for group in groups:
        of_group = set(map(_task_key, group))
        if group[0].record.spec.protocol != "single-best":
            keys |= of_group
            continue
        for target, candidates in group_by(of_group, lambda key: key[0]).items():
            sources = {source for _, (source,) in candidates}
            keys.add((target, tuple(sorted(sources))))

    def in_place(key: _TaskKey) -> list[tuple[int, tuple[int, ...]]]:
        places = [(domains.index(source.key), source.classes) for source in key[1]]
        return places if ordered else sorted(places)

    tasks = {}
    seen: Counter[str] = Counter()
    for key in sorted(keys, key=lambda key: (targets.index(key[0]), in_place(key))):
        names, shorts = zip(*(spelled[domains[place]] for place, _ in in_place(key)), strict=True)
        target, target_short = spelled[key[0]]
        label = f"{','.join(shorts)}→{target_short}"
        seen[label] += 1
        tasks[key] = Task(names, target, label if seen[label] == 1 else f"{label} ({seen[label]})")
    return tasks


def _row(group: list[StoredRun], tasks: dict[_TaskKey, Task]) -> Row:
    record = group[0].record
    by_task = group_by(group, _task_key)
    runs = {}
    for (target, sources), task in tasks.items():
        # Single-best fills every column whose candidates it has all tried.
        parts = [(source,) for source in sources] if record.spec.protocol == "single-best" else [sources]
        if all((target, part) in by_task for part in parts):
            runs[task] = [run for part in parts for run in by_task[target, part]]
    trials = 1 + max((run.record.spec.trial_number for cell in runs.values() for run in cell), default=0)
    variant = record.description.variant | ({"search": trials} if trials > 1 else {})
    return Row(record.spec.protocol, record.spec.method, record.description.title, variant, runs, trials)


def _precisions(row: Row) -> str:
    return "+".join(sorted({run.record.spec.precision for runs in row.runs.values() for run in runs}))


def _source_orders(row: Row) -> str:
    return "sources " + "+".join(sorted({_source_order(run) for runs in row.runs.values() for run in runs}))


def _row_order(row: Row) -> tuple[object, ...]:
    return (
        EVERY_PROTOCOL.index(row.protocol),
        (*CONTROLS, row.method.name).index(row.method.name),
        row.method.name,
        [(key, setting_order(value)) for key, value in sorted(row.variant.items())],
        row.method.version,
        row.method.source_digest or "",
        _precisions(row),
    )


def _qualify(rows: list[Row]) -> None:
    """Give rows that would read the same the words that tell them apart."""
    traits: list[Callable[[Row], str]] = [
        lambda row: row.method.name,
        lambda row: f"v{row.method.version}",
        lambda row: row.origin,
        _precisions,
        _source_orders,
        lambda row: next(iter(row.runs.values()))[-1 if row.trials > 1 else 0].record.spec_hash[:8],
    ]
    for trait in traits:
        for appearance in (lambda row: (row.protocol, row.label), lambda row: row.name):
            for alike in group_by(rows, appearance).values():
                if len(alike) > 1 and len(set(map(trait, alike))) > 1:
                    for row in alike:
                        row.qualifiers += (trait(row),)


def _mark_namesakes(rows: Iterable[Row]) -> None:
    """Where one name stands for a built-in method and a plug-in, or for two versions, every row says which it is."""
    for namesakes in group_by(rows, lambda row: row.method.name).values():
        if len({row.origin for row in namesakes}) > 1:
            for row in namesakes:
                row.qualifiers += () if row.origin in row.qualifiers else (row.origin,)


def _tell_apart(boards: list[Board]) -> None:
    traits = [
        [
            f"data {board.spec.data[:8]}",
            f"weights {(board.spec.weights or 'none')[:8]}",
            *(f"{key}={setting_text(value)}" for key, value in board.spec.recipe),
        ]
        for board in boards
    ]
    differing = [position for position, values in enumerate(zip(*traits, strict=True)) if len(set(values)) > 1]
    for board, words in zip(boards, traits, strict=True):
        board.distinction = (*(words[i] for i in differing), *([] if board.labelled else ["unlabelled target"]))
    for alike in group_by(boards, lambda board: board.title).values():
        if len(alike) > 1:
            for board in alike:
                board.distinction += (counted(len(board.tasks[0].sources), "source"),)
