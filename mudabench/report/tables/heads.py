"""The table of the accuracy of each source's classifier, as in MFSAN's Table 4."""

from mudabench.analysis.measures.heads import gap_between_heads, head_average, mean_of_heads, one_head
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.core.names import RuleName
from mudabench.core.spelling import name_key
from mudabench.protocols.metrics import METRICS
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING, accuracy_entries, caption, sample_entry, words


def heads_table(board: Board, rule: RuleName) -> Table | None:
    """Return the table of each head's accuracy, or None if no row has a head for each source."""
    columns = [[task] for task in board.tasks] + [board.tasks]
    lines = []
    for row in headline_rows(board):
        heads = {name_key(head) for run in row.counted_runs(board.tasks, rule) for head in run.record.heads}
        if not heads:
            continue
        measures = {f"{head} head": one_head(head) for head in board.description.domains if name_key(head) in heads}
        measures |= {"Mean of heads": mean_of_heads, "Gap between heads": gap_between_heads}
        for name, measure in measures.items():
            samples = [head_average(row, tasks, rule, measure) for tasks in columns]
            figures = [sample_entry(sample) if sample else words(MISSING) for sample in samples]
            lines.append([Entry(text=row.label, names=row), words(name), *figures])
        lines.append([Entry(text=row.label, names=row), words("Combined"), *accuracy_entries(board, row, rule)])
    if not lines:
        return None
    return Table(
        kind="heads",
        short_title="Classifiers",
        title=f"{METRICS[board.metric].heading} of each classifier",
        caption=caption([board], "Target accuracy (%) of each source's classifier, and of their combination", rule),
        header=["Method", "Classifier", *(task.label for task in board.tasks), "Avg"],
        rows=lines,
        notes=["A head is named after its source. Gap: the best head less the worst, within each seed."],
        rule=rule,
    )
