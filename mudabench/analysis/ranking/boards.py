"""The code that sorts runs into boards. A board holds the runs that may be ranked against one another in one table."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mudabench.analysis.ranking.qualifiers import mark_namesakes, precisions, qualify, source_order
from mudabench.analysis.ranking.rows import Row, Task, setting_order
from mudabench.analysis.ranking.versions import HiddenVersions, newest_versions
from mudabench.core.grouping import group_by
from mudabench.core.names import CEILING, CONTROLS, EVERY_PROTOCOL, MetricName, RuleName, setting_text, task_name
from mudabench.core.spelling import name_key
from mudabench.core.text import counted
from mudabench.protocols.conditions import CONDITIONS, InForce, in_force, orders_sources, titles
from mudabench.protocols.rules import LAST, in_order
from mudabench.store.record import Description
from mudabench.store.spec import RunSpec
from mudabench.store.stored_run import StoredRun


class _SourceKey(NamedTuple):
    """A source's normalised name and class numbers, since copies of a data set may spell names differently."""

    key: str
    classes: tuple[int, ...]


_TaskKey = tuple[str, tuple[_SourceKey, ...]]


@dataclass(eq=False, kw_only=True)
class Board:
    """The runs of one table of results. They share data, weights, track, conditions and recipe.

    Tasks with another number of sources, or with no labels, get a board of their own. Otherwise one stray run would add
    a column that every other row lacks, and so take away all their averages.
    """

    spec: RunSpec  # the spec of any one run, so only the fields that all runs share mean anything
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
        """Return the board's title, with these words in place of its conditions."""
        spec = self.spec
        backbone = spec.backbone if spec.has_backbone else "no backbone"
        return ", ".join([self.description.dataset, f"{spec.track} track", backbone, *words, *self.distinction])

    @property
    def rows_and_ceilings(self) -> list[Row]:
        return [*self.rows, *self.ceilings]

    @cached_property
    def runs(self) -> list[StoredRun]:
        return list(dict.fromkeys(run for row in self.rows_and_ceilings for run in row.all_runs))

    @cached_property
    def seeds(self) -> set[int]:
        return {run.record.seed for run in self.runs}

    @cached_property
    def own_optimizers(self) -> list[str]:
        """Return a description of the optimisers of each method that brings its own."""
        described = [f"{row.title}: {', '.join(row.own_optimizers)}" for row in self.rows if any(row.own_optimizers)]
        return list(dict.fromkeys(described))

    @cached_property
    def rules(self) -> list[RuleName]:
        """Return `last` and every other selection rule that any run records."""
        return in_order([LAST, *(rule for run in self.runs for rule in run.record.selections)])


def footing(spec: RunSpec) -> Hashable:
    """Return all that the runs of a board share, except for their conditions."""
    return spec.data, spec.backbone, spec.weights, spec.track, spec.recipe


def board_key(spec: RunSpec) -> Hashable:
    """Return all that the runs of a board share, with their conditions."""
    return footing(spec), *in_force(spec).items()


def build_boards(runs: Iterable[StoredRun], *, newest_and: Sequence[str] | None = ()) -> list[Board]:
    """Sort runs into boards, and return the boards in the order in which reports show them.

    If a plug-in was edited between runs, a board has only its newest version, and those whose hashes are in
    `newest_and`. With `newest_and=None`, it has every version.
    """
    groups = group_by(runs, lambda run: board_key(run.record.spec))
    boards = []
    for group in groups.values():
        if newest_and is None:
            boards += _boards_of(group, hidden={})
        else:
            shown, hidden = newest_versions(group, newest_and)
            boards += _boards_of(shown, hidden)
    boards.sort(key=_board_order)
    mark_namesakes(row for board in boards for row in board.rows_and_ceilings)
    for alike in group_by(boards, lambda board: board.title_with()).values():
        _tell_apart(alike)
    return boards


