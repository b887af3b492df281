"""The claims of docs/claims.md, and the comparisons that test each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from mudabench.analysis.measures.heads import gap_between_heads, head_scores
from mudabench.analysis.measures.search import search_worth
from mudabench.analysis.ranking.baselines import board_gains
from mudabench.analysis.ranking.kinds import is_plain
from mudabench.analysis.significance.statistics import Difference, seed_means
from mudabench.core.names import RuleName
from mudabench.report.tables.wording import sample_entry, signed
from scripts import published as on
from scripts.dataset_claims import apart, beyond_logistic, beyond_logistic_by_kind
from scripts.later_claims import beyond_images, ceiling, draws, unknown, unseen_data
from scripts.published import NOT_RUN, SOURCE_ONLY, Published, grid, label_of_any_version, version_mark
from scripts.source_claims import more_sources, noisy_source, whole_on_signals
from scripts.verdicts import Evidence, Finding, corrected, evidence, summary

_DAN = "source-combine/dan"
_WITH_ABLATIONS = (on.OFFICE_A1, on.OFFICE_TV, on.PACS)
_CATEGORY_SHIFTED = (on.OFFICE_OVERLAP, on.OFFICE_DISJOINT, on.PACS_DISJOINT)
_LABEL_SHIFTED = (on.PACS_TAIL, on.PACS_HALF, on.DIGITS_TAIL)
_LABEL_FREE: tuple[RuleName, ...] = ("entropy", "im", "bnm")


def _rows_compared(runs: Published, members: Sequence[tuple[str, str, str]]) -> Evidence:
    """Test each (table, row, rival) whose rows are published, as one family."""
    lines = []
    for table, row, rival in members:
        if runs.has(table, row, rival):
            test = runs.contrast(table, row, rival)
            lines.append((Finding(table, test.difference), (f"`{test.row.name}`", f"`{test.against.name}`")))
    return evidence(("Row", "Against"), lines)


def _without_shift(runs: Published) -> list[str]:
    """Return the names of all tables that have no shift, with digits4, which is not on the page."""
    return list(dict.fromkeys([*runs.unshifted, on.DIGITS4]))


def combining(runs: Published) -> Evidence:
    """Test source-combine against single-best."""
    pairs = [(on.OFFICE_A1, method) for method in ("source-only", "dan", "d-coral", "revgrad")]
    for table in (on.OFFICE_TV, on.PACS):
        pairs += [(table, "source-only"), (table, "dan")]
    return _rows_compared(runs, [(table, f"source-combine/{name}", f"single-best/{name}") for table, name in pairs])


def mfsan(runs: Published) -> Evidence:
    """Test MFSAN against source-combine DAN."""
    return _rows_compared(runs, [(table, "mfsan", _DAN) for table in _without_shift(runs)])


def gap(runs: Published) -> Evidence:
    """Test whether MFSAN's disc loss narrows the gap between its heads."""
    lines = []
    for table in (table for table in _WITH_ABLATIONS if runs.has(table, "mfsan-mmd")):
        tasks = runs.board(table).tasks
        rows = [runs.row(table, name) for name in ("mfsan-mmd", "mfsan")]
        without, whole = (head_scores(row, tasks, "last", gap_between_heads) for row in rows)
        gaps = [f"{fmean(seed_means(scores).values()):.2f}" for scores in (without, whole)]
        lines.append((Finding(table, Difference.between(without, whole)), gaps))
    return evidence(("Gap without it", "Gap with it"), lines)


def shift(runs: Published) -> Evidence:
    """Test DCTN against source-only under category shift."""
    return _rows_compared(runs, [(table, "dctn", "multi-source/source-only") for table in _CATEGORY_SHIFTED])


def mining(runs: Published) -> Evidence:
    """Test DCTN against itself without hard domain batch mining."""
    tables = (*_WITH_ABLATIONS, on.OFFICE_OVERLAP, on.OFFICE_DISJOINT)
    return _rows_compared(runs, [(table, "dctn", "dctn:mining=none") for table in tables])


