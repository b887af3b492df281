"""The summaries of the published runs that the README and the manual show."""

from mudabench.analysis.ranking.boards import Board, board_key
from mudabench.analysis.ranking.draws import Draws, follow_rows, group_draws
from mudabench.analysis.ranking.own_methods import was_developed_on
from mudabench.analysis.ranking.published import one_quotation
from mudabench.analysis.ranking.row_names import matching_rows
from mudabench.analysis.significance.statistics import ROUNDING, Difference
from mudabench.core.grouping import group_by
from mudabench.core.text import joined_with_and
from mudabench.protocols.metrics import ACCURACY, METRICS
from mudabench.report.arrangement import Arrangement
from mudabench.report.tables.wording import MISSING, p_text, sample_entry, signed
from scripts import published as on
from scripts.published import NOT_RUN, SOURCE_ONLY, Published, grid, label_of_any_version, version_mark
from scripts.verdicts import Finding, corrected

_HEADLINE_TABLES = (on.OFFICE_TV, on.OFFICE_DINO, on.PACS, on.PACS_TAIL, on.PACS_HALF, on.DIGITS)
_HEADLINE_ROWS = (
    *(f"source-combine/{name}" for name in ("source-only", "bn-only", "dan", "d-coral", "revgrad", "mcc", "shot")),
    *(f"multi-source/{name}" for name in ("source-only", "mfsan", "dctn", "decision", "graph-ridge", "committee")),
)
_IN_THE_PAPER = {
    SOURCE_ONLY: "single-best/resnet",  # The paper has no pooled source-only.
    **{name: name for name in ("source-combine/dan", "multi-source/mfsan", "multi-source/dctn")},
}


def headline(runs: Published) -> str:
    """Return the README's table of the main rows in the main tables."""

    def cell(table: str, name: str) -> str:
        if not runs.has(table, name):
            return MISSING
        return sample_entry(runs.average(table, name)).text + version_mark(runs.row(table, name))

    lines = []
    for name in _HEADLINE_ROWS:
        row = runs.row(on.PACS, name)
        lines.append([row.standard, label_of_any_version(row), *(cell(table, name) for table in _HEADLINE_TABLES)])
    return grid(("Protocol", "Method", *_HEADLINE_TABLES), lines)


def inventory(runs: Published, arrangement: Arrangement) -> str:
    """Return the list of the leaderboard's tables, each with its suites, its size and its best row."""
    by_heading = group_by(runs.shown.values(), lambda board: arrangement.tables[board_key(board.spec)].name)
    lines = []
    for heading in arrangement.leaderboard.tables:
        if heading.hidden:
            continue
        suites = ", ".join(f"`{entry.suite}`" for entry in heading.suites if entry.suite)
        tables = group_draws(by_heading.get(heading.name, []))
        lines += [[runs.shown_places.of(table).name, suites, *_size_and_best_row(table)] for table in tables]
        if not tables:
            lines.append([heading.name, suites, MISSING, MISSING, MISSING, NOT_RUN])
    return grid(("Table", "Suite", "Backbone and track", "Complete rows", "Seeds", "Best row"), lines)


def _size_and_best_row(table: Draws) -> list[str]:
    """Describe one table for the inventory. The best row of several draws is the best on their mean."""
    board = table[0]
    counts = (len(row.common_seeds(board.tasks, "last")) for row in board.rows)
    seeds = [count for count in counts if count]
    span = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
    finished = (line for line in follow_rows(table, "last") if len(line.averages) == len(table))
    eligible = [line for line in finished if not was_developed_on(line.row.method.name, board.description)]
    best = max(line.average.mean for line in eligible)
    tied = [line.row for line in eligible if best - line.average.mean < ROUNDING]
    # A search that keeps its defaults repeats their row.
    names = sorted(row.with_credit for row in [row for row in tied if row.trials == 1] or tied)
    metric = "" if board.metric == ACCURACY else f" ({METRICS[board.metric].title})"
    backbone = f"`{board.spec.backbone}`, {board.spec.track}"
    return [backbone, str(len(seeds)), span, f"{joined_with_and(names)}, {best:.1f}{metric}"]


def beside_the_paper(runs: Published, short_frozen: Published) -> str:
    """Return the table that sets the fine-tuned and frozen Office-31 rows beside MFSAN's paper.

    It is filled cell by cell, since a fine-tuned row takes hours and may have only some of its tasks.
    """
    frozen = runs.board(on.OFFICE_TV)
    tasks = [task.label for task in frozen.tasks]

    def measured(board: Board, name: str) -> list[str]:
        row = next(iter(matching_rows(name, board.rows)), None)
        if row is None:
            return [*(NOT_RUN for _ in tasks), MISSING]
        samples = {task.label: row.cell(task, "last").sample for task in board.tasks}
        average = row.average(board.tasks, "last")
        in_order = [samples[task] for task in tasks]
        cells = [f"{sample.mean:.1f}" if sample else NOT_RUN for sample in in_order]
        return [*cells, f"{average.mean:.1f}" if average else MISSING]

    lines = []
    for name, quoted in _IN_THE_PAPER.items():
        printed = one_quotation(f"{quoted}@mfsan", frozen)
        figures = printed.figures(tasks, any_order=True)
        whose = "the paper's" if name.startswith(printed.protocol) else f"the paper's, {printed.protocol}"
        lines += [
            [runs.row(on.OFFICE_TV, name).label, "**fine-tuned**", *measured(runs.board(on.OFFICE_FULL), name)],
            ["", "frozen, the same budget", *measured(short_frozen.board(on.OFFICE_TV), name)],
            ["", "frozen, its usual budget", *measured(frozen, name)],
            ["", whose, *(f"{figure:.1f}" for figure in figures)],
        ]
    return grid(("Method", "Run", *tasks, "Avg"), lines)


def precisions(fp32: Published, bf16: Published) -> str:
    """Return the table that tests bf16 against fp32.

    The test is paired, since a seed gives the same first weights and the same batches in either precision.
    """
    rows = fp32.board(on.SKETCH).rows
    gaps = (Difference.of_pairs(bf16.scores(on.SKETCH, row.name), fp32.scores(on.SKETCH, row.name)) for row in rows)
    lines = []
    for row, found in zip(rows, corrected([Finding(on.SKETCH, gap) for gap in gaps]), strict=True):
        assert found.p_holm is not None, f"{row.name} cannot be tested"
        averages = (sample_entry(runs.average(on.SKETCH, row.name)).text for runs in (fp32, bf16))
        lines.append([row.label, *averages, signed(found.gain, 2), found.interval, p_text(found.p_holm)])
    return grid(("Method", "fp32", "bf16", "Difference", "95% over seeds", "p (Holm)"), lines)
