"""A table in each format that the page hands out. The page only picks and orders the rows, and escapes nothing."""

from dataclasses import replace

from mudabench.report.document import Table
from mudabench.report.formats import csv, latex, markdown

_WHOLE = "Marks, ranks and corrections are those of the whole table, whichever of its rows are shown."


def exports(table: Table) -> dict[str, tuple[str, list[str], str]]:
    """By format: what comes before the rows, a line for each row, and what comes after."""
    if table.kind in ("leaderboard", "ablation", "overall"):
        table = replace(table, notes=[*table.notes, _WHOLE])
    header, *records = csv.table_lines(table)
    headings, alignment, *lines = markdown.grid(table).split("\n")
    return {
        "csv": (header, records, ""),
        "md": (
            f"{markdown.escape(table.caption)}\n\n{headings}\n{alignment}",
            lines,
            "".join(f"\n{markdown.escape(note)}\n" for note in table.footnotes).rstrip(),
        ),
        "tex": latex.table_parts(table),
    }
