"""A table's rows, columns and cells: which runs may be averaged, and what they give under a selection rule."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mudabench.analysis.significance.statistics import Sample, Scores, seed_means
from mudabench.catalog.methods import DEVELOPED_ON, built_in_methods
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
_SCALED_BY_OWN_DOMAIN = ("zscore", "histogram")  # these values of `normalize` read the target's own statistics


@dataclass(frozen=True, eq=False)
class Task:
    """A column of a table: some sources and a target. Single-best chooses one of these sources."""

    sources: tuple[str, ...]
    target: str
    label: str


@dataclass(frozen=True)
class Cell:
    """One row's results on one task under one selection rule."""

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
        """Return the name by which commands select the row, such as `multi-source/dctn:rounds=2`."""
        return "@".join([row_name(self.protocol, self.method.name, settings_text(self.variant)), *self.qualifiers])

    @cached_property
    def identity(self) -> Hashable:
        """Return a key that matches this row in other tables, even if another budget records another version."""
        records = [run.record for runs in self.runs.values() for run in runs]
        searched = frozenset(name for record in records if record.spec.trial for name in record.spec.trial.ranges)
        version = newest_equal_version(self.method, records[0].spec.recipe.steps)
        return self.protocol, self.method.model_dump_json(exclude={"version"}), version, self.trials, searched

    @cached_property
    def newer_version(self) -> int | None:
        """Return today's version of a built-in method, if it would not give this row's results, and otherwise None."""
        built_in = built_in_methods().get(self.method.name)
        if built_in is None or self.method.source_digest or not self.all_runs:
            return None
        steps = self.all_runs[0].record.spec.recipe.steps
        return built_in.version if newest_equal_version(self.method, steps) < built_in.version else None

    def supersedes(self, other: "Row") -> bool:
        """Return whether this row is a later version of the other, which is a built-in method's earlier one."""
        is_same = self.family == other.family and self.variant == other.variant and not self.method.source_digest
        return is_same and other.newer_version is not None and self.method.version > other.method.version

    @cached_property
    def ignores_target(self) -> bool:
        """Return whether the method read none of the target's samples while it trained, in every finished run."""
        finished = [run for run in self.all_runs if run.done]
        return all(run.record.ignores_target for run in finished or self.all_runs)

    @property
    def never_saw_target(self) -> bool:
        """Return whether neither the method, nor the recipe, nor the protocol used the target's samples."""
        if self.protocol == CEILING or not self.ignores_target:
            return False
        recipes = (run.record.spec.recipe for run in self.all_runs)
        return not any(recipe.reweight or recipe.normalize in _SCALED_BY_OWN_DOMAIN for recipe in recipes)

    @property
    def all_runs(self) -> list[StoredRun]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def family(self) -> tuple[Protocol, str]:
        """Return a key that all variants of one method share under one protocol."""
        return self.protocol, self.method.name

    @property
    def label(self) -> str:
        """Return the text that tables show for the row, such as `DCTN (rounds=2)`."""
        title = "Target labels" if self.family == (CEILING, BASELINE) else self.title
        details = [settings_text({key: value}) for key, value in sorted(self.variant.items())]
        if self.newer_version and f"v{self.method.version}" not in self.qualifiers:
            details.append(f"v{self.method.version}")
        details += self.qualifiers
        return f"{title} ({', '.join(details)})" if details else title

    @property
    def with_credit(self) -> str:
        """Return the label, with `(ours)` after it if the method is one of mudabench's own."""
        return f"{self.label} (ours)" if self.is_own_method else self.label

    @property
    def with_protocol(self) -> str:
        return f"{self.label} ({self.protocol})"

    @property
    def origin(self) -> str:
        """Return the short hash of a plug-in's source, or `built-in`."""
        return (self.method.source_digest or "built-in")[:8]

    @property
    def is_own_method(self) -> bool:
        """Return whether this project made the method. A plug-in of the same name does not count."""
        return self.method.name in DEVELOPED_ON and not self.method.source_digest

    @property
    def standard(self) -> str:
        """Return the protocol's title, such as `Single best`."""
        return STANDARDS[self.protocol]

    @property
    def own_budget(self) -> str | None:
        """Describe the row's own number of steps, or return None if it takes the table's number or none at all."""
        records = [run.record for run in self.all_runs]
        budget = records[0].spec.recipe.steps
        others = {record.effort.steps for record in records if record.effort} - {0, budget}
        if others:
            return f"{self.name} follows its own schedule, and takes up to {max(others):,} steps, not {budget:,}"
        return None

    @cached_property
    def own_optimizers(self) -> list[str]:
        """Describe each optimiser that the method brings: its kind, and its rate if it sets one.

        A search is described by its defaults.
        """
        described = []
        for run in self.all_runs:
            if run.record.spec.trial or not run.record.effort:
                continue
            for text in run.record.effort.optimizers:
                kind, *settings = text.split()
                rates = [setting for setting in settings if setting.startswith(("lr=", "lr_scale="))]
                described.append(" ".join([kind, *rates]))
        return list(dict.fromkeys(described))

    def cell(self, task: Task, rule: RuleName) -> Cell:
        if (task, rule) not in self._cells:
            self._cells[task, rule] = make_cell(self.runs.get(task, []), rule, self.trials)
        return self._cells[task, rule]

    def common_seeds(self, tasks: Sequence[Task], rule: RuleName) -> list[int]:
        """Return the seeds that have an accuracy on every one of the tasks."""
        if not tasks:
            return []
        by_task = [set(self.cell(task, rule).accuracies) for task in tasks]
        return sorted(set.intersection(*by_task))

    def scores(self, tasks: Sequence[Task], rule: RuleName) -> Scores:
        """Return each task's accuracy by seed. Only a seed that finished every task counts."""
        seeds = self.common_seeds(tasks, rule)
        return [{seed: self.cell(task, rule).accuracies[seed] for seed in seeds} for task in tasks]

    def average(self, tasks: Sequence[Task], rule: RuleName) -> Sample | None:
        """Average each seed over the tasks, and return the mean and SD of that. Return None if no seed counts."""
        if not self.common_seeds(tasks, rule):
            return None
        return Sample.of(seed_means(self.scores(tasks, rule)).values())

    def counted_runs(self, tasks: Sequence[Task], rule: RuleName) -> frozenset[StoredRun]:
        """Return the runs that the row's figures on these tasks come from."""
        return frozenset(run for task in tasks for run in self.cell(task, rule).runs.values())


