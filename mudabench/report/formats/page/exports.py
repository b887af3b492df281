"""A table in each format that the page can export.

The text is prepared here, so the page's scripts only pick and order the rows, and escape nothing.
"""

from dataclasses import replace

from mudabench.report.document import Entry, Table
from mudabench.report.formats import csv, latex, markdown

_WHOLE = "Marks, ranks and corrections are among all the rows on the page, whichever of them are shown here."
# LaTeX shrinks a table to the width of the paper, so a table that is wider than this many characters is split.
_WIDEST = 160
_WIDEST_OVERALL = 125
_GAP = 2

ExportPart = tuple[str, list[str], str]  # what comes before the rows, a line for each row, and what comes after


def exports(table: Table) -> dict[str, list[ExportPart]]:
    """Return the table as CSV, Markdown and LaTeX, by file extension. A wide table has several parts in LaTeX."""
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


def _with_columns(table: Table, columns: list[int]) -> Table:
    def kept(row: list[Entry]) -> list[Entry]:
        return [row[column] for column in columns]

    header = [table.header[column] for column in columns]
    return replace(table, header=header, rows=[kept(row) for row in table.rows])


def _narrow_tables(table: Table) -> list[Table]:
    """Split a wide table into several.

    Each has the rows' names and as many figures as fit, and the first has the notes.
    """
    implied = table.common_aside
    widths = []
    for place, heading in enumerate(table.header):
        texts = [row[place].text + row[place].aside_without(implied) for row in table.rows]
        widths.append(_GAP + max(len(text) for text in [heading, *texts]))
    widest = _WIDEST_OVERALL if table.conditions else _WIDEST
    names = list(range(table.text_columns))
    blocks = [list(names)]
    for place in range(table.text_columns, len(table.header)):
        width = sum(widths[column] for column in (*blocks[-1], place))
        if blocks[-1] != names and width > widest:
            blocks.append(list(names))
        blocks[-1].append(place)
    first, *rest = (_with_columns(table, block) for block in blocks)
    caption = f"{table.title}, continued."
    return [first, *(replace(part, caption=caption, headline="", remarks=[], warnings=[], notes=[]) for part in rest)]
