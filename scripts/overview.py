"""What the README and results/README.md show of the published runs."""

from mudabench.analysis.own_methods import was_developed_on
from mudabench.report.tables.wording import MISSING, sample_entry, signed
from scripts import published as on
from scripts.published import NOT_RUN, Published, grid, is_published_method, label

_HEADLINE_TABLES = (on.OFFICE_TV, on.OFFICE_DINO, on.PACS, on.PACS_TAIL, on.PACS_HALF, on.DIGITS)
_HEADLINE_ROWS = (
    *(f"source-combine/{name}" for name in ("source-only", "bn-only", "dan", "d-coral", "revgrad", "mcc", "shot")),
    *(f"multi-source/{name}" for name in ("source-only", "mfsan", "dctn", "decision", "graph-ridge", "committee")),
)


def findings(runs: Published) -> str:
    """Gains are all over source-combine source-only, which on PACS is the stronger of the two baselines."""
    plain, leader = "source-combine/source-only", runs.best(on.OFFICE_TV, is_published_method)
    core = filter(is_published_method, runs.board(on.PACS_TAIL).rows)
    tables = (on.PACS, on.PACS_TAIL, on.DIGITS_TAIL)
    gains = {row: [runs.contrast(table, row.name, plain).gain for table in tables] for row in core}
    worst, *_, best = sorted(gains, key=gains.__getitem__)
    _, on_pacs, on_digits = (sum(gain < 0 for gain in column) for column in zip(*gains.values(), strict=True))
    return "\n".join(
        [
            f"1. **Adapting can help a lot, or hurt.** On PACS, {best.label} gains {gains[best][0]:.1f} points over "
            f"training on the pooled sources alone, and {worst.label} loses {-gains[worst][0]:.1f}.",
            "2. **The gains can go when the target's class mix shifts.** With one draw of PACS's classes made rare, "
            f"{best.label}'s gain becomes {signed(gains[best][1])}, and {on_pacs} of {len(gains)} published methods "
            f"score less than the pooled sources alone. On digits-mini skewed alike, {on_digits} of them do.",
            "3. **A better backbone can beat the best method.** On Office-31, DINOv2 with no adaptation scores "
            f"{runs.average(on.OFFICE_DINO, plain).mean:.1f}. The original ResNet-50 scores "
            f"{runs.average(on.OFFICE_TV, plain).mean:.1f}, and {runs.average(on.OFFICE_TV, leader.name).mean:.1f} "
            f"with its best method, {label(leader)}. With newer ResNet-50 weights, though, adapting reaches "
            f"{runs.average(on.OFFICE_A1, runs.best(on.OFFICE_A1, is_published_method).name).mean:.1f}.",
        ]
    )


def headline(runs: Published) -> str:
    def cell(table: str, name: str) -> str:
        return sample_entry(runs.average(table, name)).text if runs.has(table, name) else MISSING

    rows = (runs.row(on.PACS, name) for name in _HEADLINE_ROWS)
    lines = ((row.standard, label(row), *(cell(table, row.name) for table in _HEADLINE_TABLES)) for row in rows)
    return grid(("Protocol", "Method", *_HEADLINE_TABLES), lines)


def inventory(runs: Published) -> str:
    def line(table: str, suite: str) -> list[str]:
        key = on.TABLES[table].key
        named = [table, f"`leaderboard-{suite}`", f"`{key.backbone}`, {key.track}"]
        if not runs.has(table):
            return [*named, MISSING, MISSING, NOT_RUN]
        board = runs.board(table)
        best = runs.best(table, lambda row: not was_developed_on(row.method.name, board.description))
        seeds = [count for row in board.rows if (count := len(row.common_seeds(board.tasks, "last")))]
        span = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
        return [*named, str(len(seeds)), span, f"{label(best)}, {runs.average(table, best.name).mean:.1f}"]

    lines = (line(table, suite) for table, (suite, _) in on.TABLES.items() if suite)
    return grid(("Table", "Suite", "Backbone and track", "Complete rows", "Seeds", "Best row"), lines)
