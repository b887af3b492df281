"""The entries, captions and notes that several tables share."""

from collections.abc import Iterable, Mapping, Sequence

from mudabench.analysis.measures.ceiling import unanswerable_shares
from mudabench.analysis.measures.cost import unequal_samples
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.ranking.versions import HiddenVersions
from mudabench.analysis.significance.contrasts import Contrast
from mudabench.analysis.significance.statistics import Sample, podium
from mudabench.catalog.benchmarks import dataset_title
from mudabench.catalog.methods import DEVELOPED_ON
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName, setting_text, settings_text
from mudabench.core.spelling import look_up
from mudabench.core.text import counted, joined_with_and, some_of
from mudabench.protocols.conditions import titles
from mudabench.protocols.metrics import ACCURACY, METRICS
from mudabench.protocols.rules import LAST, rule_named
from mudabench.report.document import Entry

MISSING = "–"
NO_TEST = "No test is made."
MARKS = "Bold: the best mean in its column. Underlined: the second best."
CEILING_NOTE = (
    "The ceiling learns from the target's own labels alone: from its training part, or else in five folds, each "
    "predicted by the model that did not see it. It is never ranked or tested, and a method can pass it."
)
_SINGLE_BEST_NOTE = (
    "Single best names the source with the best mean. That choice uses target labels, on the very seeds that are "
    "reported and tested, which favours it."
)
_OPTIMIZER_NAMES = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}


def caption(boards: Sequence[Board], what: str, rule: RuleName, test: str = NO_TEST) -> str:
    """Return a caption with all that a reader needs to quote the table on its own.

    `rule` is a selection rule, or "each" if each column has its own, "each row" if each row has, or "none".
    """
    seeds = sorted({seed for board in boards for seed in board.seeds})
    title = shared_title(boards)
    if rule == "none":
        selection = "Selection: none."
    elif rule in ("each", "each row"):
        place = "column" if rule == "each" else "row"
        selection = f"Selection: as each {place} says; oracle uses target labels.{_metric_note(boards[0])}"
    else:
        selection = selection_note(boards[0], rule)
    if rule != "none":
        what = with_metric(what, boards[0])
    return f"{what}: {title}. {counted(len(seeds), 'seed')} ({seeds_text(seeds)}). {budget(boards)} {selection} {test}"


def with_metric(what: str, board: Board) -> str:
    """Replace the first "accuracy" in a text with the name of the board's metric."""
    return what.replace("accuracy", METRICS[board.metric].title, 1)


def selection_note(board: Board, rule: RuleName) -> str:
    return f"Selection: {rule} ({rule_named(rule).meaning}).{_metric_note(board)}"


def budget(boards: Sequence[Board]) -> str:
    """Return the sentence that gives the boards' steps, batch size and optimiser."""
    recipe = boards[0].spec.recipe
    return f"Budget: {counted(recipe.steps, 'step')}, batch {recipe.batch_size} per domain, {_optimizers(boards)}."


def shared_title(boards: Sequence[Board], *more: str) -> str:
    """Return the first board's title, with only the conditions that all the boards have."""
    by_board = [titles(board.conditions) for board in boards]
    shared = [title for title in by_board[0] if all(title in others for others in by_board)]
    return boards[0].title_with(*shared, *more)


def _metric_note(board: Board) -> str:
    if board.metric == ACCURACY:
        return ""
    return f" Metric: {METRICS[board.metric].meaning}; the oracle still picks its evaluation point by plain accuracy."


def _optimizers(boards: Sequence[Board]) -> str:
    """Describe the recipe's optimiser, and those of the methods that bring their own."""
    recipe = boards[0].spec.recipe
    text = f"{_OPTIMIZER_NAMES[recipe.optimizer]} at learning rate {setting_text(recipe.lr)}"
    changed = recipe.model_dump(include={"lr_schedule", "warmup", "clip_norm"}, exclude_defaults=True)
    if changed:
        text += f" ({settings_text(changed, ', ')})"
    declared = dict.fromkeys(optimizer for board in boards for optimizer in board.own_optimizers)
    if declared:
        text += f", except for what a method trains with its own optimiser ({'; '.join(declared)})"
    return text


