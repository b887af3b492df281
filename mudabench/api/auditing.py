"""The Python call behind `audit`."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import pandas as pd

from mudabench.analysis.answers import Candidate, baseline_among
from mudabench.analysis.audit import Marks, mark
from mudabench.analysis.proportions import paired_difference, share_interval
from mudabench.analysis.rows import BASELINE
from mudabench.analysis.statistics import ALPHA, holm
from mudabench.core.errors import unknown_name
from mudabench.core.names import RULES, Rule, Shift, Track
from mudabench.core.text import counted, printable
from mudabench.data.label_sheet import Sheet
from mudabench.report.tables.wording import p_text, signed
from mudabench.store.results import read_results

_PAIRED = ("gain", "gain_low", "gain_high", "p_holm")


def audit(
    labels: str | Path,
    *,
    results_dir: str | Path = "results",
    selection: Rule = "last",
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
    label_shift: str | None = None,
) -> pd.DataFrame:
    """A line for each row that predicted the sheet's images: its accuracy and its gain over source-only, in percent."""
    if selection not in RULES:
        raise unknown_name("selection rule", selection, RULES)
    sheet = Sheet.read(Path(labels))
    results = read_results(results_dir).only(
        dataset=dataset, track=track, backbone=backbone, shift=shift, label_shift=label_shift
    )
    lines = [line for marks in mark(sheet, results.runs, selection) for line in _lines(marks, selection)]
    return pd.DataFrame(lines).astype(dict.fromkeys(_PAIRED, float))


def _lines(marks: Marks, rule: Rule) -> Iterator[dict[str, object]]:
    scores = marks.scores
    # Only where source-only has never seen all the sources does each single source have a baseline of its own.
    references = {row: baseline_among(list(scores)) or baseline_among(list(scores), row.source) for row in scores}
    baselines = {row: baseline for row, baseline in references.items() if baseline and baseline is not row}
    tests = {row: paired_difference(scores[row] - scores[baseline]) for row, baseline in baselines.items()}
    adjusted = dict(zip(tests, holm([test.p for test in tests.values()]), strict=True))
    beaten_by = _beaten_by(marks)
    for row, own in scores.items():
        low, high = share_interval(float(own.sum()), len(own))
        paired: dict[str, object] = dict.fromkeys(_PAIRED)
        verdict = "baseline" if references[row] is row else "no source-only run"
        if test := tests.get(row):
            gain, p = 100 * float((own - scores[baselines[row]]).mean()), adjusted[row]
            paired = dict(zip(_PAIRED, (gain, 100 * test.low, 100 * test.high, p), strict=True))
            verdict = "cannot tell" if p is None or p >= ALPHA else "better" if gain > 0 else "worse"
        yield {
            "method": row.row.method.name,
            "accuracy": 100 * float(own.sum()) / len(own),
            "ci_low": 100 * low,
            "ci_high": 100 * high,
            "n": len(own),
            "row": row.name,
            "seeds": len(row.runs),
            "against": baselines[row].name if row in baselines else "",
            **paired,
            "verdict": verdict,
            "beaten_by": "; ".join(beaten_by[row]),
            "blank": marks.blank,
            "task": marks.task.label,
            "selection": rule,
            "table": marks.board.title,
        }


def _beaten_by(marks: Marks) -> dict[Candidate, list[str]]:
    """Among the adapted rows. All their pairs are one family, since the best is picked after the labels are seen."""
    scores = marks.scores
    adapted = sorted((row for row in scores if row.row.method.name != BASELINE), key=lambda row: -scores[row].sum())
    pairs = list(combinations(adapted, 2))
    beaten_by: dict[Candidate, list[str]] = {row: [] for row in scores}
    adjusted = holm([paired_difference(scores[ahead] - scores[behind]).p for ahead, behind in pairs])
    for (ahead, behind), p in zip(pairs, adjusted, strict=True):
        if p is not None and p < ALPHA:
            beaten_by[behind].append(ahead.name)
    return beaten_by


def as_text(table: pd.DataFrame) -> str:
    return "\n".join(_block(lines) for _, lines in table.groupby(["table", "task"], sort=False))


def _block(table: pd.DataFrame) -> str:
    first, cells = table.iloc[0], [("Row", "Accuracy (95%)", "Gain over source-only (95%)", "p", "Verdict")]
    for line in table.itertuples():
        gain = f"{signed(line.gain)} ({signed(line.gain_low)} to {signed(line.gain_high)})" if line.against else ""
        accuracy = f"{line.accuracy:.1f} ({line.ci_low:.1f} to {line.ci_high:.1f})"
        cells.append((line.row, accuracy, gain, p_text(line.p_holm) if line.against else "", line.verdict))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        f"{first.task} of {first.table}; selection {first.selection}",
        f"Scored on {counted(int(first.n), 'image')}; {counted(int(first.blank), 'blank label')} skipped.",
        *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells),
        *(f"The baseline is {name}." for name in table.row[table.verdict == "baseline"]),
        *_conclusions(table),
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def _conclusions(table: pd.DataFrame) -> list[str]:
    found = [f"{line.row} is {line.verdict} than {line.against}." for line in table[table.p_holm < ALPHA].itertuples()]
    found += [f"{line.row} is worse than {line.beaten_by}." for line in table.itertuples() if line.beaten_by]
    if len(table) == 1:
        return ["There is no other row to compare it with."]
    if not found:
        return ["These labels cannot tell the rows apart. Label more images to see a smaller gap."]
    return ["These labels can tell some rows apart:", *(f"  {sentence}" for sentence in found)]
