"""The Python call behind `compare`."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mudabench.errors import MudabenchError, UsageError, unknown_name
from mudabench.names import RULES, Metric, Rule, Shift, Track
from mudabench.report.boards import Board, build_boards
from mudabench.report.contrasts import Contrast, contrast, correct_together
from mudabench.report.row_names import boards_with, one_row, split_rows
from mudabench.report.rows import Row
from mudabench.report.statistics import ALPHA, ROUNDING
from mudabench.report.tables.wording import interval_text, p_text, signed, why_absent
from mudabench.report.verification import refuse_misstated
from mudabench.store.results import read_results
from mudabench.text import printable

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
    return pd.DataFrame(lines).astype(dict.fromkeys(_FIGURES, float))


def _contrast(ours: Row, other: Row, board: Board, rule: Rule) -> Contrast:
    if ours is other:
        raise UsageError(f"{ours.name} cannot be compared with itself. Take it out of --against.")
    if found := contrast(ours, other, board.tasks, rule):
        return found
    raise MudabenchError(f"{ours.name} and {other.name} have not finished any task in common. Run the missing ones.")


def _line(found: Contrast, board: Board) -> dict[str, object]:
    seeds, images = found.over_seeds, found.over_images
    figures = (
        found.gain,
        *((seeds.low, seeds.high) if seeds else (None, None)),
        *((images.low, images.high) if images else (None, None)),
        seeds and seeds.p,
        found.p_holm,
        found.gain_in_images,
    )
    return {
        "method": found.row.name,
        "against": found.against.name,
        **dict(zip(_FIGURES, figures, strict=True)),
        "images": found.images,
        "seeds": found.ours.n,
        "seeds_against": found.theirs.n,
        "tasks": "; ".join(task.label for task in found.tasks),
        "selection": found.rule,
        "table": board.title,
        "verdict": _verdict(found, board),
        "metric": board.metric,
        "test": "paired" if found.paired else "welch",
    }


def _verdict(found: Contrast, board: Board) -> str:
    ours, theirs = found.row.name, found.against.name
    size = f"{abs(found.gain):.{1 if abs(found.gain) >= 0.1 else 2}f} points"
    standing = "level with" if abs(found.gain) < ROUNDING else f"{size} {'above' if found.gain > 0 else 'below'}"
    if found.p_holm is None:
        reason = (
            "one seed allows no test"
            if found.untestable == "one seed"
            else f"{'the gap never' if found.paired else 'neither'} varies, so no test is possible"
        )
        sentence = f"{ours} is {standing} {theirs}, but {reason}"
    elif found.p_holm >= ALPHA:
        sentence = f"{ours} cannot be told apart from {theirs} with these seeds, on which it is {standing} it"
    else:
        sentence = f"{ours} is {'better' if found.gain > 0 else 'worse'} than {theirs} by {size}, beyond seed noise"
        if found.over_images and found.over_images.p >= ALPHA:
            sentence += ", though another sample of images might not show it"

    rows = (found.row, found.against)
    failed = sum(row.cell(task, found.rule).failed for row in rows for task in found.tasks)
    caveats = {
        "checkpoints were chosen with target labels": found.rule == "oracle",
        "single-best chose its source with target labels": any(row.protocol == "single-best" for row in rows),
        f"{failed} failed run(s) are not counted": failed > 0,
        f"on only {len(found.tasks)} of the table's {len(board.tasks)} tasks": len(found.tasks) < len(board.tasks),
        "one was searched more than the other": found.row.trials != found.against.trials and not found.paired,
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
        rows = [f"{line.method} against {line.against}", *(f"  {name:<17}{text}" for name, text in facts.items())]
        blocks.append("".join(f"{printable(row)}\n" for row in (*rows, line.verdict)))
    return "\n".join(blocks)
