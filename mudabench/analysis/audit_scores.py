"""Each row's accuracy on a sheet of labels, and its tests against the others."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd

from mudabench.analysis.answers import Candidate, baseline_among
from mudabench.analysis.audit import Marks
from mudabench.analysis.proportions import paired_difference, share_interval
from mudabench.analysis.statistics import ALPHA, holm
from mudabench.core.names import BASELINE

_PAIRED = ("gain", "gain_low", "gain_high", "p_holm")


def audit_frame(marked: Sequence[Marks]) -> pd.DataFrame:
    return pd.DataFrame([line for marks in marked for line in _lines(marks)]).astype(dict.fromkeys(_PAIRED, float))


def _lines(marks: Marks) -> Iterator[dict[str, object]]:
    scores = marks.scores
    # Only where source-only has never seen all the sources does each single source have a baseline of its right.
    references = {row: baseline_among(list(scores)) or baseline_among(list(scores), row.source) for row in scores}
    baselines = {row: baseline for row, baseline in references.items() if baseline and baseline is not row}
    tests = {row: paired_difference(scores[row] - scores[baseline]) for row, baseline in baselines.items()}
    adjusted = dict(zip(tests, holm([test.p for test in tests.values()]), strict=True))
    beaten_by = _beaten_by(marks)
    for row, right in scores.items():
        low, high = share_interval(float(right.sum()), len(right))
        paired: dict[str, object] = dict.fromkeys(_PAIRED)
        verdict = "baseline" if references[row] is row else "no source-only run"
        if test := tests.get(row):
            gain, p = 100 * float((right - scores[baselines[row]]).mean()), adjusted[row]
            paired = dict(zip(_PAIRED, (gain, 100 * test.low, 100 * test.high, p), strict=True))
            verdict = "cannot tell" if p is None or p >= ALPHA else "better" if gain > 0 else "worse"
        yield {
            "method": row.row.method.name,
            "accuracy": 100 * float(right.sum()) / len(right),
            "ci_low": 100 * low,
            "ci_high": 100 * high,
            "n": len(right),
            "row": row.name,
            "seeds": len(row.runs),
            "against": baselines[row].name if row in baselines else "",
            **paired,
            "verdict": verdict,
            "beaten_by": "; ".join(beaten_by[row]),
            "blank": marks.blank,
            "task": marks.task.label,
            "selection": row.rule,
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
