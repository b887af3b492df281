"""Each row's accuracy on a sheet of labels, and its tests against the others."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd

from mudabench.analysis.significance.proportions import paired_difference, share_interval
from mudabench.analysis.significance.statistics import ALPHA, holm
from mudabench.analysis.unlabelled.answers import Candidate, baseline_among
from mudabench.analysis.unlabelled.audit import Marks
from mudabench.core.names import BASELINE

_PAIRED = ("gain", "gain_low", "gain_high", "p_holm")


def audit_frame(marked: Sequence[Marks]) -> pd.DataFrame:
    """Return the table that `audit` shows, with a line for each row on each task."""
    lines = [line for marks in marked for line in _lines(marks)]
    return pd.DataFrame(lines).astype(dict.fromkeys(_PAIRED, float))


def _lines(marks: Marks) -> Iterator[dict[str, object]]:
    """Yield a line for each row: its accuracy with an interval, and its test against the baseline."""
    scores = marks.scores
    references = {row: _baseline(marks, row) for row in scores}
    baselines = {row: baseline for row, baseline in references.items() if baseline and baseline is not row}
    tests = {row: paired_difference(scores[row] - scores[baseline]) for row, baseline in baselines.items()}
    adjusted = dict(zip(tests, holm([test.p for test in tests.values()]), strict=True))
    beaten_by = _beaten_by(marks, baselines)
    for row, right in scores.items():
        low, high = share_interval(float(right.sum()), len(right))
        paired: dict[str, object] = dict.fromkeys(_PAIRED)
        verdict = "baseline" if references[row] is row else "no source-only run"
        if test := tests.get(row):
            gain = 100 * float((right - scores[baselines[row]]).mean())
            p = adjusted[row]
            paired = dict(zip(_PAIRED, (gain, 100 * test.low, 100 * test.high, p), strict=True))
            verdict = _verdict(gain, p)
        yield {
            "method": row.row.method.name,
            "accuracy": 100 * float(right.sum()) / len(right),
            "ci_low": 100 * low,
            "ci_high": 100 * high,
            "n": len(right),
            "row": marks.name(row),
            "seeds": len(row.runs),
            "against": marks.name(baselines[row]) if row in baselines else "",
            **paired,
            "verdict": verdict,
            "beaten_by": "; ".join(beaten_by[row]),
            "blank": marks.blank,
            "task": marks.task.label,
            "selection": row.rule,
            "table": marks.title,
        }


def _verdict(gain: float, p: float | None) -> str:
    if p is None or p >= ALPHA:
        return "cannot tell"
    return "better" if gain > 0 else "worse"


def _baseline(marks: Marks, row: Candidate) -> Candidate | None:
    """Return the row's baseline: source-only with the same recipe and backbone, or else with any other."""
    alike = [other for other in marks.scores if marks.setups[other] == marks.setups[row]]
    for compared in (alike, list(marks.scores)):
        # Only where source-only has never seen all the sources does each single source have a baseline of its own.
        if baseline := baseline_among(compared) or baseline_among(compared, row.source):
            return baseline
    return None


def _beaten_by(marks: Marks, baselines: dict[Candidate, Candidate]) -> dict[Candidate, list[str]]:
    """Return, for each row, the names of the rows that are significantly better.

    Adapted rows are tested against one another, and rows of different recipes too. Holm's correction covers all these
    tests together, since the best row is picked after the labels have been seen.
    """

    def is_tested_here(first: Candidate, second: Candidate) -> bool:
        if marks.setups[first] == marks.setups[second]:
            return BASELINE not in (first.row.method.name, second.row.method.name)
        return baselines.get(first) is not second and baselines.get(second) is not first

    scores = marks.scores
    ranked = sorted(scores, key=lambda row: -scores[row].sum())
    pairs = [pair for pair in combinations(ranked, 2) if is_tested_here(*pair)]
    beaten_by: dict[Candidate, list[str]] = {row: [] for row in scores}
    adjusted = holm([paired_difference(scores[ahead] - scores[behind]).p for ahead, behind in pairs])
    for (ahead, behind), p in zip(pairs, adjusted, strict=True):
        if p is not None and p < ALPHA:
            beaten_by[behind].append(marks.name(ahead))
    return beaten_by
