"""The table that sets our runs of MFSAN's experiment beside the rows that its paper prints, with both budgets."""

from mudabench.analysis.measures.cost import cost_of
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.published import Printed, matching_quotations, printed_for
from mudabench.analysis.ranking.rows import Row
from mudabench.core.names import TRAINS_BACKBONE, Setting, setting_text
from mudabench.core.text import counted
from mudabench.protocols.rules import LAST, ORACLE
from mudabench.report.document import Entry, Table
from mudabench.report.tables.published import quotation_note, quoted_figure
from mudabench.report.tables.wording import accuracy_entries, caption, words

_PAPER = "MFSAN"  # the paper, and the name of its own row
_RELEASED_METHOD = "mfsan-released"
_TAB = "Beside the paper"
# The authors' steps, by the number of sources. One iteration of their code is one step for each source.
_AUTHORS_STEPS = {2: 20_000, 3: 45_000}
_AUTHORS_BATCH = 32
_ITERATIONS_BETWEEN_EVALUATIONS = 200
# Each of the authors' settings, with the words that say what it does.
_AUTHORS_SETTINGS: dict[str, tuple[Setting, str]] = {
    "backbone": ("resnet50.tv_in1k", "start from torchvision's first ResNet-50"),
    "normalize": ("none", "do not normalise the pixels"),
    "eval_view": ("resize", "predict on the whole image"),
    "lr": (0.01, "start from a learning rate of 0.01"),
    "backbone_lr_scale": (0.1, "give the backbone a tenth of the learning rate"),
}


def reproduction_table(board: Board) -> Table | None:
    """Return each of the paper's rows with ours under oracle and last, or None if MFSAN is not among them."""
    counterparts = _counterparts(board)
    if not counterparts:
        return None
    lines = []
    for printed, ours in counterparts.items():
        lines.append(_printed_line(board, printed))
        lines += [_measured_line(board, row, rule) for row in ours for rule in (ORACLE, LAST)]
    mfsan, *others = counterparts
    notes = [
        quotation_note(mfsan, "Each row of the paper"),
        "The budget and selection of the paper's MFSAN are those of its released code. The rule last uses no target "
        "label.",
        *(_source_orders(row) for row in counterparts[mfsan]),
    ]
    if others:
        notes.append(f"The paper's other rows are beside ours under the same protocol: {_protocols(others)}.")
    return Table(
        kind="reproduction",
        short_title=_TAB,
        title="Our runs beside MFSAN's paper",
        headline=" ".join(_shares_of_budget(board)),
        caption=caption([board], "Target accuracy (%), as measured and as the paper prints it", "each row"),
        header=["Method", "Selection", "Budget", *(task.label for task in board.tasks), "Avg"],
        rows=lines,
        text_columns=3,
        notes=notes,
        warnings=_departures(board),
    )


def budget_remarks(board: Board) -> list[str]:
    """Return a remark on how the board's budget compares with the paper's, if its rows stand beside the paper's."""
    shares = _shares_of_budget(board)
    return [" ".join([*shares, f"See “{_TAB}”."])] if shares else []


def _counterparts(board: Board) -> dict[Printed, list[Row]]:
    """Pair the paper's rows with ours, MFSAN first. Return nothing if the board has no MFSAN to compare.

    The paper trains its backbone. So on frozen features, only the released recipe is set beside it.
    """
    if len(board.tasks[0].sources) not in _AUTHORS_STEPS:
        return {}
    papers_rows = [row for row in printed_for(board) if row.paper == _PAPER]
    pairs: dict[Printed, list[Row]] = {}
    for row in board.rows:
        is_released = row.method.name == _RELEASED_METHOD
        has_plainer = any(other.family == row.family and len(other.variant) < len(row.variant) for other in board.rows)
        is_alike = TRAINS_BACKBONE[board.spec.track] and not has_plainer
        if row.method.source_digest or not (is_released or is_alike):
            continue
        for printed in matching_quotations(f"{row.protocol}/{_PAPER if is_released else row.method.name}", papers_rows):
            pairs.setdefault(printed, []).append(row)
    if not any(printed.method == _PAPER for printed in pairs):
        return {}
    return dict(sorted(pairs.items(), key=lambda pair: pair[0].method != _PAPER))


def _shares_of_budget(board: Board) -> list[str]:
    """Return a sentence for each of our MFSAN rows, with the images that it drew as a share of the paper's."""
    sentences = []
    for row in next(iter(_counterparts(board).values()), []):
        if cost := cost_of(row, board.tasks):
            # Each step draws a batch of one source and a batch of the target.
            papers = 2 * _AUTHORS_BATCH * _AUTHORS_STEPS[len(board.tasks[0].sources)]
            share = float(f"{100 * cost.images.value / papers:.2g}")
            sentences.append(
                f"Our {row.label} drew {cost.images.value:,.0f} images in a run, which is {share:g}% of the "
                f"{papers:,} that the paper's drew."
            )
    return sentences


def _protocols(rows: list[Printed]) -> str:
    return ", ".join(f"{row.method} ({row.protocol})" for row in rows)


def _departures(board: Board) -> list[str]:
    """Return a warning if the runs differ from the authors' recipe in more than the table shows."""
    spec = board.spec
    ours = spec.recipe.model_dump() | {"backbone": spec.backbone}
    differences = [
        f"The authors {effect}, whereas these runs have {name}={setting_text(ours[name])}."
        for name, (value, effect) in _AUTHORS_SETTINGS.items()
        if ours[name] != value
    ]
    return [" ".join(["Warning: these runs are not on the authors' recipe.", *differences])] if differences else []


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
    figures = accuracy_entries(board, row, rule)
    for entry in figures:
        entry.rule = rule
    return [Entry(text=row.label, names=row), words(rule), budget, *figures]


def _printed_line(board: Board, printed: Printed) -> list[Entry]:
    selection = words("not known")
    budget = words("not known")
    if printed.method == _PAPER:
        sources = len(board.tasks[0].sources)
        steps = _AUTHORS_STEPS[sources]
        selection = words(ORACLE)
        budget = _budget(steps, _AUTHORS_BATCH, steps // sources // _ITERATIONS_BETWEEN_EVALUATIONS)
    figures = printed.figures([task.label for task in board.tasks], any_order=True)
    name = Entry(text=printed.method, aside="quoted from the paper")
    return [name, selection, budget, *map(quoted_figure, figures)]


def _budget(steps: int, batch_size: int, evaluations: int) -> Entry:
    return words(f"{counted(steps, 'step')} of {batch_size}, {counted(evaluations, 'evaluation')}")
