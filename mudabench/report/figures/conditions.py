"""The curve of accuracy against a condition, such as the number of sources."""

from collections.abc import Mapping

from mudabench.analysis.ranking.line_up import LineUp
from mudabench.core.names import RuleName
from mudabench.core.text import counted
from mudabench.protocols.metrics import METRICS
from mudabench.report.document import Entry, Figure, Panel, Series, Table
from mudabench.report.tables.wording import caption


def condition_curve(lined_up: LineUp, table: Table, rule: RuleName) -> Figure | None:
    """Draw the averages of a side-by-side table against its condition, or return None if it has none."""
    positions = [lined_up.position(column) for column in lined_up.columns]
    measured = []
    for row, line in zip(table.named_rows, table.rows, strict=True):
        averages = line[table.text_columns :: 2]  # Each is followed by its gain.
        # A count of all the sources has the same position as the plain runs, which come last and are the ones drawn.
        points = {x: average for x, average in zip(positions, averages, strict=True) if average.value is not None}
        if points:
            measured.append((row, points))
    if not measured:
        return None
    # Lone points would hide the lines, and the table has them.
    drawn = [(row, points) for row, points in measured if len(points) > 1] or measured
    series = [each for row, points in drawn for each in _line_with_bars(f"{row.label}, {row.protocol}", points)]
    condition = lined_up.condition
    boards = list(lined_up.tasks)
    metric = METRICS[boards[0].metric]
    tasks = counted(len(lined_up.tasks[boards[0]]), "task")
    what = f"Target accuracy (%) under each {condition.noun}, averaged over {tasks}"
    note = "Bars: ± SD over seeds."
    if any(len(column) > 1 for column in lined_up.columns):
        note = "Bars: ± SD over the draws where a point has several, and otherwise over seeds."
    if len(drawn) < len(measured):
        note += " Rows with only one point are not drawn."
    return Figure(
        kind="curve",
        title=f"{metric.heading} against the {condition.noun}",
        caption=f"{caption(boards, what, rule)} {note}",
        panels=[Panel(title="", x_label=condition.axis, y_label=f"{metric.title} (%)", series=series)],
        rule=rule,
        scored_rows=[row for row, _ in drawn],
        under_table=table.kind,
    )


def _line_with_bars(label: str, averages: Mapping[float, Entry]) -> list[Series]:
    """Return one row's line, its dots, and its bars of one SD."""
    means = Series(shape="line", label=label, x=[], y=[])
    bars = Series(shape="spans", label=label, x=[], y=[])
    for position, average in averages.items():
        assert average.value is not None
        means.x.append(position)
        means.y.append(average.value)
        if average.sd:
            bars.x += [position, position]
            bars.y += [average.value - average.sd, average.value + average.sd]
    return [means, Series(shape="dots", label=label, x=means.x, y=means.y), bars]
