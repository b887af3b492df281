"""Which tables and figures a set of runs gets, and in what order."""

from collections.abc import Iterator, Sequence

from mudabench.errors import UsageError
from mudabench.grouping import group_by
from mudabench.names import RULES, Rule
from mudabench.report.boards import Board, build_boards, conditions
from mudabench.report.document import Document, Figure, Section, Table
from mudabench.report.figures import embedding, outcomes, training
from mudabench.report.tables.heads import heads_table
from mudabench.report.tables.leaderboard import ablation_table, leaderboard
from mudabench.report.tables.published import published_tables
from mudabench.report.tables.selection import grid_table, selection_table
from mudabench.report.tables.shift import shift_tables
from mudabench.report.tables.unlabelled import unlabelled_table
from mudabench.report.tables.wording import why_absent
from mudabench.store.results import Results


def compose(results: Results, selection: Rule, *, every_rule: bool, with_figures: bool) -> Document:
    boards = build_boards(results.runs)
    recorded = [rule for rule in RULES if any(rule in board.rules for board in boards)]
    if selection not in recorded:
        raise UsageError(why_absent(selection))
    rules = recorded if every_rule else [selection]

    sections = []
    for alike in group_by(boards, lambda board: conditions(board.spec)).values():
        sections += [_board_section(board, rules, selection, with_figures) for board in alike]
        if shifted := [board for board in alike if board.labelled and board.spec.shift != "none"]:
            sections.append(_shift_section(shifted, [board for board in alike if board.spec.shift == "none"], rules))
    damage = [line for run in results.runs for line in run.damage]
    return Document(
        sections=sections,
        selection=selection,
        rules=rules,
        run_count=len(results.runs),
        problems=[*results.left_out, *damage],
    )


def _board_section(board: Board, rules: Sequence[Rule], selection: Rule, with_figures: bool) -> Section:
    present = [rule for rule in rules if rule in board.rules]
    tables: list[Table | None] = [
        unlabelled_table(board, task, rule) for rule in present for task in board.tasks if not board.labelled
    ]
    if board.labelled:
        tables += [build(board, rule) for build in (leaderboard, heads_table, ablation_table) for rule in present]
        tables.append(selection_table(board))
    tables += [grid_table(board), *(published_tables(board) if board.labelled else [])]
    return Section(
        title=board.title,
        tables=[table for table in tables if table],
        figures=list(_figures(board, selection if selection in board.rules else "last")) if with_figures else [],
        absent={rule: why_absent(rule) for rule in rules if rule not in present},
    )


def _shift_section(shifted: Sequence[Board], unshifted: Sequence[Board], rules: Sequence[Rule]) -> Section:
    present = [rule for rule in rules if rule in shifted[0].rules]
    return Section(
        title=shifted[0].title_with("category shifts side by side"),
        tables=[table for rule in present for table in shift_tables(shifted, unshifted, rule)],
        absent={rule: why_absent(rule) for rule in rules if rule not in present},
    )


def _figures(board: Board, rule: Rule) -> Iterator[Figure]:
    if board.labelled:
        yield from outcomes.forest(board, rule)
        yield from training.convergence(board)
        yield from outcomes.sensitivity(board, rule)
        yield from outcomes.per_class_accuracy(board, rule)
        yield from training.head_convergence(board)
    else:
        yield from outcomes.predicted_classes(board, rule)
    yield from training.pseudo_labels(board)
    yield from training.losses(board)
    yield from embedding.embeddings(board)