def _board_order(board: Board) -> tuple[object, ...]:
    return (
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


def _boards_of(runs: list[StoredRun], hidden: dict[str, HiddenVersions]) -> list[Board]:
    """Build the boards of runs with one setup: one for each number of sources, with and without labels."""
    # Copies of one data set may lie in folders of different names. The commonest gives the title.
    by_name = group_by(runs, lambda run: run.record.description.dataset)
    record = max(by_name.values(), key=len)[0].record
    spec = record.spec
    description = record.description
    runs = sorted(runs, key=lambda run: ([source.name for source in run.record.spec.sources], run.record.seed))
    groups = _row_groups(runs)
    tasks = _tasks(groups, description)
    unlabelled = {_target_key(run) for run in runs if run.done and run.record.labels_digest is None}

    boards = []
    by_kind = group_by(tasks, lambda key: (len(key[1]), key[0] not in unlabelled))
    for (_, labelled), columns in by_kind.items():
        every_task = {key: tasks[key] for key in columns}
        # A task that only a ceiling ran is left out, since no other row would then have an Avg.
        ranked = (_row(group, every_task) for group in groups if group[0].record.spec.protocol != CEILING)
        tried = {task for row in ranked for task in row.runs}
        chosen = {key: task for key, task in every_task.items() if task in tried} or every_task
        every_row = [_row(group, chosen) for group in groups]
        rows = [row for row in every_row if row.runs]
        rows.sort(key=_row_order)
        qualify(rows)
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
    """Group runs into rows, by protocol, method and search.

    Runs that differ in precision or in the order of their sources share a row, unless they would share a cell.
    """
    groups = list(group_by(runs, _method_identity).values())
    for trait in (lambda run: run.record.spec.precision, source_order):
        groups = [part for group in groups for part in _split_if_mixed_in_a_cell(group, trait)]
    return [row for group in groups for row in _plain_and_searched(group)]


def _split_if_mixed_in_a_cell(group: list[StoredRun], trait: Callable[[StoredRun], Hashable]) -> list[list[StoredRun]]:
    """Split a row's runs by a trait if any cell has two values of it, and otherwise keep them together."""
    single_best = group[0].record.spec.protocol == "single-best"
    cells = group_by(group, _target_key if single_best else _task_key)
    is_mixed = any(len(set(map(trait, cell))) > 1 for cell in cells.values())
    return list(group_by(group, trait).values()) if is_mixed else [group]


def _plain_and_searched(group: list[StoredRun]) -> Iterator[list[StoredRun]]:
    """Split one method's runs into its plain row and a row for each search.

    A plain run is also trial 0 of any search on its task and seed.
    """
    by_ranges = group_by(group, _searched_ranges)
    if plain := by_ranges.pop(None, []):
        yield plain
    for trials in by_ranges.values():
        searched = group_by(trials, lambda run: (_task_key(run), run.record.seed))
        runs = [run for run in plain if (_task_key(run), run.record.seed) in searched] + trials
        tried = [{run.record.spec.trial_number for run in of_seed} for of_seed in searched.values()]
        tried_everywhere = set.intersection(*tried)
        finished = next(number for number in itertools.count(1) if number not in tried_everywhere)
        highest = max(map(max, tried))
        if 1 < finished <= highest:  # a larger search that is under way must not hide the finished one
            yield [run for run in runs if run.record.spec.trial_number < finished]
        yield runs


def _searched_ranges(run: StoredRun) -> str | None:
    """Return the ranges from which a trial drew its settings, as text, or None for a plain run."""
    trial = run.record.spec.trial
    return str(sorted(trial.ranges.items())) if trial else None


def _method_identity(run: StoredRun) -> Hashable:
    spec = run.record.spec
    method = spec.method
    return spec.protocol, method.name, method.version, method.source_digest, json.dumps(method.config, sort_keys=True)


def _target_key(run: StoredRun) -> str:
    return name_key(run.record.spec.target)


def _task_key(run: StoredRun) -> _TaskKey:
    """Return a key for the run's task: its target and its sources.

    The sources are sorted, unless a condition gives their order a meaning. That is because a benchmark lists its
    domains in another order than a plain folder of the same data.
    """
    spec = run.record.spec
    number = {name: position for position, name in enumerate(run.record.description.classes)}
    sources = []
    for source in spec.sources:
        class_numbers = tuple(number[name] for name in source.classes)
        sources.append(_SourceKey(name_key(source.name), class_numbers))
    return _target_key(run), tuple(sources if orders_sources(in_force(spec)) else sorted(sources))


def _tasks(groups: list[list[StoredRun]], shown: Description) -> dict[_TaskKey, Task]:
    """Return the board's columns, in the order and spelling of the copy of the data set that `shown` describes."""
    spelled: dict[str, tuple[str, str]] = {}
    descriptions = [run.record.description for group in groups for run in group]
    for description in (shown, *descriptions):
        for name, short in description.domains.items():
            spelled.setdefault(name_key(name), (name, short))
    domains = list(spelled)
    abbreviations = dict(spelled.values())
    targets = [*map(name_key, shown.targets), *domains]
    ordered = orders_sources(in_force(groups[0][0].record.spec))
    keys: set[_TaskKey] = set()
    for group in groups:
        of_group = set(map(_task_key, group))
        if group[0].record.spec.protocol != "single-best":
            keys |= of_group
            continue
        for target, candidates in group_by(of_group, lambda key: key[0]).items():
            tried = {source for _, (source,) in candidates}
            keys.add((target, tuple(sorted(tried))))

    def source_positions(key: _TaskKey) -> list[tuple[int, tuple[int, ...]]]:
        places = [(domains.index(source.key), source.classes) for source in key[1]]
        return places if ordered else sorted(places)

    tasks = {}
    seen: Counter[str] = Counter()
    for key in sorted(keys, key=lambda key: (targets.index(key[0]), source_positions(key))):
        names = tuple(spelled[domains[place]][0] for place, _ in source_positions(key))
        target = spelled[key[0]][0]
        label = task_name(names, target, abbreviations)
        seen[label] += 1
        tasks[key] = Task(names, target, label if seen[label] == 1 else f"{label} ({seen[label]})")
    return tasks


def _row(group: list[StoredRun], tasks: dict[_TaskKey, Task]) -> Row:
    """Build a row from its runs, with a cell for each of the tasks that they cover."""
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


def _row_order(row: Row) -> tuple[object, ...]:
    return (
        EVERY_PROTOCOL.index(row.protocol),
        (*CONTROLS, row.method.name).index(row.method.name),
        row.method.name,
        [(key, setting_order(value)) for key, value in sorted(row.variant.items())],
        row.method.version,
        row.method.source_digest or "",
        precisions(row),
    )


def _board_traits(board: Board) -> list[str]:
    """Return the words that may be added to a board's title: its data, its weights and each setting of its recipe."""
    return [
        f"data {board.spec.data[:8]}",
        f"weights {(board.spec.weights or 'none')[:8]}",
        *(f"{key}={setting_text(value)}" for key, value in board.spec.recipe),
    ]


def _tell_apart(boards: list[Board]) -> None:
    """Set the `distinction` of boards that would otherwise have the same title."""
    traits = [_board_traits(board) for board in boards]
    differing = [position for position, values in enumerate(zip(*traits, strict=True)) if len(set(values)) > 1]
    for board, words in zip(boards, traits, strict=True):
        board.distinction = tuple(words[position] for position in differing)
        if not board.labelled:
            board.distinction += ("unlabelled target",)
    for alike in group_by(boards, lambda board: board.title).values():
        if len(alike) > 1:
            for board in alike:
                board.distinction += (counted(len(board.tasks[0].sources), "source"),)