def make_cell(runs: Sequence[StoredRun], rule: RuleName, trials: int = 1) -> Cell:
    """Choose the runs that count in one cell, and return the cell.

    Among a search's trials or a grid's settings, the rule picks one run within each seed that has tried them all. That
    keeps the seeds independent. Single-best then takes the source with the best mean over seeds.
    """
    failed = sum(not run.done for run in runs)
    candidates = []
    for source, group in by_source(runs).items():
        in_trial_order = sorted(group, key=lambda run: run.record.spec.trial_number)
        by_seed = group_by(in_trial_order, lambda run: run.record.seed)
        picks = {seed: preferred(tried, rule) for seed, tried in by_seed.items() if len(tried) >= trials}
        counted = {seed: run for seed, run in picks.items() if run}
        scored = {seed: run.record.selections[rule].accuracy for seed, run in counted.items()}
        accuracies = {seed: value for seed, value in scored.items() if value is not None}
        candidates.append(Cell(counted, accuracies, failed, source if accuracies else None))
    if not candidates:
        return Cell(runs={}, accuracies={}, failed=0, source=None)
    return max(candidates, key=lambda cell: cell.sample.mean if cell.sample else -math.inf)


def preferred(runs: Sequence[StoredRun], rule: RuleName) -> StoredRun | None:
    """Return the finished run that the rule scores highest, or the first of several that tie.

    The rule `last` has no score, so it considers only the first run.
    """
    eligible = [run for run in (runs[:1] if rule == LAST else runs) if run.done]
    # If a run lacks the rule, choosing among the others would report a smaller search than the row claims.
    if any(rule not in run.record.selections for run in eligible):
        return None
    return max(eligible, key=lambda run: merit(rule, run.record.selections[rule]) or 0.0, default=None)


def by_source(runs: Iterable[StoredRun]) -> dict[str | None, list[StoredRun]]:
    """Group single-best runs by their source. The runs of other protocols all fall under None."""
    spellings: dict[str, str] = {}

    def source(run: StoredRun) -> str | None:
        if run.record.spec.protocol != "single-best":
            return None
        name = run.record.spec.sources[0].name
        return spellings.setdefault(name_key(name), name)

    return group_by(runs, source)


def setting_order(value: Setting) -> tuple[float, str]:
    """Return a sort key by which settings that are numbers and settings that are words can be compared."""
    return (0, value) if isinstance(value, str) else (value, "")
