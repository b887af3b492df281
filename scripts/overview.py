"""The summaries of the published runs that the README and the manual show."""

from statistics import fmean

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.own_methods import was_developed_on
from mudabench.analysis.ranking.published import one_quotation
from mudabench.analysis.ranking.row_names import matching_rows
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.statistics import Difference
from mudabench.core.text import counted
from mudabench.report.tables.wording import MISSING, p_text, sample_entry, signed
from scripts import published as on
from scripts.later_claims import gains_by_draw
from scripts.published import NOT_RUN, SOURCE_ONLY, Published, grid, is_published_method, label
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


def findings(runs: Published) -> str:
    """Return the README's numbered findings.

    Every gain is over source-combine source-only, which on PACS is the stronger of the two baselines.
    """
    leader = runs.best(on.OFFICE_TV, is_published_method)
    by_draw = {row: gains for row, gains in gains_by_draw(runs).items() if is_published_method(row)}
    on_tail = {row: fmean(gains) for row, gains in by_draw.items()}
    on_pacs, on_digits, on_heart, on_gas = (
        {row: runs.contrast(table, row.name, SOURCE_ONLY).gain for row in by_draw}
        for table in (on.PACS, on.DIGITS_TAIL, on.HEART, on.GAS)
    )
    worst, *_, best = sorted(on_pacs, key=on_pacs.__getitem__)

    def losers(gains: dict[Row, float]) -> int:
        return sum(gain < 0 for gain in gains.values())

    return "\n".join(
        [
            f"1. **Adapting can help a lot, or hurt.** On PACS, {best.label} gains {on_pacs[best]:.1f} points over "
            f"training on the pooled sources alone, and {worst.label} loses {-on_pacs[worst]:.1f}.",
            "2. **The gains can go when the target's class mix shifts.** With some of PACS's classes made rare, "
            f"{best.label}'s gain becomes {signed(on_tail[best])}, as the mean of {counted(len(by_draw[best]), 'draw')}"
            f", and {losers(on_tail)} of {len(on_tail)} published methods score less than the pooled sources alone. "
            f"On digits-mini skewed alike, {losers(on_digits)} of them do.",
            "3. **On real sites, start from a simple baseline.** On four hospitals' heart records, "
            f"{losers(on_heart)} of those methods score less than the pooled sources alone, and on drifting gas "
            f"sensors {losers(on_gas)} do. On the heart records logistic regression has "
            f"{runs.average(on.HEART, 'logistic').mean:.1f}, and the best of them "
            f"{runs.average(on.HEART, runs.best(on.HEART, is_published_method).name).mean:.1f}.",
            "4. **A better backbone can beat the best method.** On Office-31, DINOv2 with no adaptation scores "
            f"{runs.average(on.OFFICE_DINO, SOURCE_ONLY).mean:.1f}. The original ResNet-50 scores "
            f"{runs.average(on.OFFICE_TV, SOURCE_ONLY).mean:.1f}, and "
            f"{runs.average(on.OFFICE_TV, leader.name).mean:.1f} "
            f"with its best method, {label(leader)}. With newer ResNet-50 weights, though, adapting reaches "
            f"{runs.average(on.OFFICE_A1, runs.best(on.OFFICE_A1, is_published_method).name).mean:.1f}.",
        ]
    )


def headline(runs: Published) -> str:
    """Return the README's table of the main rows in the main tables."""

    def cell(table: str, name: str) -> str:
        return sample_entry(runs.average(table, name)).text if runs.has(table, name) else MISSING

    rows = (runs.row(on.PACS, name) for name in _HEADLINE_ROWS)
    lines = ((row.standard, label(row), *(cell(table, row.name) for table in _HEADLINE_TABLES)) for row in rows)
    return grid(("Protocol", "Method", *_HEADLINE_TABLES), lines)


def inventory(runs: Published) -> str:
    """Return the list of published tables, each with its suite, its size and its best row."""

    def line(table: str, suite: str) -> list[str]:
        key = on.TABLES[table].key
        named = [table, f"`leaderboard-{suite}`", f"`{key.backbone}`, {key.track}"]
        if not runs.has(table):
            return [*named, MISSING, MISSING, NOT_RUN]
        board = runs.board(table)
        best = runs.best(table, lambda row: not was_developed_on(row.method.name, board.description))
        counts = (len(row.common_seeds(board.tasks, "last")) for row in board.rows)
        seeds = [count for count in counts if count]
        span = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
        return [*named, str(len(seeds)), span, f"{label(best)}, {runs.average(table, best.name).mean:.1f}"]

    lines = (line(table, suite) for table, (suite, _) in on.TABLES.items() if suite)
    return grid(("Table", "Suite", "Backbone and track", "Complete rows", "Seeds", "Best row"), lines)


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
