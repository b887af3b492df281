"""Splitting the tables and figures that would be too small to read if they were shrunk to fit on paper."""

from dataclasses import replace

from mudabench.report.document import Entry, Figure, Table

STACKED = ("summary", "cost")  # These tables' headings are much wider than their figures, so they take several lines.
# LaTeX shrinks a table to the width of the paper, so a table that is wider than this many characters is split.
_WIDEST = 160
_WIDEST_OVERALL = 125
_GAP = 2
_MOST_PANELS = 12


def _with_columns(table: Table, columns: list[int]) -> Table:
    def kept(row: list[Entry]) -> list[Entry]:
        return [row[column] for column in columns]

    header = [table.header[column] for column in columns]
    return replace(table, header=header, rows=[kept(row) for row in table.rows])


def narrow_tables(table: Table) -> list[Table]:
    """Split a wide table into several.

    Each has the rows' names and as many figures as fit, and the first has the notes.
    """
    if table.kind == "confusion":  # A matrix is read as a whole, so it is set closely and shrunk instead.
        return [table]
    implied = table.common_aside
    widths = []
    for place, heading in enumerate(table.header):
        texts = [row[place].text + row[place].aside_without(implied) for row in table.rows]
        heading_lines = heading.split(", ") if table.kind in STACKED else [heading]
        widths.append(_GAP + max(len(text) for text in [*heading_lines, *texts]))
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


def short_figures(figure: Figure) -> list[Figure]:
    """Split a figure with many panels into several. The first has the caption."""
    panels = figure.panels
    continued = replace(figure, title=f"{figure.title}, continued", caption=f"{figure.title}, continued.")
    return [
        replace(continued if start else figure, panels=panels[start : start + _MOST_PANELS])
        for start in range(0, len(panels), _MOST_PANELS)
    ]
