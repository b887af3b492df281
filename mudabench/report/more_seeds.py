"""The advice given when a published row has fewer seeds than the row that it is tested against."""

from pathlib import Path

from mudabench.analysis.significance.contrasts import Shortfall
from mudabench.core.text import counted
from mudabench.report.commands import row_commands


def shortfall_note(short: Shortfall) -> str:
    """Return a note on how many seeds the published row has, and whether that is what limits the test."""
    has = f"{short.row.name} has {counted(short.seeds, 'seed')} to the {short.other_seeds} of {short.other.name}"
    if short.seeds == 1:
        return f"{has}. Its one published seed is what limits the test: it allows none."
    if short.share is None:
        return f"{has}."
    if short.share > 0.5:
        return f"{has}. Its published seeds are what limits the test: they give {short.share:.0%} of the variance."
    return f"{has}. Its published seeds give {short.share:.0%} of the variance, so they are not the test's main limit."


def advice_lines(note: str, command: str) -> list[str]:
    """Return the lines that print a note, and its command if there is one."""
    if not command:
        return [note] if note else []
    return [note, "This trains only its missing seeds, which then join its row:", f"  {command}"]


def seed_command(short: Shortfall, results_dir: str | Path) -> str:
    """Return a command that trains only the missing seeds. Those runs have the row's spec, and so join the row."""
    return " && ".join(row_commands(short.row, short.missing, results_dir))
