"""A table's rows, columns and cells: which runs may be averaged, and what they give under a selection rule."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mudabench.analysis.ranking.own_methods import DEVELOPED_ON
from mudabench.analysis.significance.statistics import Sample, Scores, seed_means
from mudabench.core.grouping import group_by
from mudabench.core.names import BASELINE, CEILING, Protocol, RuleName, Setting, row_name, settings_text
from mudabench.core.spelling import name_key
from mudabench.protocols.rules import LAST
from mudabench.store.migrations import newest_equal_version
from mudabench.store.selection import merit
from mudabench.store.spec import MethodSpec
from mudabench.store.stored_run import StoredRun

STANDARDS: dict[Protocol, str] = {
    "single-best": "Single best",
    "source-combine": "Source combine",
    "multi-source": "Multi-source",
    "ceiling": "Ceiling",
}


@dataclass(frozen=True, eq=False)
class Task:
    """A column. For single-best, the sources are the candidates."""

    sources: tuple[str, ...]
    target: str
    label: str


@dataclass(frozen=True)
class Cell:
    runs: dict[int, StoredRun]  # those that count, by seed; all have one spec, unless a grid or a search chose them
    accuracies: dict[int, float]
    failed: int
    source: str | None  # the source that single-best chose

    @cached_property
    def sample(self) -> Sample | None:
        return Sample.of(self.accuracies.values()) if self.accuracies else None


@dataclass(eq=False)
class Row:
    """One method with one set of settings under one protocol."""

    protocol: Protocol
    method: MethodSpec
    title: str
    variant: dict[str, Setting]
    runs: dict[Task, list[StoredRun]]
    trials: int = 1  # more for a search, whose `runs` hold every trial and whose `variant` has `search`
    qualifiers: tuple[str, ...] = ()  # what tells it from a row of the same name: version, source digest, precision
    _cells: dict[tuple[Task, RuleName], Cell] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return "@".join([row_name(self.protocol, self.method.name, settings_text(self.variant)), *self.qualifiers])

    @cached_property
    def identity(self) -> Hashable:
        """The same for the same row of another table, even where one code records another version on its budget."""
        records = [run.record for runs in self.runs.values() for run in runs]
        searched = frozenset(name for record in records if record.spec.trial for name in record.spec.trial.ranges)
        version = newest_equal_version(self.method, records[0].spec.recipe.steps)
        return self.protocol, self.method.model_dump_json(exclude={"version"}), version, self.trials, searched

    @property
    def all_runs(self) -> list[StoredRun]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def family(self) -> tuple[Protocol, str]:
        """The same for the variants of one method."""
        return self.protocol, self.method.name

    @property
    def label(self) -> str:
        title = "Target labels" if self.family == (CEILING, BASELINE) else self.title
        details = [*(settings_text({key: value}) for key, value in sorted(self.variant.items())), *self.qualifiers]
        return f"{title} ({', '.join(details)})" if details else title

    @property
    def with_protocol(self) -> str:
        return f"{self.label} ({self.protocol})"

    @property
    def origin(self) -> str:
        return (self.method.source_digest or "built-in")[:8]

    @property
    def is_own_method(self) -> bool:
        """Made by this project, and not a plug-in of the same name."""
        return self.method.name in DEVELOPED_ON and not self.method.source_digest

    @property
    def standard(self) -> str:
        return STANDARDS[self.protocol]

    @property
    def own_budget(self) -> str | None:
        """Words on a schedule that is not the table's. A shallow method takes no steps."""
        records = [run.record for runs in self.runs.values() for run in runs]
        budget = records[0].spec.recipe.steps
        if others := {record.effort.steps for record in records if record.effort} - {0, budget}:
            return f"{self.name} follows its own schedule, and takes up to {max(others):,} steps, not {budget:,}"
        return None

    @cached_property
    def own_optimizers(self) -> list[str]:
        """The kind of each, and its rate if that is its own. A search's are those of its defaults."""
        efforts = (run.record.effort for runs in self.runs.values() for run in runs if not run.record.spec.trial)
        described = (text.split() for effort in efforts if effort for text in effort.optimizers)
        return list(
            dict.fromkeys(" ".join([kind, *(w for w in rest if w.startswith("lr="))]) for kind, *rest in described)
        )

    def cell(self, task: Task, rule: RuleName) -> Cell:
        if (task, rule) not in self._cells:
            self._cells[task, rule] = make_cell(self.runs.get(task, []), rule, self.trials)
        return self._cells[task, rule]

    def common_seeds(self, tasks: Sequence[Task], rule: RuleName) -> list[int]:
        return sorted(set.intersection(*(set(self.cell(task, rule).accuracies) for task in tasks))) if tasks else []

    def scores(self, tasks: Sequence[Task], rule: RuleName) -> Scores:
        """Each task's accuracy by seed. Only a seed that finished every task counts."""
        seeds = self.common_seeds(tasks, rule)
        return [{seed: self.cell(task, rule).accuracies[seed] for seed in seeds} for task in tasks]

    def average(self, tasks: Sequence[Task], rule: RuleName) -> Sample | None:
        """Over seeds, of each seed's mean over the tasks."""
        if not self.common_seeds(tasks, rule):
            return None
        return Sample.of(seed_means(self.scores(tasks, rule)).values())

    def counted_runs(self, tasks: Sequence[Task], rule: RuleName) -> frozenset[StoredRun]:
        return frozenset(run for task in tasks for run in self.cell(task, rule).runs.values())


def make_cell(runs: Sequence[StoredRun], rule: RuleName, trials: int = 1) -> Cell:
    """Single-best takes the source with the best mean over seeds. Other protocols have one candidate.

    Among a search's trials or a grid's settings, the rule picks within each seed that has tried them all. That keeps
    the seeds independent.
    """
    failed = sum(not run.done for run in runs)
    candidates = []
    for source, group in by_source(runs).items():
        rivals = group_by(sorted(group, key=lambda run: run.record.spec.trial_number), lambda run: run.record.seed)
        picks = {seed: preferred(tried, rule) for seed, tried in rivals.items() if len(tried) >= trials}
        counted = {seed: run for seed, run in picks.items() if run}
        scored = {seed: run.record.selections[rule].accuracy for seed, run in counted.items()}
        accuracies = {seed: value for seed, value in scored.items() if value is not None}
        candidates.append(Cell(counted, accuracies, failed, source if accuracies else None))
    return max(
        candidates, key=lambda cell: cell.sample.mean if cell.sample else -math.inf, default=Cell({}, {}, 0, None)
    )


def preferred(rivals: Sequence[StoredRun], rule: RuleName) -> StoredRun | None:
    """The first of the finished runs that the rule scores highest. `last` has no score, and takes the first."""
    eligible = [run for run in (rivals[:1] if rule == LAST else rivals) if run.done]
    if any(rule not in run.record.selections for run in eligible):  # a pick among the rest would be of a smaller search
        return None
    return max(eligible, key=lambda run: merit(rule, run.record.selections[rule]) or 0.0, default=None)


def by_source(runs: Iterable[StoredRun]) -> dict[str | None, list[StoredRun]]:
    """Single-best runs by their source. Those of other protocols all fall under None."""
    spellings: dict[str, str] = {}

    def source(run: StoredRun) -> str | None:
        name = run.record.spec.sources[0].name
        return spellings.setdefault(name_key(name), name) if run.record.spec.protocol == "single-best" else None

    return group_by(runs, source)


def setting_order(value: Setting) -> tuple[float, str]:
    return (0, value) if isinstance(value, str) else (value, "")
