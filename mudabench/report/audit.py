"""The text that `audit` prints."""

import pandas as pd

from mudabench.analysis.significance.statistics import ALPHA
from mudabench.core.text import counted, printable
from mudabench.report.tables.wording import p_text, signed


def audit_text(table: pd.DataFrame) -> str:
    """Return an audit's results as text, with one block for each table and task."""
    return "\n".join(_block(lines) for _, lines in table.groupby(["table", "task"], sort=False))


def _block(table: pd.DataFrame) -> str:
    """Return the block of one task: a heading, aligned columns and the conclusions."""
    first = table.iloc[0]
    cells = [("Row", "Accuracy (95%)", "Gain over source-only (95%)", "p", "Verdict")]
    for line in table.itertuples():
        gain = f"{signed(line.gain)} ({signed(line.gain_low)} to {signed(line.gain_high)})" if line.against else ""
        accuracy = f"{line.accuracy:.1f} ({line.ci_low:.1f} to {line.ci_high:.1f})"
        cells.append((line.row, accuracy, gain, p_text(line.p_holm) if line.against else "", line.verdict))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        f"{first.task} of {first.table}; selection {first.selection}",
        f"Scored on {counted(int(first.n), 'image')}; {counted(int(first.blank), 'blank label')} skipped.",
        *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells),
        *_baselines(table),
        *_conclusions(table),
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def _baselines(table: pd.DataFrame) -> list[str]:
    """Return a sentence that names the baselines, if there are any."""
    names = list(table.row[table.verdict == "baseline"])
    if len(names) > 1:
        return [f"The baselines are {'; '.join(names)}. A gain is over the row's own, or else over the first."]
    return [f"The baseline is {name}." for name in names]


def _conclusions(table: pd.DataFrame) -> list[str]:
    """Return sentences on which rows the labels can tell apart."""
    differences = [
        f"{line.row} is {line.verdict} than {line.against}." for line in table[table.p_holm < ALPHA].itertuples()
    ]
    differences += [f"{line.row} is worse than {line.beaten_by}." for line in table.itertuples() if line.beaten_by]
    if len(table) == 1:
        return ["There is no other row to compare it with."]
    if not differences:
        return ["These labels cannot tell the rows apart. Label more images to see a smaller gap."]
    return ["These labels can tell some rows apart:", *(f"  {sentence}" for sentence in differences)]
