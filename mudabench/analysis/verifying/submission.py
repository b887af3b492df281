"""The check that a bundle keeps the rules for joining the leaderboard. docs/contributing.md lists the rules."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mudabench.analysis.ranking.boards import Board, build_boards, footing
from mudabench.analysis.ranking.rows import Row, by_source
from mudabench.core.grouping import group_by
from mudabench.core.names import setting_text
from mudabench.core.spelling import name_key
from mudabench.core.text import counted, some_of
from mudabench.plugins.file_digest import plugin_digests
from mudabench.protocols.conditions import in_force, orders_sources, titles
from mudabench.store.stored_run import StoredRun

FEWEST_SEEDS = 3

_TaskLabels = dict[tuple[str, ...], str]


def broken_rules(submitted: Sequence[StoredRun], published: Sequence[StoredRun], methods_dir: Path) -> list[str]:
    """Return a sentence for each rule that the submitted runs break."""
    tables = build_boards(published, newest_and=None)
    broken = list(_code_problems(submitted, published, methods_dir))
    for board in build_boards(submitted, newest_and=None):
        for row in board.rows_and_ceilings:
            broken += _seed_problems(row, board)
        table = next((table for table in tables if _table_key(table) == _table_key(board)), None)
        if table:
            broken += _joining_problems(board, table)
        else:
            broken.append(f"{board.title} joins no published table. {_describe_nearest_table(board, tables)}")
    return list(dict.fromkeys(broken))


def _code_problems(submitted: Sequence[StoredRun], published: Sequence[StoredRun], methods_dir: Path) -> Iterator[str]:
    """Describe each method that has several versions, lacks its file, or takes the name of a published method."""
    files = plugin_digests(methods_dir)
    taken = group_by((run.record.spec.method for run in published), lambda method: method.name)
    by_name = group_by((run.record.spec.method for run in submitted), lambda method: method.name)
    for name, methods in by_name.items():
        digests = {method.source_digest for method in methods}
        if len(digests) > 1:
            versions = ", ".join(sorted((digest or "built-in")[:8] for digest in digests))
            yield (
                f"{name} is here in {len(digests)} versions ({versions}), and a submission has one. "
                f"Keep the final one, with `bundle --method {name}@HASH`"
            )
        for digest in sorted(digest for digest in digests if digest and digest not in files):
            yield (
                f"The code of {name}@{digest[:8]} is not in {methods_dir}: no file there has its hash. "
                "Put the plug-in there as it was run, with its own modules, or run it again from there"
            )
        published_digests = {method.source_digest for method in taken.get(name, [])}
        if published_digests - digests:
            yield f"The name {name} is already published for other code. Register yours under another name"


def _seed_problems(row: Row, board: Board) -> Iterator[str]:
    """Describe what is wrong with a row's seeds: too few, not counted up from 0, or not finished.

    A seed that diverged counts as finished, since it has to be left in. One that crashed has no outcome yet.
    """
    tried = {run.record.seed for run in row.all_runs}
    if len(tried) < FEWEST_SEEDS:
        yield f"{row.name} has {counted(len(tried), 'seed')} in {board.title}, and needs {FEWEST_SEEDS} or more"
    elif tried != set(range(len(tried))):
        seeds = some_of([str(seed) for seed in sorted(tried)], 10)
        yield f"{row.name} has the seeds {seeds} in {board.title}. They must count up from 0, with none left out"
    for task, runs in row.runs.items():
        for source, group in by_source(runs).items():
            ended = group_by((run for run in group if run.record.status != "crashed"), lambda run: run.record.seed)
            missing = [str(seed) for seed in sorted(tried) if len(ended.get(seed, [])) < row.trials]
            if missing:
                where = f"{task.label} from {source}" if source else task.label
                yield f"{row.name} has not finished seed {some_of(missing)} on {where} in {board.title}"


def _joining_problems(board: Board, table: Board) -> Iterator[str]:
    """Describe what keeps a submitted board's rows out of the published table: their names, tasks or labels."""
    needed = _columns(table)
    published = {_unqualified_name(row) for row in table.rows_and_ceilings}
    for row in board.rows_and_ceilings:
        if _unqualified_name(row) in published:
            yield f"{row.name} is already published in {table.title}. Leave it out, with `bundle --method`"
            continue
        ran = _columns(board, row)
        missing = [label for column, label in needed.items() if column not in ran]
        extra = [label for column, label in ran.items() if column not in needed]
        if missing:
            yield f"{row.name} lacks tasks of {table.title}: {'; '.join(missing)}"
        if extra:
            yield f"{row.name} has tasks that {table.title} lacks: {'; '.join(extra)}. Leave them out"
    labels = {name_key(run.record.spec.target): run.record.labels_digest for run in table.runs if run.done}
    for record in (run.record for run in board.runs if run.done):
        if labels.get(name_key(record.spec.target), record.labels_digest) != record.labels_digest:
            yield f"Its runs on {record.spec.target} were scored on other labels than those of {table.title}"


def _table_key(board: Board) -> tuple[object, ...]:
    """Return a key that a submitted board shares with the published table that it belongs in."""
    return footing(board.spec), in_force(board.spec), len(board.tasks[0].sources), board.labelled


def _unqualified_name(row: Row) -> str:
    """Return the row's name without its qualifiers, such as a version or a hash."""
    return row.name.removesuffix("".join(f"@{qualifier}" for qualifier in row.qualifiers))


def _columns(board: Board, row: Row | None = None) -> _TaskLabels:
    """Return the labels of the board's tasks, or of one row's. The keys do not depend on how domains are spelled."""
    arrange = list if orders_sources(board.conditions) else sorted
    tasks = board.tasks if row is None else list(row.runs)
    return {(name_key(task.target), *arrange(map(name_key, task.sources))): task.label for task in tasks}


def _describe_nearest_table(board: Board, tables: Sequence[Board]) -> str:
    """Say which published table is most like the board, and how the two differ."""

    def traits(each: Board) -> dict[str, str]:
        spec = each.spec
        return {
            "data": spec.data[:8],
            "track": spec.track,
            "backbone": spec.backbone,
            "weights": (spec.weights or "none")[:8],
            "conditions": ", ".join(titles(each.conditions)) or "none",
            "sources": str(len(each.tasks[0].sources)),
            **{name: setting_text(value) for name, value in spec.recipe},
        }

    ours = traits(board)

    def differences(table: Board) -> list[str]:
        return [f"{name} {value} (here {ours[name]})" for name, value in traits(table).items() if value != ours[name]]

    dataset = board.description.dataset
    alike = [table for table in tables if table.description.dataset == dataset or table.spec.data == board.spec.data]
    if not alike:
        return f"The leaderboard has {', '.join(dict.fromkeys(table.description.dataset for table in tables))}"
    nearest = min(alike, key=lambda table: len(differences(table)))
    return f"The nearest is {nearest.title}, with {', '.join(differences(nearest)) or 'a labelled target'}"
