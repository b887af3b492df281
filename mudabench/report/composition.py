"""Which tables and figures a set of runs gets, and in what order."""

import logging
from collections.abc import Callable, Iterator, Sequence

from mudabench.analysis.boards import Board, build_boards, conditions, shift_words
from mudabench.core.errors import UsageError
from mudabench.core.grouping import group_by
from mudabench.core.names import RULES, Rule, why_absent
from mudabench.report.document import Document, Figure, Place, Section, Table
from mudabench.report.figures import embedding, outcomes, training
from mudabench.report.places import place_beside, place_of
from mudabench.report.tables.class_mix import class_mix_table
from mudabench.report.tables.heads import heads_table
from mudabench.report.tables.label_shift import label_shift_table
from mudabench.report.tables.leaderboard import ablation_table, leaderboard
from mudabench.report.tables.overall import overall_table
from mudabench.report.tables.published import published_tables
from mudabench.report.tables.search import search_table
from mudabench.report.tables.selection import grid_table, selection_table
from mudabench.report.tables.shift import shift_tables
from mudabench.report.tables.unlabelled import unlabelled_table
from mudabench.report.tables.wording import advantage_notes, shared_title, version_notes, version_warnings
from mudabench.store.results import Results

log = logging.getLogger(__name__)


def compose(
    results: Results, selection: Rule, *, every_rule: bool, with_figures: bool, by_condition: bool = False
) -> Document:
    boards = build_boards(results.runs)
    recorded = [rule for rule in RULES if any(rule in board.rules for board in boards)]
    if selection not in recorded:
        raise UsageError(why_absent(selection))
    rules = recorded if every_rule else [selection]

    overall = [table for rule in rules if (table := overall_table(boards, rule, by_condition=by_condition))]
    sections = [_section("Overall", Place("overall", "Overall"), overall, rules)] if overall else []
    for alike in group_by(boards, lambda board: conditions(board.spec)).values():
        for board in alike:
            log.info("Table %d of %d: %s", boards.index(board) + 1, len(boards), board.title)
            sections.append(_board_section(board, rules, with_figures))
        sections += _side_by_side([board for board in alike if board.labelled], rules)
    damage = [line for run in results.runs for line in run.damage]
    return Document(
        sections=sections,
        selection=selection,
        rules=rules,
        run_count=len(results.runs),
        problems=[*results.left_out, *damage],
    )


def _board_section(board: Board, rules: Sequence[Rule], with_figures: bool) -> Section:
    present = [rule for rule in rules if rule in board.rules]
    tables: list[Table | None] = [
        unlabelled_table(board, task, rule) for rule in present for task in board.tasks if not board.labelled
    ]
    if board.labelled:
        tables += [build(board, rule) for build in (leaderboard, heads_table, ablation_table) for rule in present]
        tables += [selection_table(board), search_table(board)]
    class_mix = {rule: table for rule in present if (table := class_mix_table(board, rule))}
    tables += [*class_mix.values(), grid_table(board), *published_tables(board)]
    for table in filter(None, tables):
        if board.labelled:
            table.notes += advantage_notes(table.named_rows)
        if table.kind == "unlabelled" and table.rule in class_mix:  # the scores open the page, and would mislead
            table.warnings[:0] = class_mix[table.rule].warnings
        if table.kind in ("leaderboard", "unlabelled"):
            table.warnings += version_warnings(board.hidden_versions)
            table.notes += version_notes(board.hidden_versions)
    figures = list(_figures(board, present or ["last"])) if with_figures else []
    for figure in figures:
        figure.caption = " ".join([figure.caption, *advantage_notes(figure.scored_rows)])
    return Section(
        title=board.title,
        place=place_of(board),
        tables=[table for table in tables if table],
        figures=figures,
        absent={rule: why_absent(rule) for rule in rules if rule not in present},
    )


def _side_by_side(boards: Sequence[Board], rules: Sequence[Rule]) -> Iterator[Section]:
    """Each kind of shift is followed while the other stays as it is."""
    for alike in group_by(boards, lambda board: board.spec.label_shift).values():
        if shifted := [board for board in alike if board.spec.shift != "none"]:
            unshifted = [board for board in alike if board.spec.shift == "none"]
            tables = [
                table for rule in rules if rule in shifted[0].rules for table in shift_tables(shifted, unshifted, rule)
            ]
            words = [*shift_words(shifted[0].spec)[1:], "category shifts side by side"]
            yield _section(shifted[0].title_with(*words), place_beside(shifted[0], ", ".join(words)), tables, rules)
    for (shift, sources), alike in group_by(boards, lambda b: (b.spec.shift, len(b.tasks[0].sources))).items():
        found = (label_shift_table(alike, rule) for rule in rules if rule in alike[0].rules and len(alike) > 1)
        if tables := [table for table in found if table]:
            words = [*[f"{shift} shift"] * (shift != "none"), "label shifts side by side"]
            place = place_beside(alike[0], ", ".join(words), sources)
            yield _section(shared_title(alike, words[-1]), place, tables, rules)


def _section(title: str, place: Place, tables: list[Table], rules: Sequence[Rule]) -> Section:
    for table in tables:
        table.notes += advantage_notes(table.named_rows)
    present = {table.rule for table in tables}
    return Section(
        title=title,
        place=place,
        tables=tables,
        absent={rule: why_absent(rule) for rule in rules if rule not in present},
    )


def _figures(board: Board, rules: Sequence[Rule]) -> Iterator[Figure]:
    def under_each(build: Callable[[Board, Rule], Iterator[Figure]]) -> Iterator[Figure]:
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