def batch_norm(runs: Published) -> Evidence:
    """Test each method against its batch-norm control.

    DCTN re-estimates batch norm on the target, so its control is AdaBN. The others' control is bn-only.
    """
    controls = {_DAN: "bn-only", "multi-source/mfsan": "bn-only", "multi-source/dctn": "adabn"}
    lines = []
    for table in _without_shift(runs):
        for name, control in controls.items():
            protocol = name.partition("/")[0]
            if not runs.has(table, name, f"{protocol}/{control}"):
                continue
            beyond = runs.contrast(table, name, f"{protocol}/{control}")
            of_control = runs.contrast(table, f"{protocol}/{control}", SOURCE_ONLY).gain
            oracle = runs.average(table, name, "oracle").mean - runs.average(table, name).mean
            lines.append((Finding(table, beyond.difference), (f"`{name}`", signed(oracle, 2), signed(of_control, 2))))
    return evidence(("Row", "The oracle adds", "The control's own gain"), lines)


def fine_tuned(runs: Published) -> Evidence:
    """Test MFSAN and DCTN against bn-only, with a fine-tuned backbone."""
    return _rows_compared(runs, [(on.SKETCH, name, "bn-only") for name in ("mfsan", "dctn")])


def class_mix(runs: Published) -> Evidence:
    """Test whether methods fall below source-only under label shift, with each table's own gains and p-values.

    The claim is of a loss, so a finding has the opposite sign to the gain.
    """
    tables = (on.PACS, on.PACS_TAIL, on.PACS_HALF, on.DIGITS, on.DIGITS_TAIL)
    gains = {table: board_gains(runs.board(table), "last") for table in tables}
    losses = {
        (table, row.name): Finding(table, replace(gain.difference, gain=-gain.gain), gain.p_holm)
        for table, by_row in gains.items()
        for row, gain in by_row.items()
        if not is_plain(row)
    }

    def cell(table: str, name: str) -> str:
        found = losses.get((table, name))
        return found.emphasised(signed(-found.gain)) + version_mark(runs.row(table, name)) if found else "not run"

    rows = [row for row in gains[on.PACS_TAIL] if not is_plain(row)]
    lines = ([label_of_any_version(row), *(cell(table, row.name) for table in tables)] for row in rows)
    # Our own methods were developed on these tables, so they are shown and have no say in the verdict.
    ours = {row.name for by_row in gains.values() for row in by_row if row.is_own_method}
    judged = [found for (table, name), found in losses.items() if table in _LABEL_SHIFTED and name not in ours]
    return Evidence(judged, grid(("Method", *tables), lines))


def corrections(runs: Published) -> Evidence:
    """Test each row with resampling and re-weighting against the same row without them."""
    if not runs.has(on.PACS_CORRECTED):
        return Evidence([], "")
    lines = []
    for row in runs.board(on.PACS_CORRECTED).rows:
        plain, with_corrections = (runs.average(table, row.name) for table in (on.PACS_TAIL, on.PACS_CORRECTED))
        over_baseline = with_corrections.mean - runs.average(on.PACS_TAIL, SOURCE_ONLY).mean
        by_class = [runs.by_class.average(table, row.name).mean for table in (on.PACS_TAIL, on.PACS_CORRECTED)]
        cells = (row.label, f"{plain.mean:.1f}", f"{with_corrections.mean:.1f}", signed(over_baseline))
        change = Difference.of_pairs(runs.scores(on.PACS_CORRECTED, row.name), runs.scores(on.PACS_TAIL, row.name))
        lines.append((Finding(on.PACS_TAIL, change), (*cells, signed(by_class[1] - by_class[0]))))
    return evidence(("Method", "Plain", "Corrected", "Over plain source-only", "Change in class mean"), lines)


def backbone(runs: Published) -> Evidence:
    """Test source-only on a better backbone against the best row on a worse one."""
    better_and_worse = (
        (on.OFFICE_DINO, on.OFFICE_TV),
        (on.OFFICE_DINO, on.OFFICE_A1),
        (on.OFFICE_A1, on.OFFICE_TV),
        (on.PACS_DINO, on.PACS),
    )
    lines = []
    for better, table in better_and_worse:
        best = runs.best(table)
        ours = runs.average(better, SOURCE_ONLY)
        theirs = runs.average(table, best.name)
        cells = (f"{best.with_credit}, {sample_entry(theirs).text}", f"{better}, {sample_entry(ours).text}")
        lead = Difference.between(runs.scores(better, SOURCE_ONLY), runs.scores(table, best.name))
        lines.append((Finding(table, lead), cells))
    return evidence(("Its best row", "Source-only on"), lines)