def seeds_text(seeds: Sequence[int]) -> str:
    """List the seeds. More than three in an unbroken series are written as a range."""
    unbroken = len(seeds) > 3 and seeds[-1] - seeds[0] == len(seeds) - 1
    return f"{seeds[0]} to {seeds[-1]}" if unbroken else ", ".join(map(str, seeds))


def words(text: str) -> Entry:
    """Return an entry that holds text and no figure."""
    return Entry(text=text)


def names(row: Row) -> list[Entry]:
    """Return the two entries that begin a row: its protocol and its label."""
    return [words(row.standard), Entry(text=row.label, names=row)]


def sample_entry(sample: Sample, *asides: str, digits: int = 1) -> Entry:
    """Return an entry with the mean ± SD. Its aside has the number of seeds, followed by `asides`."""
    spread = "" if sample.sd is None else f" ± {sample.sd:.{digits}f}"
    return Entry(
        text=f"{sample.mean:z.{digits}f}{spread}".replace("-", "−"),
        aside=", ".join([f"n={sample.n}", *asides]),
        value=sample.mean,
        sd=sample.sd,
        n=sample.n,
    )


def cell_entry(board: Board, row: Row, task: Task, rule: RuleName) -> Entry:
    """Return the entry for a row on one task: its figure, or the reason why it has none."""
    if task not in row.runs:
        return words("not run")
    cell = row.cell(task, rule)
    failed = [f"{cell.failed} failed"] if cell.failed else []
    source = [f"from {look_up(board.description.domains, cell.source) or cell.source}"] if cell.source else []
    if cell.sample:
        entry = sample_entry(cell.sample, *source, *failed)
    elif failed:
        entry = words(failed[0])
    else:
        entry = words("not recorded" if row.trials == 1 else "trials missing")
    entry.opens = (row, task)
    return entry


def average_entry(row: Row, tasks: Sequence[Task], rule: RuleName) -> Entry:
    """Return the entry for a row's average over the tasks, or the reason why it has none."""
    if average := row.average(tasks, rule):
        entry = sample_entry(average)
        entry.opens = (row, *tasks)
        entry.rule = rule
        return entry
    if all(row.cell(task, rule).sample for task in tasks):
        return words("no common seed")
    return words("not recorded" if row.trials == 1 and row.common_seeds(tasks, LAST) else "incomplete")


def accuracy_entries(board: Board, row: Row, rule: RuleName) -> list[Entry]:
    """Return a row's entry for each task, followed by its average."""
    return [*(cell_entry(board, row, task, rule) for task in board.tasks), average_entry(row, board.tasks, rule)]


def marked_entries(board: Board, rows: Sequence[Row], rule: RuleName) -> dict[Row, list[Entry]]:
    """Return each row's accuracy entries, with the best two of each column emphasised."""
    lines = {row: accuracy_entries(board, row, rule) for row in rows}
    tasks_by_column = [[task] for task in board.tasks] + [board.tasks]
    for column, tasks in enumerate(tasks_by_column):
        marks = podium([row.average(tasks, rule) for row in rows])
        for row, mark in zip(rows, marks, strict=True):
            lines[row][column].emphasis = mark
    return lines


def signed(value: float, digits: int = 1) -> str:
    """Format a number with its sign, using a true minus sign."""
    return f"{value:+z.{digits}f}".replace("-", "−")


def difference_entry(value: float | None, otherwise: str = MISSING) -> Entry:
    return words(otherwise) if value is None else Entry(text=signed(value), value=value)


def gain_entry(gain: float) -> Entry:
    """Return the entry for a gain over the baseline, which the page colours."""
    return Entry(text=signed(gain), value=gain, is_gain=True)


def points(gain: float) -> str:
    """Format the size of a gain, with a second decimal if it is under 0.1."""
    digits = 1 if abs(gain) >= 0.1 else 2
    return f"{abs(gain):.{digits}f} points"


