"""One page that needs no network. Its look and behaviour are in `page/`."""

import base64
from pathlib import Path

import jinja2

from mudabench.grouping import group_by
from mudabench.names import settings_text
from mudabench.report.document import Document, Figure
from mudabench.report.rows import Row, Task
from mudabench.report.tables.wording import RULE_MEANINGS
from mudabench.store.record import RunRecord

_FIGURE_GROUPS = {
    "heads": "Accuracy of each head",
    "losses": "Losses",
    "t-sne": "t-SNE",
    "classes": "Accuracy by class",
}


def to_html(document: Document) -> str:
    tables = (table for section in document.sections for table in section.tables)
    opened = dict.fromkeys(entry.opens for table in tables for row in table.rows for entry in row if entry.opens)
    page = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return page.get_template("report.html").render(
        document=document,
        meanings=RULE_MEANINGS,
        cell_numbers={cell: number for number, cell in enumerate(opened)},
        cells=[_cell(*cell) for cell in opened],
        picture=_picture,
        folded=lambda figures: group_by(figures, lambda figure: _FIGURE_GROUPS.get(figure.kind, "")),
    )


def _picture(figure: Figure) -> str:
    from mudabench.report.formats.drawing import draw  # matplotlib is slow to import

    if figure.kind in ("t-sne", "classes"):  # thousands of dots are smaller as pixels
        return f"data:image/png;base64,{base64.b64encode(draw(figure, 'png', dpi=100)).decode()}"
    return f"data:image/svg+xml;base64,{base64.b64encode(draw(figure, 'svg')).decode()}"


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
    return {
        "title": f"{row.label}, {row.protocol}, {task.label}",
        "facts": [pair for pair in facts.items() if pair[1]],
        "runs": list(map(_run, records)),
    }


def _run(record: RunRecord) -> dict[str, object]:
    return {
        "id": record.run_id,
        "seed": record.seed,
        "sources": "+".join(source.name for source in record.spec.sources),
        "failure": None if record.status == "done" else f"{record.status}: {record.error}",
        "chosen": {rule: [chosen.accuracy, chosen.step] for rule, chosen in record.selections.items()},
        "trial": record.spec.trial and f"{record.spec.trial.number}: {settings_text(record.drawn, ' ')}",
        "device": f"{record.environment.device}, {record.spec.precision}",
        "command": record.description.command,
    }
