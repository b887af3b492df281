"""Which tables and figures a set of runs gets, and in what order."""

import logging
from collections.abc import Callable, Iterator, Sequence

from mudabench.analysis.ranking.boards import Board, build_boards, footing
from mudabench.analysis.ranking.data_notes import finding_notes, leak_warnings
from mudabench.analysis.ranking.draws import group_draws
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.protocols.conditions import CATEGORY_SHIFT, CONDITIONS, Condition, titles
from mudabench.protocols.rules import LAST, in_order, not_recorded
from mudabench.report.document import Document, Figure, Place, Section, Table
from mudabench.report.figures import embedding, outcomes, training
from mudabench.report.figures.looks import share_looks
from mudabench.report.places import Places
from mudabench.report.tables.category_shift import shift_tables
from mudabench.report.tables.class_mix import class_mix_table
from mudabench.report.tables.cost import cost_table
from mudabench.report.tables.draws import draws_table, draws_title
from mudabench.report.tables.heads import heads_table
from mudabench.report.tables.leaderboard import ablation_table, leaderboard
from mudabench.report.tables.overall import overall_tables
from mudabench.report.tables.published import published_tables
from mudabench.report.tables.reproduction import reproduction_table
from mudabench.report.tables.search import search_table
from mudabench.report.tables.selection import grid_table, selection_table
from mudabench.report.tables.side_by_side import side_by_side_table
from mudabench.report.tables.unlabelled import unlabelled_table
from mudabench.report.tables.unrecorded import require_recorded, unrecorded_note
from mudabench.report.tables.wording import advantage_notes, version_notes, version_warnings
from mudabench.store.results import Results

log = logging.getLogger(__name__)


def compose(
    results: Results, selection: RuleName, *, every_rule: bool, with_figures: bool, by_condition: bool = False
) -> Document:
    boards = build_boards(results.runs)
    require_recorded(boards, [row for board in boards for row in board.rows_and_ceilings], selection, results.location)
    recorded = in_order(rule for board in boards for rule in board.rules)
    rules = recorded if every_rule else [selection]

    places = Places(boards)
    overall = [table for rule in rules for table in overall_tables(boards, rule, places, by_condition=by_condition)]
    sections = [_section("Overall", Place("overall", "Overall"), overall, rules)] if overall else []
    for alike in group_by(boards, lambda board: footing(board.spec)).values():
        for draws in group_draws(alike):
            if len(draws) > 1 and (together := [table for rule in rules if (table := draws_table(draws, rule))]):
                sections.append(_section(draws_title(draws), places.of(draws), together, rules))
            for board in draws:
                log.info("Table %d of %d: %s", boards.index(board) + 1, len(boards), board.title)
                sections.append(_board_section(board, places.of((board,)), rules, with_figures))
        for condition in CONDITIONS.values():
            sections += _side_by_side([board for board in alike if board.labelled], condition, places, rules)
    share_looks([figure for section in sections for figure in section.figures])
    damage = [line for run in results.runs for line in run.damage]
    return Document(
        sections=sections,
        selection=selection,
        rules=rules,
        run_count=len(results.runs),
        problems=[*results.left_out, *damage],
    )


def _board_section(board: Board, place: Place, rules: Sequence[RuleName], with_figures: bool) -> Section:
    present = [rule for rule in rules if rule in board.rules]
    tables: list[Table | None] = [
        unlabelled_table(board, task, rule) for rule in present for task in board.tasks if not board.labelled
    ]
    if board.labelled:
        tables += [build(board, rule) for build in (leaderboard, heads_table, ablation_table) for rule in present]
        tables += [reproduction_table(board), selection_table(board), search_table(board), cost_table(board)]
    class_mix = {rule: table for rule in present if (table := class_mix_table(board, rule))}
    tables += [*class_mix.values(), grid_table(board), *published_tables(board)]
    for table in filter(None, tables):
        if board.labelled:
            table.notes += advantage_notes(table.named_rows)
        if table.kind != "cost":  # each table of scores may be quoted alone
            table.warnings += leak_warnings(table.runs)
        if table.kind == "unlabelled" and table.rule in class_mix:  # the scores open the page, and would mislead
            table.warnings[:0] = class_mix[table.rule].warnings
        if table.kind in ("leaderboard", "unlabelled"):
            table.warnings += version_warnings(board.hidden_versions)
            table.notes += version_notes(board.hidden_versions)
            table.notes += finding_notes(table.runs)
    figures = list(_figures(board, present or [LAST])) if with_figures else []
    for figure in figures:
        figure.caption = " ".join([figure.caption, *advantage_notes(figure.scored_rows)])
    return Section(
        title=board.title,
        place=place,
        board=board,
        tables=[table for table in tables if table],
        figures=figures,
        absent={
            rule: unrecorded_note(board.rows_and_ceilings, rule) or str(not_recorded(rule))
            for rule in rules
            if rule not in present
        },
    )


def _side_by_side(
    boards: Sequence[Board], condition: Condition, places: Places, rules: Sequence[RuleName]
) -> Iterator[Section]:
    """One condition is followed while the others stay as they are. Category shift has the table of DCTN's paper."""

    def held(board: Board) -> tuple[tuple[str, ...], tuple[int, ...]]:
        others = titles({other: value for other, value in board.conditions.items() if other is not condition})
        return tuple(others), () if condition is CATEGORY_SHIFT else (len(board.tasks[0].sources),)

    for (others, sources), alike in group_by(boards, held).items():
        if not (changed := [board for board in alike if condition in board.conditions]):
            continue
        tables: list[Table] = []
        scored_alike = [board for board in alike if board.metric == changed[0].metric]
        for rule in (rule for rule in rules if rule in changed[0].rules):
            if condition is CATEGORY_SHIFT:
                tables += shift_tables(changed, [board for board in alike if board not in changed], rule)
            elif table := side_by_side_table(scored_alike, condition, rule):
                tables.append(table)
        if tables:
            words = [*others, f"{condition.noun}s side by side"]
            place = places.beside(changed[0], ", ".join(words), *sources)
            yield _section(changed[0].title_with(*words), place, tables, rules)


def _section(title: str, place: Place, tables: list[Table], rules: Sequence[RuleName]) -> Section:
    for table in tables:
        table.warnings += leak_warnings(table.runs)
        table.notes += advantage_notes(table.named_rows)
        table.notes += finding_notes(table.runs)
    present = {table.rule for table in tables}
    return Section(
        title=title,
        place=place,
        tables=tables,
        absent={rule: str(not_recorded(rule)) for rule in rules if rule not in present},
    )


def _figures(board: Board, rules: Sequence[RuleName]) -> Iterator[Figure]:
    def under_each(build: Callable[[Board, RuleName], Iterator[Figure]]) -> Iterator[Figure]:
        for rule in rules:
            log.info("Figures under the rule %s: %s", rule, board.title)
            yield from build(board, rule)

    if board.labelled:
        yield from under_each(outcomes.forest)
        yield from training.convergence(board)
        yield from under_each(outcomes.sensitivity)
        yield from under_each(outcomes.per_class_accuracy)
        yield from training.head_convergence(board)
    else:
        yield from under_each(outcomes.predicted_classes)
    yield from training.pseudo_labels(board)
    yield from training.losses(board)
    yield from embedding.embeddings(board)