def p_text(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    if 0.0495 <= p < 0.05:  # this would round to 0.050, which does not read as significant
        return "<0.05"
    return f"{p:.3f}"


def p_entry(test: Contrast) -> Entry:
    """Return the entry for a test: Holm's p-value, or the reason why there is none."""
    if test.p_holm is None:
        return words(str(test.difference.untestable))
    return Entry(text=p_text(test.p_holm), value=test.p_holm)


def why_untested(test: Contrast) -> str:
    if test.difference.untestable == "one seed":
        return "one seed allows no test"
    return f"{'the gap never' if test.paired else 'neither'} varies, so no test is possible"


def baseline_notes(baselines: Mapping[str, Row | None]) -> list[str]:
    """Return a note that names the baselines of a table that joins several others.

    `baselines` maps the name of each of those tables to its baseline.
    """
    known = {place: row.name for place, row in baselines.items() if row}
    by_baseline = group_by(known, known.__getitem__)
    if not by_baseline:
        return []
    usual, *others = sorted(by_baseline, key=lambda name: -len(by_baseline[name]))
    exceptions = "".join(f", but {name} for {'; '.join(by_baseline[name])}" for name in others)
    return [f"The baseline is {usual}{exceptions}."]


def advantage_notes(rows: Iterable[Row]) -> list[str]:
    """Return notes on the rows that target labels have helped: single-best, and our own methods."""
    rows = list(rows)
    notes = [_SINGLE_BEST_NOTE] if any(row.protocol == "single-best" for row in rows) else []
    for method in dict.fromkeys(row.method.name for row in rows if row.is_own_method):
        datasets = joined_with_and([dataset_title(name) for name in DEVELOPED_ON[method]])
        notes.append(
            f"{method.capitalize()} is mudabench's own method. Being developed with target labels in view favours it "
            f"on {datasets}."
        )
    return notes


def search_notes(rows: Sequence[Row]) -> list[str]:
    """Return a note if the rows had different numbers of trials.

    It names rows and not methods, since the plain row of a searched method had no search.
    """
    by_trials = group_by(rows, lambda row: row.trials)
    if len(by_trials) < 2:
        return []
    budgets = [
        f"{trials} trials for {some_of([row.name for row in by_trials[trials]])}"
        for trials in sorted(by_trials, reverse=True)
        if trials > 1
    ]
    if 1 in by_trials:
        budgets.append("no search for any other row")
    return [f"Unequal searches: {'; '.join(budgets)}."]


def sample_notes(rows: Sequence[Row]) -> list[str]:
    """Return a note with the samples that each row drew, if equal steps gave the rows very unequal numbers."""
    drawn = unequal_samples(rows)
    if not drawn:
        return []
    by_count = group_by(sorted(drawn, key=drawn.__getitem__), drawn.__getitem__)
    counts = [f"{count:,} by {', '.join(row.name for row in alike)}" for count, alike in by_count.items()]
    return [f"Unequal samples, drawn for training in one run: {'; '.join(counts)}."]


def unanswerable_warnings(board: Board) -> list[str]:
    """Return a warning if some of the target belongs to classes that no source has."""
    if not (shares := unanswerable_shares(board)):
        return []
    places = " and ".join(f"{share:.1f}% on {task.label}" for task, share in shares.items())
    return [
        f"Warning: samples of classes that no source has count as wrong, and they are {places}. "
        "To score them as one class, unknown, which a method may answer, run with --unknown 0."
    ]


def version_warnings(hidden: Mapping[str, HiddenVersions]) -> list[str]:
    """Return a warning for each later version of a plug-in that is hidden because all its runs failed."""
    return [
        f"Warning: every run of a later version of the plug-in {name} ({version}) failed, so an earlier one is shown."
        for name, versions in hidden.items()
        for version in versions.failed
    ]


def version_notes(hidden: Mapping[str, HiddenVersions]) -> list[str]:
    """Return a note for each plug-in whose earlier versions are hidden."""
    return [
        f"Not shown: {counted(len(earlier), 'earlier version')} of the plug-in {name} ({', '.join(earlier)}). "
        "The CSV report keeps them all."
        for name, (earlier, _) in hidden.items()
        if earlier
    ]


def interval_text(low: float, high: float) -> str:
    return f"{signed(low, 2)} to {signed(high, 2)}"
