"""The claims of docs/claims.md, and the comparisons that test each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mudabench.names import Rule
from mudabench.report.contrasts import gains_over_baseline
from mudabench.report.statistics import Sample, paired
from mudabench.report.tables.heads import average_gap
from mudabench.report.tables.wording import sample_entry, signed
from scripts import published as on
from scripts.published import NOT_RUN, Published, grid, label
from scripts.verdicts import Evidence, Finding, corrected, evidence, interval, summary

_SOURCE_ONLY, _DAN = "source-combine/source-only", "source-combine/dan"
_WITH_ABLATIONS = (on.OFFICE_A1, on.OFFICE_TV, on.PACS)
_UNSHIFTED = (on.OFFICE_A1, on.OFFICE_TV, on.OFFICE_DINO, on.PACS, on.SKETCH, on.AMAZON, on.DIGITS, on.DIGITS4)
_CATEGORY_SHIFTED = (on.OFFICE_OVERLAP, on.OFFICE_DISJOINT, on.PACS_DISJOINT)
_LABEL_SHIFTED = (on.PACS_TAIL, on.PACS_HALF, on.DIGITS_TAIL)
_LABEL_FREE: tuple[Rule, ...] = ("entropy", "im", "bnm")


def _rows_compared(runs: Published, members: Sequence[tuple[str, str, str]]) -> Evidence:
    contrasts = [
        (table, runs.contrast(table, row, rival)) for table, row, rival in members if runs.has(table, row, rival)
    ]
    lines = [(Finding.of(table, c), (f"`{c.row.name}`", f"`{c.against.name}`")) for table, c in contrasts]
    return evidence(("Row", "Against"), lines)


def combining(runs: Published) -> Evidence:
    pairs = [(table, method) for table in _WITH_ABLATIONS for method in ("source-only", "dan")]
    pairs[2:2] = [(on.OFFICE_A1, "d-coral"), (on.OFFICE_A1, "revgrad")]
    return _rows_compared(runs, [(table, f"source-combine/{name}", f"single-best/{name}") for table, name in pairs])


def mfsan(runs: Published) -> Evidence:
    return _rows_compared(runs, [(table, "mfsan", _DAN) for table in _UNSHIFTED])


def gap(runs: Published) -> Evidence:
    lines = []
    for table in (table for table in _WITH_ABLATIONS if runs.has(table, "mfsan-mmd")):
        tasks = runs.board(table).tasks
        without, whole = (average_gap(runs.row(table, name), tasks, "last") for name in ("mfsan-mmd", "mfsan"))
        assert without is not None and whole is not None
        lines.append((Finding.between(table, without, whole), (f"{without.mean:.2f}", f"{whole.mean:.2f}")))
    return evidence(("Gap without it", "Gap with it"), lines)


def shift(runs: Published) -> Evidence:
    return _rows_compared(runs, [(table, "dctn", "multi-source/source-only") for table in _CATEGORY_SHIFTED])


def mining(runs: Published) -> Evidence:
    tables = (*_WITH_ABLATIONS, on.OFFICE_OVERLAP, on.OFFICE_DISJOINT)
    return _rows_compared(runs, [(table, "dctn", "dctn:mining=none") for table in tables])


def batch_norm(runs: Published) -> Evidence:
    """DCTN re-estimates batch norm on the target, so its control is AdaBN. The others' is bn-only."""
    controls = {_DAN: "bn-only", "multi-source/mfsan": "bn-only", "multi-source/dctn": "adabn"}
    lines = []
    for table in (*_WITH_ABLATIONS, on.DIGITS4):
        for name, control in controls.items():
            protocol = name.partition("/")[0]
            if not runs.has(table, name, f"{protocol}/{control}"):
                continue
            beyond = runs.contrast(table, name, f"{protocol}/{control}")
            own = beyond.theirs.mean - runs.average(table, f"{protocol}/source-only").mean
            oracle = runs.average(table, name, "oracle").mean - beyond.ours.mean
            lines.append((Finding.of(table, beyond), (f"`{name}`", signed(oracle, 2), signed(own, 2))))
    return evidence(("Row", "The oracle adds", "The control's own gain"), lines)


def fine_tuned(runs: Published) -> Evidence:
    return _rows_compared(runs, [(on.SKETCH, name, "bn-only") for name in ("mfsan", "dctn")])


