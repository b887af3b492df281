"""The runs behind each figure, as the page shows them when a cell is opened."""

from mudabench.analysis.rows import Row, Task
from mudabench.core.names import settings_text
from mudabench.protocols.rules import in_order
from mudabench.store.sharing import kind_of_failure
from mudabench.store.stored_run import StoredRun


class Cells:
    """Describes a cell once, however many tables open it."""

    def __init__(self) -> None:
        self.described: list[dict[str, object]] = []
        self._numbers: dict[tuple[Row, Task], int] = {}

    def numbers(self, row: Row, *tasks: Task) -> str:
        for task in tasks:
            if (row, task) not in self._numbers:
                self._numbers[row, task] = len(self.described)
                self.described.append(_cell(row, task))
        return " ".join(str(self._numbers[row, task]) for task in tasks)


def _cell(row: Row, task: Task) -> dict[str, object]:
    records = [run.record for run in row.runs[task]]
    spec, effort = records[0].spec, next((record.effort for record in records if record.effort), None)
    facts = {
        "Method": f"{row.name}, version {spec.method.version}",
        "Settings": settings_text(spec.method.config, " ") or "none",
        "Recipe": settings_text(spec.recipe.model_dump(exclude_defaults=True), " "),
        "Plug-in source": spec.method.source_digest,
        "Weights": spec.weights,
        "Data": spec.data,
        "Training": effort and f"{effort.steps:,} steps, {effort.updates:,} updates, {effort.images:,} images",
        "Own optimisers": effort and "; ".join(effort.optimizers),
        "Batch norm": effort and effort.joint_batch_norm and "source and target pass as one batch",
    }
    choices = {"source": row.protocol == "single-best", "trial": row.trials > 1}
    return {
        "row": f"{row.label}, {row.protocol}",
        "task": task.label,
        "choice": " and ".join(what for what, is_chosen in choices.items() if is_chosen),
        "facts": [pair for pair in facts.items() if pair[1]],
        "runs": [_run(run, row, task) for run in row.runs[task]],
    }


def _run(run: StoredRun, row: Row, task: Task) -> dict[str, object]:
    record = run.record
    cells = {rule: row.cell(task, rule) for rule in in_order(record.selections)}
    return {
        "id": record.run_id,
        "seed": record.seed,
        "sources": "+".join(source.name for source in record.spec.sources),
        "failure": None if record.status == "done" else f"{record.status}: {kind_of_failure(record)}",
        "points": {rule: [at.accuracy and round(at.accuracy, 4), at.step] for rule, at in record.selections.items()},
        "countsUnder": [rule for rule, cell in cells.items() if cell.sample and cell.runs.get(record.seed) is run],
        "trial": record.spec.trial and f"{record.spec.trial.number}: {settings_text(record.drawn, ' ')}",
        "device": f"{record.environment.device}, {record.spec.precision}",
        "command": record.command,
    }
