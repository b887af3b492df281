"""The curve of accuracy against a condition, such as the number of sources."""

from mudabench.analysis.ranking.line_up import LineUp
from mudabench.protocols.metrics import METRICS
from mudabench.report.document import Figure, Panel, Series, Table


def condition_curve(lined_up: LineUp, table: Table) -> Figure | None:
    """Draw the averages of a side-by-side table against its condition, or return None if it has none."""
    positions = [lined_up.position(column) for column in lined_up.columns]
    series = []
    for row, line in zip(table.named_rows, table.rows, strict=True):
        label = f"{row.label}, {row.protocol}"
        means = Series(shape="line", label=label, x=[], y=[])
        bars = Series(shape="spans", label=label, x=[], y=[])
        averages = line[table.text_columns :: 2]  # Each is followed by its gain.
        for position, average in zip(positions, averages, strict=True):
            if average.value is None:
                continue
            means.x.append(position)
            means.y.append(average.value)
            if average.sd:
                bars.x += [position, position]
                bars.y += [average.value - average.sd, average.value + average.sd]
        if means.x:
            series += [means, Series(shape="dots", label=label, x=means.x, y=means.y), bars]
    if not series:
        return None
    condition = lined_up.condition
    metric = METRICS[lined_up.columns[0][0].metric]
    bars_note = "Bars: ± SD over seeds."
    if any(len(column) > 1 for column in lined_up.columns):
        bars_note = "Bars: ± SD over the draws where a point has several, and otherwise over seeds."
    return Figure(
        kind="curve",
        title=f"{metric.heading} against the {condition.noun}",
        caption=f"{table.caption} {bars_note}",
        panels=[Panel(title="", x_label=condition.axis, y_label=f"{metric.title} (%)", series=series)],
        rule=table.rule,
        scored_rows=table.named_rows,
        under_table=table.kind,
    )
