"""The Python call behind `compare`."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mudabench.analysis.boards import Board, build_boards
from mudabench.analysis.contrasts import Contrast, contrast, correct_together
from mudabench.analysis.row_names import boards_with, one_row, split_rows
from mudabench.analysis.rows import Row
from mudabench.analysis.statistics import ALPHA, MOST_SEEDS, ROUNDING
from mudabench.analysis.verification import refuse_misstated
from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.names import RULES, Metric, Rule, Shift, Track, why_absent
from mudabench.core.text import printable
from mudabench.report.tables.wording import interval_text, p_text, points, signed, why_untested
from mudabench.store.results import read_results

_FIGURES = ("gain", "ci_low", "ci_high", "ci_images_low", "ci_images_high", "p", "p_holm", "gain_images")


def compare(
    row: str,
    *,
    against: str | Sequence[str],
    results_dir: str | Path = "results",
    selection: Rule = "last",
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
    label_shift: str | None = None,
    metric: Metric = "accuracy",
) -> pd.DataFrame:
    """A line for each of the rows in `against`, which together are Holm's family. Gains are in points."""
    if selection not in RULES:
        raise unknown_name("selection rule", selection, RULES)
    names = [row, *(split_rows(against) if isinstance(against, str) else against)]
    if len(names) < 2:
        raise UsageError("Name at least one row with --against.")
    results = read_results(results_dir).only(
        dataset=dataset, track=track, backbone=backbone, shift=shift, label_shift=label_shift
    )

    lines = []
    for board in boards_with(names, build_boards(results.scored_by(metric).runs, newest_and=None)):
        if selection not in board.rules:
            raise UsageError(why_absent(selection))
        ours, *others = (one_row(name, board) for name in names)
        refuse_misstated([ours, *others])
        family = [_contrast(ours, other, board, selection) for other in dict.fromkeys(others)]
        correct_together(family)
        lines += [_line(found, board) for found in family]
    return pd.DataFrame(lines).astype(
        dict.fromkeys((*_FIGURES, "smallest_findable"), "float") | {"seeds_needed": "Int64"}
    )


def _contrast(ours: Row, other: Row, board: Board, rule: Rule) -> Contrast:
    if ours is other:
        raise UsageError(f"{ours.name} cannot be compared with itself. Take it out of --against.")
    if found := contrast(ours, other, board.tasks, rule):
        return found
    raise MudabenchError(f"{ours.name} and {other.name} have not finished any task in common. Run the missing ones.")


def _line(test: Contrast, board: Board) -> dict[str, object]:
    difference, (ours, theirs) = test.difference, test.seeds
    figures = (
        test.gain,
        *(difference.interval or (None, None)),
        *(test.over_images or (None, None)),
        difference.p,
        test.p_holm,
        test.gain_in_images,
    )
    return {
        "method": test.row.name,
        "against": test.against.name,
        **dict(zip(_FIGURES, figures, strict=True)),
        "images": test.images,
        "seeds": len(ours),
        "seeds_against": len(theirs),
        "tasks": "; ".join(task.label for task in test.tasks),
        "selection": test.rule,
        "table": board.title,
        "verdict": _verdict(test, board),
        "metric": board.metric,
        "test": "paired" if test.paired else "welch",
        "smallest_findable": difference.smallest_findable,
        "seeds_needed": difference.seeds_needed,
    }


def _verdict(test: Contrast, board: Board) -> str:
    ours, theirs, size = test.row.name, test.against.name, points(test.gain)
    standing = "level with" if abs(test.gain) < ROUNDING else f"{size} {'above' if test.gain > 0 else 'below'}"
    if test.p_holm is None:
        sentence = f"{ours} is {standing} {theirs}, but {why_untested(test)}"
    elif not test.significant:
        sentence = f"{ours} cannot be told apart from {theirs} with these seeds, on which it is {standing} it"
    else:
        sentence = f"{ours} is {'better' if test.gain > 0 else 'worse'} than {theirs} by {size}, beyond seed noise"
        if (images := test.over_images) and images.low <= 0 <= images.high:
            sentence += ", though another sample of images might not show it"

    rows = (test.row, test.against)
    failed = sum(row.cell(task, test.rule).failed for row in rows for task in test.tasks)
    is_ours = any(row.is_own_method for row in rows)
    caveats = {
        "checkpoints were chosen with target labels": test.rule == "oracle",
        "single-best chose its source with target labels": any(row.protocol == "single-best" for row in rows),
        "graph-ridge is our own, developed with target labels on the leaderboard's data sets": is_ours,
        f"{failed} failed run(s) are not counted": failed > 0,
        f"on only {len(test.tasks)} of the table's {len(board.tasks)} tasks": len(test.tasks) < len(board.tasks),
        "one was searched more than the other": test.row.trials != test.against.trials and not test.paired,
        **{str(row.own_budget): bool(row.own_budget) for row in rows},
    }
    applying = "; ".join(caveat for caveat, applies in caveats.items() if applies)
    return f"{sentence} ({applying})." if applying else f"{sentence}."


def as_text(table: pd.DataFrame) -> str:
    def interval(low: float, high: float) -> str:
        return "none" if pd.isna(low) else interval_text(low, high)

    blocks = []
    for line in table.itertuples():
        pooled = "unknown" if pd.isna(line.gain_images) else f"{signed(line.gain_images)} of {line.images:,}"
        facts = {
            "table": f"{line.table}; selection {line.selection}; metric {line.metric}",
            "tasks": line.tasks,
            "seeds": f"{line.seeds} against {line.seeds_against}",
            "gain": f"{signed(line.gain, 2)} points, with each task weighing the same",
            "gain in images": f"{pooled}, with all tasks pooled",
            "95% over seeds": interval(line.ci_low, line.ci_high),
            "and over images": interval(line.ci_images_low, line.ci_images_high),
            "paired p" if line.test == "paired" else "Welch's p": "no test"
            if pd.isna(line.p)
            else f"{p_text(line.p)}, Holm-adjusted {p_text(line.p_holm)}",
        }
        if line.p_holm >= ALPHA:
            needed = f"over {MOST_SEEDS:,}" if pd.isna(line.seeds_needed) else line.seeds_needed
            facts["could find"] = f"a gain of {line.smallest_findable:.2f} or more, four times in five"
            facts["seeds needed"] = f"{needed} of each row, for a new experiment to find the gain seen as often"
        rows = [f"{line.method} against {line.against}", *(f"  {name:<17}{text}" for name, text in facts.items())]
        blocks.append("".join(f"{printable(row)}\n" for row in (*rows, line.verdict)))
    return "\n".join(blocks)