def search(runs: Published) -> Evidence:
    """Test each searched row against its defaults, with the same rule picking the evaluation point of both."""
    rows = [row for row in runs.board(on.PACS).rows if row.trials > 1]
    worth = {}
    for row in rows:
        for rule in (*_LABEL_FREE, "oracle"):
            if gain := search_worth(row, rule):
                worth[row, rule] = gain
    tested = [(row, rule) for row in rows for rule in _LABEL_FREE]
    family = corrected([Finding(on.PACS, worth[each].difference) for each in tested])
    cells = {
        each: f"{finding.emphasised(signed(finding.gain))} ({finding.interval})"
        for each, finding in zip(tested, family, strict=True)
    }
    lines = (
        [
            row.title,
            *(cells[row, rule] for rule in _LABEL_FREE),
            signed(worth[row, "oracle"].gain),
        ]
        for row in rows
    )
    return Evidence(family, grid(("Method", *(f"`{rule}`" for rule in (*_LABEL_FREE, "oracle"))), lines))


class Claim(NamedTuple):
    """One claim, who makes it, and the function that tests it."""

    heading: str  # as in docs/claims.md
    whose: str
    test: Callable[[Published], Evidence]


CLAIMS = (
    Claim("Source-combine beats single-best", "MFSAN", combining),
    Claim("MFSAN beats source-combine DAN", "MFSAN", mfsan),
    Claim("The disc loss narrows the gap between heads", "MFSAN", gap),
    Claim("DCTN beats source-only under category shift", "DCTN", shift),
    Claim("Hard domain batch mining helps", "DCTN", mining),
    Claim("Methods gain more than batch norm does alone", "Ours", batch_norm),
    Claim("With fine-tuning, MFSAN and DCTN beat bn-only", "Ours", fine_tuned),
    Claim("Methods fall under source-only when the class mix shifts", "Ours", class_mix),
    Claim("Those losses hold over other draws", "Ours", draws),
    Claim("Resampling and re-weighting help", "Ours", corrections),
    Claim("A better backbone is worth more than the best method", "Ours", backbone),
    Claim("Search under a label-free rule beats the defaults", "Ours", search),
    Claim("A published method beats logistic and source-only beyond images", "Ours", beyond_images),
    Claim("Graph-ridge leads on data that it was not developed on", "Ours", unseen_data),
    Claim("The best method closes some of the gap to the ceiling", "Ours", ceiling),
    Claim("Adapting helps when the target has unknown classes", "Ours", unknown),
    Claim("A method beats tuned logistic and source-only over all data sets", "Ours", beyond_logistic),
    Claim("A method beats them on one kind of data", "Ours", beyond_logistic_by_kind),
    Claim("Keeping sources apart beats pooling them", "Ours", apart),
    Claim("More sources help", "Ours", more_sources),
    Claim("Keeping sources apart protects against a noisy source", "Ours", noisy_source),
    Claim("Trained whole on signals, MFSAN and DCTN beat bn-only", "Ours", whole_on_signals),
)


def claim_blocks(runs: Published) -> dict[str, str]:
    """Return each claim's table under the name of its test, and the summary of all claims under `verdicts`."""
    found = {claim: claim.test(runs) for claim in CLAIMS}

    def link(heading: str) -> str:
        return f"[{heading}](#{heading.lower().replace(',', '').replace(' ', '-')})"

    lines = ([link(claim.heading), claim.whose, *summary(each.findings, each.unit)] for claim, each in found.items())
    verdicts = grid(("Claim", "From", "Verdict", "Holds on", "The reverse on"), lines)
    tables = {claim.test.__name__: each.table if each.findings else f"{NOT_RUN}." for claim, each in found.items()}
    return {"verdicts": verdicts} | tables