def class_mix(runs: Published) -> Evidence:
    """Each table's own gains and p-values. The claim is of a loss, so a finding has the opposite sign."""
    tables = (on.PACS, on.PACS_TAIL, on.PACS_HALF, on.DIGITS, on.DIGITS_TAIL)
    gains = {table: gains_over_baseline(runs.board(table), "last") for table in tables}
    losses = {
        (table, row.name): Finding(table, -found.gain, None, found.p_holm)
        for table, own in gains.items()
        for row, found in own.items()
    }

    def cell(table: str, name: str) -> str:
        return found.emphasised(signed(-found.gain)) if (found := losses.get((table, name))) else "not run"

    lines = ([label(row), *(cell(table, row.name) for table in tables)] for row in gains[on.PACS_TAIL])
    return Evidence(
        [found for found in losses.values() if found.table in _LABEL_SHIFTED], grid(("Method", *tables), lines)
    )


def corrections(runs: Published) -> Evidence:
    lines = []
    for row in runs.board(on.PACS_CORRECTED).rows if runs.has(on.PACS_CORRECTED) else []:
        plain, mended = (runs.average(table, row.name) for table in (on.PACS_TAIL, on.PACS_CORRECTED))
        over_baseline = mended.mean - runs.average(on.PACS_TAIL, f"{row.protocol}/source-only").mean
        by_class = [runs.by_class.average(table, row.name).mean for table in (on.PACS_TAIL, on.PACS_CORRECTED)]
        cells = (row.label, f"{plain.mean:.1f}", f"{mended.mean:.1f}", signed(over_baseline))
        lines.append((Finding.between(on.PACS_TAIL, mended, plain), (*cells, signed(by_class[1] - by_class[0]))))
    return evidence(("Method", "Plain", "Corrected", "Over plain source-only", "Change in class mean"), lines)


def backbone(runs: Published) -> Evidence:
    lines = []
    for better, table in ((on.OFFICE_DINO, on.OFFICE_TV), (on.OFFICE_DINO, on.OFFICE_A1), (on.OFFICE_A1, on.OFFICE_TV)):
        best = runs.best(table)
        ours, theirs = runs.average(better, _SOURCE_ONLY), runs.average(table, best.name)
        cells = (f"{label(best)}, {sample_entry(theirs).text}", f"{better}, {sample_entry(ours).text}")
        lines.append((Finding.between(table, ours, theirs), cells))
    return evidence(("Its best row", "Source-only on"), lines)


def search(runs: Published) -> Evidence:
    """A seed's search holds that seed's defaults, so the two are paired."""
    board = runs.board(on.PACS)
    rows = [row for row in board.rows if row.trials > 1]
    gains = {}
    for row in rows:
        defaults = row.seed_averages(board.tasks, "last")
        for rule in (*_LABEL_FREE, "oracle"):
            chosen = row.seed_averages(board.tasks, rule)
            gains[row, rule] = Sample.of([chosen[seed] - defaults[seed] for seed in defaults])
    tested = [(row, rule) for row in rows for rule in _LABEL_FREE]
    family = corrected([Finding(on.PACS, gains[each].mean, paired(gains[each])) for each in tested])
    cells = {
        each: f"{found.emphasised(signed(found.gain))} ({interval(found.test)})"
        for each, found in zip(tested, family, strict=True)
    }
    lines = (
        [
            row.title,
            sample_entry(runs.average(on.PACS, row.name)).text,
            *(cells[row, rule] for rule in _LABEL_FREE),
            signed(gains[row, "oracle"].mean),
        ]
        for row in rows
    )
    return Evidence(family, grid(("Method", "Defaults", *(f"`{rule}`" for rule in (*_LABEL_FREE, "oracle"))), lines))


class Claim(NamedTuple):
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
    Claim("The corrections of RLSbench help", "Ours", corrections),
    Claim("A better backbone is worth more than the best method", "Ours", backbone),
    Claim("Search under a label-free rule beats the defaults", "Ours", search),
)


def claim_blocks(runs: Published) -> dict[str, str]:
    """Each claim's table under the name of its test, and `verdicts`."""
    found = {claim: claim.test(runs) for claim in CLAIMS}

    def link(heading: str) -> str:
        return f"[{heading}](#{heading.lower().replace(',', '').replace(' ', '-')})"

    lines = ([link(claim.heading), claim.whose, *summary(each.findings)] for claim, each in found.items())
    verdicts = grid(("Claim", "From", "Verdict", "Holds on", "The reverse on"), lines)
    tables = {claim.test.__name__: each.table if each.findings else f"{NOT_RUN}." for claim, each in found.items()}
    return {"verdicts": verdicts} | tables
