"""A table in each format that the page hands out. The page only picks and orders the rows, and escapes nothing."""

from dataclasses import replace

from mudabench.report.document import Table
from mudabench.report.formats import csv, latex, markdown

_WHOLE = "Marks, ranks and corrections are among all the rows on the page, whichever of them are shown here."
# In characters. LaTeX shrinks a table to the width of the paper, so a wider one is split.
_WIDEST, _WIDEST_OVERALL = 160, 125
_GAP = 2

ExportPart = tuple[str, list[str], str]  # what comes before the rows, a line for each row, and what comes after


def exports(table: Table) -> dict[str, list[ExportPart]]:
    if table.kind in ("leaderboard", "ablation", "overall", "other-tables", "draws"):
        table = replace(table, notes=[*table.notes, _WHOLE])
    header, *records = csv.table_lines(table)
    headings, alignment, *lines = markdown.grid(table).split("\n")
    notes = "".join(f"\n{markdown.escape(note)}\n" for note in table.footnotes).rstrip()
    return {
        "csv": [(header, records, "")],
        "md": [(f"{markdown.escape(table.caption)}\n\n{headings}\n{alignment}", lines, notes)],
        "tex": list(map(latex.table_parts, _narrow_tables(table))),
    }


def _narrow_tables(table: Table) -> list[Table]:
    """Each has the names, and as many of the figures as fit. The first has the notes."""
    implied = table.common_aside
    widths = [
        _GAP + max([len(heading), *(len(row[place].text + row[place].aside_without(implied)) for row in table.rows)])
        for place, heading in enumerate(table.header)
    ]
    names = list(range(table.text_columns))
    blocks = [list(names)]
    for place in range(table.text_columns, len(table.header)):
        width = sum(widths[column] for column in (*blocks[-1], place))
        if blocks[-1] != names and width > (_WIDEST_OVERALL if table.conditions else _WIDEST):
            blocks.append(list(names))
        blocks[-1].append(place)
    first, *rest = (
        replace(table, header=[table.header[i] for i in block], rows=[[row[i] for i in block] for row in table.rows])
        for block in blocks
    )
    caption = f"{table.title}, continued."
    return [first, *(replace(part, caption=caption, headline="", remarks=[], warnings=[], notes=[]) for part in rest)]
