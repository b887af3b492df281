"""The table that sets runs of MFSAN's released recipe beside the row that its paper prints."""

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.published import Printed, printed_for
from mudabench.analysis.ranking.rows import Row
from mudabench.core.names import settings_text
from mudabench.core.text import counted
from mudabench.protocols.rules import LAST, ORACLE
from mudabench.report.document import Entry, Table
from mudabench.report.tables.published import quotation_note, quoted_figure
from mudabench.report.tables.wording import accuracy_entries, caption, words

_RELEASED_METHOD = "mfsan-released"
# The authors' steps, by the number of sources. One iteration of their code is one step for each source.
_AUTHORS_STEPS = {2: 20_000, 3: 45_000}
_AUTHORS_BATCH = 32
_ITERATIONS_BETWEEN_EVALUATIONS = 200
_AUTHORS_RECIPE = {"normalize": "none", "eval_view": "resize", "lr": 0.01, "backbone_lr_scale": 0.1}
_AUTHORS_BACKBONE = "resnet50.tv_in1k"
_QUOTED_LABEL = "The paper's MFSAN"


def reproduction_table(board: Board) -> Table | None:
    """Return the released MFSAN under oracle and last, with the paper's row, or None if the board lacks either."""
    ours = [row for row in board.rows if row.method.name == _RELEASED_METHOD and not row.method.source_digest]
    printed = next((row for row in printed_for(board) if (row.paper, row.method) == ("MFSAN", "MFSAN")), None)
    sources = len(board.tasks[0].sources)
    if not ours or printed is None or sources not in _AUTHORS_STEPS:
        return None
    return Table(
        kind="reproduction",
        short_title="Beside the paper",
        title="MFSAN (released) beside the paper",
        caption=caption([board], "Target accuracy (%), as measured and as the paper prints it", "each row"),
        header=["Method", "Selection", "Budget", *(task.label for task in board.tasks), "Avg"],
        rows=[
            _printed_line(board, printed, sources),
            *(_measured_line(board, row, rule) for row in ours for rule in (ORACLE, LAST)),
        ],
        text_columns=3,
        notes=[
            quotation_note(printed, _QUOTED_LABEL),
            "The paper's budget and selection are those of its released code. The rule last uses no target label.",
            *(_source_orders(row) for row in ours),
        ],
        warnings=_departures(board),
    )


def _departures(board: Board) -> list[str]:
    """Return a warning if the runs differ from the authors' recipe in more than the table shows."""
    spec = board.spec
    ours = spec.recipe.model_dump() | {"backbone": spec.backbone}
    authors = _AUTHORS_RECIPE | {"backbone": _AUTHORS_BACKBONE}
    differing = {name: ours[name] for name, value in authors.items() if ours[name] != value}
    if differing:
        return [f"Warning: these runs are not on the authors' recipe. They have {settings_text(differing, ', ')}."]
    return []


def _source_orders(row: Row) -> str:
    """Say in which order the row takes the sources of each task."""
    orders = []
    for runs in row.runs.values():
        spec = runs[0].record.spec
        sources = " then ".join(source.name for source in spec.sources)
        orders.append(f"{sources} (target {spec.target})")
    return f"The order of the sources in {row.label}: {'; '.join(orders)}."


def _measured_line(board: Board, row: Row, rule: str) -> list[Entry]:
    recipe = board.spec.recipe
    budget = _budget(recipe.steps, recipe.batch_size, min(recipe.eval_points, recipe.steps))
    return [Entry(text=row.label, names=row), words(rule), budget, *accuracy_entries(board, row, rule)]


def _printed_line(board: Board, printed: Printed, sources: int) -> list[Entry]:
    steps = _AUTHORS_STEPS[sources]
    budget = _budget(steps, _AUTHORS_BATCH, steps // sources // _ITERATIONS_BETWEEN_EVALUATIONS)
    figures = printed.figures([task.label for task in board.tasks], any_order=True)
    return [words(_QUOTED_LABEL), words(ORACLE), budget, *map(quoted_figure, figures)]


def _budget(steps: int, batch_size: int, evaluations: int) -> Entry:
    return words(f"{counted(steps, 'step')} of {batch_size}, {counted(evaluations, 'evaluation')}")
