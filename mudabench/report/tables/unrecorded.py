"""What a table says of the runs that lack its selection rule. Nothing retrains unasked, so it gives the commands."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.errors import UsageError
from mudabench.core.names import RuleName
from mudabench.core.text import printable, some_of
from mudabench.protocols.rules import RULES, not_recorded, plugin_rules, rule_named, unknown_rule
from mudabench.report.commands import row_commands
from mudabench.store.results import DEFAULT_RESULTS
from mudabench.store.stored_run import StoredRun

_MOST_COMMANDS = 12


def unrecorded_note(rows: Sequence[Row], rule: RuleName) -> str | None:
    """For under a table. None if no run lacks the rule."""
    lines = unrecorded_lines(rows, rule, DEFAULT_RESULTS, private=True)
    if len(lines) < 2:
        return lines[0] if lines else None
    return f"{lines[0]} {lines[1].strip()}{', and likewise for the rest.' if lines[2:] else ''}"


def unrecorded_lines(
    rows: Sequence[Row], rule: RuleName, results_dir: str | Path, *, private: bool = False
) -> list[str]:
    """For a terminal: some sentences, and then the commands. With `private` they name no folder outside this one."""
    if rule_named(rule).needs:
        lacked = any(rule not in run.record.selections for row in rows for run in _finished(row))
        return [str(not_recorded(rule))] if lacked else []
    said = []
    if unscored := [row.name for row in rows if any(_gave_no_score(run, rule) for run in _finished(row))]:
        names = some_of(list(dict.fromkeys(unscored)))
        said.append(f"In runs of {names}, the selection rule {rule} gave no evaluation point a finite score.")
    lacking = {row: seeds for row in rows if (seeds := _lacking_seeds(row, rule))}
    if not lacking:
        return said
    runs = (run for row in lacking for cell in row.runs.values() for run in cell)
    which = "the newest version of the" if any(rule in run.outdated_rules for run in runs) else "the"
    names = some_of(list(dict.fromkeys(row.name for row in lacking)))
    said.append(f"Runs of {names} do not record {which} selection rule {rule}, which is scored during training.")
    sentence = " ".join(said)
    made = [command for row, seeds in lacking.items() for command in row_commands(row, seeds, results_dir)]
    plugin = _plugin_option(rule, private)
    commands = [f"  {command}{'' if f'{plugin} ' in f'{command} ' else plugin} --force" for command in made]
    if len(commands) > _MOST_COMMANDS:
        commands[_MOST_COMMANDS:] = [f"  and {len(commands) - _MOST_COMMANDS} more like these"]
    where = ", in their own results folder" if private else ""
    return [f"{sentence} To make them again{where}:", *commands] if commands else [sentence]


def require_recorded(boards: Sequence[Board], rows: Sequence[Row], rule: RuleName, results_dir: str | Path) -> None:
    """Refuse a rule that none of these rows has."""
    recorded = {name for board in boards for name in board.rules}
    if rule not in recorded and rule not in RULES:
        raise unknown_rule(rule, recorded)
    runs = (run for row in rows for cell in row.runs.values() for run in cell)
    if any(rule in run.record.selections for run in runs):
        return
    if lines := unrecorded_lines(rows, rule, results_dir):
        raise UsageError("\n".join(map(printable, lines)))


def _finished(row: Row) -> list[StoredRun]:
    return [run for runs in row.runs.values() for run in runs if run.done]


def _gave_no_score(run: StoredRun, rule: RuleName) -> bool:
    """Then to make it again would change nothing."""
    return rule in run.record.rule_code and rule not in run.record.selections and rule not in run.outdated_rules


def _lacking_seeds(row: Row, rule: RuleName) -> dict[Task, list[int]]:
    def lacks(run: StoredRun) -> bool:
        return run.done and rule not in run.record.selections and not _gave_no_score(run, rule)

    by_task = {task: sorted({run.record.seed for run in filter(lacks, runs)}) for task, runs in row.runs.items()}
    return {task: seeds for task, seeds in by_task.items() if seeds}


def _plugin_option(rule: RuleName, private: bool) -> str:
    if rule in RULES and rule not in plugin_rules():
        return ""
    code = getattr(plugin_rules().get(rule), "__code__", None)
    if code is None or not Path(code.co_filename).is_file():  # then only the reader knows where it is
        return " --plugin FILE"
    file = Path(code.co_filename)
    elsewhere = file.name if private else str(file)
    return f" --plugin {shlex.quote(os.path.relpath(file) if file.is_relative_to(Path.cwd()) else elsewhere)}"
