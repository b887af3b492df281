"""A table's rows, columns and cells: which runs may be averaged, and what they give under a selection rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from mudabench.grouping import group_by
from mudabench.names import Protocol, Rule, Setting, settings_text
from mudabench.report.statistics import Sample
from mudabench.spelling import name_key
from mudabench.store.runs import StoredRun
from mudabench.store.spec import MethodSpec

BASELINE = "source-only"
CONTROLS = (BASELINE, "bn-only")
STANDARDS: dict[Protocol, str] = {
    "single-best": "Single best",
    "source-combine": "Source combine",
    "multi-source": "Multi-source",
}


@dataclass(frozen=True, eq=False)
class Task:
    """A column. For single-best, the sources are the candidates."""

    sources: tuple[str, ...]
    target: str
    label: str


@dataclass(frozen=True)
class Cell:
    runs: dict[int, StoredRun]  # those that count, by seed; all have one spec, unless a grid chose them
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
    qualifiers: tuple[str, ...] = ()  # what tells it from a row of the same name: version, source digest, precision
    _cells: dict[tuple[Task, Rule], Cell] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        """As `compare` takes it."""
        variant = f":{settings_text(self.variant)}" if self.variant else ""
        return f"{self.protocol}/{self.method.name}{variant}{''.join(f'@{word}' for word in self.qualifiers)}"

    @property
    def label(self) -> str:
        details = [*(settings_text({key: value}) for key, value in sorted(self.variant.items())), *self.qualifiers]
        return f"{self.title} ({', '.join(details)})" if details else self.title

    @property
    def standard(self) -> str:
        return STANDARDS[self.protocol]

    @property
    def own_budget(self) -> str | None:
        """Words on a schedule that is not the table's. A shallow method takes no steps."""
        records = [run.record for runs in self.runs.values() for run in runs]
        budget = records[0].spec.recipe.steps
        if own := {record.effort.steps for record in records if record.effort} - {0, budget}:
            return f"{self.name} follows its own schedule, and takes up to {max(own):,} steps, not {budget:,}"
        return None

    @cached_property
    def own_optimizers(self) -> list[str]:
        efforts = (run.record.effort for runs in self.runs.values() for run in runs)
        return list(dict.fromkeys(words for effort in efforts if effort for words in effort.optimizers))

    def cell(self, task: Task, rule: Rule) -> Cell:
        if (task, rule) not in self._cells:
            self._cells[task, rule] = make_cell(self.runs.get(task, []), rule)
        return self._cells[task, rule]

    def common_seeds(self, tasks: Sequence[Task], rule: Rule) -> list[int]:
        return sorted(set.intersection(*(set(self.cell(task, rule).accuracies) for task in tasks))) if tasks else []

    def average(self, tasks: Sequence[Task], rule: Rule) -> Sample | None:
        """Over seeds, of each seed's mean over the tasks. Only a seed that finished every task has one."""
        cells = [self.cell(task, rule) for task in tasks]
        means = [fmean([cell.accuracies[seed] for cell in cells]) for seed in self.common_seeds(tasks, rule)]
        return Sample.of(means) if means else None


def make_cell(runs: Sequence[StoredRun], rule: Rule) -> Cell:
    """Single-best takes the source with the best mean over seeds. Other protocols have one candidate."""
    failed = sum(not run.done for run in runs)
    candidates = []
    for source, group in by_source(runs).items():
        counted = {run.record.seed: run for run in group if rule in run.record.selections}
        scored = {seed: run.record.selections[rule].accuracy for seed, run in counted.items()}
        accuracies = {seed: value for seed, value in scored.items() if value is not None}
        candidates.append(Cell(counted, accuracies, failed, source if accuracies else None))
    return max(candidates, key=lambda cell: cell.sample.mean if cell.sample else -1, default=Cell({}, {}, 0, None))


def by_source(runs: Iterable[StoredRun]) -> dict[str | None, list[StoredRun]]:
    """Single-best runs by their source. Those of other protocols all fall under None."""
    spellings: dict[str, str] = {}

    def source(run: StoredRun) -> str | None:
        name = run.record.spec.sources[0].name
        return spellings.setdefault(name_key(name), name) if run.record.spec.protocol == "single-best" else None

    return group_by(runs, source)


def setting_order(value: Setting) -> tuple[float, str]:
    return (0, value) if isinstance(value, str) else (value, "")
