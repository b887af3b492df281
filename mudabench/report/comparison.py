"""The output of `compare`: a line of figures and a verdict for each test, as a DataFrame or as text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.data_notes import data_notes
from mudabench.analysis.significance.contrasts import Contrast
from mudabench.analysis.significance.statistics import MOST_SEEDS, ROUNDING
from mudabench.core.text import printable
from mudabench.protocols.rules import rule_named
from mudabench.report.more_seeds import advice_lines, seed_command, shortfall_note
from mudabench.report.tables.task_notes import rest_notes
from mudabench.report.tables.wording import interval_text, p_text, points, signed, why_untested
from mudabench.store.stored_run import StoredRun

_FIGURES = ("gain", "ci_low", "ci_high", "ci_images_low", "ci_images_high", "p", "p_holm", "gain_images")


def comparison_frame(tests: Sequence[tuple[Contrast, Board]], results_dir: str | Path) -> pd.DataFrame:
    """Return the DataFrame of `compare`, with a line for each test."""
    types = dict.fromkeys((*_FIGURES, "smallest_findable"), "float") | {"seeds_needed": "Int64"}
    return pd.DataFrame([_line(test, board) | _seed_advice(test, results_dir) for test, board in tests]).astype(types)


def _line(test: Contrast, board: Board) -> dict[str, object]:
    difference = test.difference
    ours, theirs = test.seeds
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
        "data_notes": " ".join(data_notes(_compared_runs(test))),
        "rest_note": " ".join(rest_notes(test.tasks, board)),
    }


def _compared_runs(test: Contrast) -> list[StoredRun]:
    return [run for row in (test.row, test.against) for task in test.tasks for run in row.runs.get(task, [])]


def _seed_advice(test: Contrast, results_dir: str | Path) -> dict[str, object]:
    short = test.shortfall
    return {
        "seeds_note": shortfall_note(short) if short else "",
        "seeds_command": seed_command(short, results_dir) if short else "",
    }


def _verdict(test: Contrast, board: Board) -> str:
    """Return one sentence on which row is better, with any caveats in brackets."""
    ours = test.row.name
    theirs = test.against.name
    size = points(test.gain)
    side = "above" if test.gain > 0 else "below"
    standing = "level with" if abs(test.gain) < ROUNDING else f"{size} {side}"
    if test.p_holm is None:
        sentence = f"{ours} is {standing} {theirs}, but {why_untested(test)}"
    elif not test.significant:
        sentence = f"{ours} cannot be told apart from {theirs} with these seeds, on which it is {standing} it"
    else:
        sentence = f"{ours} is {'better' if test.gain > 0 else 'worse'} than {theirs} by {size}, beyond seed noise"
        images = test.over_images
        if images and images.low <= 0 <= images.high:
            sentence += ", though another sample of images might not show it"
    caveats = "; ".join(dict.fromkeys(_caveats(test, board)))
    return f"{sentence} ({caveats})." if caveats else f"{sentence}."


def _caveats(test: Contrast, board: Board) -> Iterator[str]:
    """Yield each reason to doubt that the comparison is fair or complete."""
    rows = (test.row, test.against)
    if rule_named(test.rule).uses_labels:
        yield "evaluation points were chosen with target labels"
    if any(row.protocol == "single-best" for row in rows):
        yield "single-best chose its source with target labels"
    for row in rows:
        if row.is_own_method:
            yield f"{row.method.name} is our own, developed with target labels on the leaderboard's data sets"
    if any(run.record.leaked for run in _compared_runs(test)):
        yield "a source holds samples of the target"
    failed = sum(row.cell(task, test.rule).failed for row in rows for task in test.tasks)
    if failed:
        yield f"{failed} failed run(s) are not counted"
    if len(test.tasks) < len(board.tasks):
        yield f"on only {len(test.tasks)} of the table's {len(board.tasks)} tasks"
    if test.row.trials != test.against.trials and not test.paired:
        yield "one was searched more than the other"
    for row in rows:
        if row.own_budget:
            yield str(row.own_budget)


def comparison_text(table: pd.DataFrame) -> str:
    """Return the DataFrame of `compare` as text, with a block for each test."""

    def interval(low: float, high: float) -> str:
        return "none" if pd.isna(low) else interval_text(low, high)

    blocks = []
    printed_notes = {""}
    for line in table.itertuples():
        pooled = "unknown" if pd.isna(line.gain_images) else f"{signed(line.gain_images)} of {line.images:,}"
        p = "no test" if pd.isna(line.p) else f"{p_text(line.p)}, Holm-adjusted {p_text(line.p_holm)}"
        facts = {
            "table": f"{line.table}; selection {line.selection}; metric {line.metric}",
            "tasks": line.tasks,
            "seeds": f"{line.seeds} against {line.seeds_against}",
            "gain": f"{signed(line.gain, 2)} points, with each task weighing the same",
            "gain in images": f"{pooled}, with all tasks pooled",
            "95% over seeds": interval(line.ci_low, line.ci_high),
            "and over images": interval(line.ci_images_low, line.ci_images_high),
            "paired p" if line.test == "paired" else "Welch's p": p,
        }
        if not pd.isna(line.smallest_findable):
            needed = f"over {MOST_SEEDS:,}" if pd.isna(line.seeds_needed) else line.seeds_needed
            findable = f"a gain of {line.smallest_findable:.2f} or more, about four times in five"
            facts["could find"] = findable if line.p == line.p_holm else f"{findable}, without Holm's correction"
            facts["seeds needed"] = f"{needed} of each row, for a new experiment to find the gain seen as often"
        rows = [f"{line.method} against {line.against}", *(f"  {name:<17}{text}" for name, text in facts.items())]
        rows.append(line.verdict)
        for note in (line.rest_note, line.data_notes):
            if note not in printed_notes:  # Rivals mostly share their tasks and data, so a note is printed once.
                printed_notes.add(note)
                rows.append(note)
        rows += advice_lines(line.seeds_note, line.seeds_command)
        blocks.append("".join(f"{printable(row)}\n" for row in rows))
    return "\n".join(blocks)
