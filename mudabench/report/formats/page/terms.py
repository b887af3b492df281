"""The entries of the page's Terms that depend on the runs: their data sets, tables, tasks and settings."""

from collections.abc import Iterator
from typing import NamedTuple

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Task
from mudabench.catalog.benchmarks import dataset_description
from mudabench.catalog.methods import built_in_settings
from mudabench.core.grouping import group_by
from mudabench.core.names import settings_text
from mudabench.core.text import some_of
from mudabench.report.document import Document, Section
from mudabench.store.spec import Recipe

_MOST_DOMAINS_INTRODUCED = 10


class Term(NamedTuple):
    name: str
    meaning: str


class _SettingUse(NamedTuple):
    name: str
    meaning: str
    method: str


def by_dataset(document: Document) -> dict[str, list[Term]]:
    """Return each data set's terms: the data set itself, its tasks, and its tables under their short names."""
    terms = {}
    for dataset, sections in group_by(document.sections, lambda section: section.place.dataset).items():
        boards = [section.board for section in sections if section.board]
        if not boards:
            continue
        tasks = group_by((task for board in boards for task in board.tasks), lambda task: task.label)
        tables = (Term(each.place.name, f"{_described(each)}.") for each in sections if each.place.detail)
        terms[dataset] = [_dataset(dataset, boards[0], sections), *map(_task, tasks.values()), *tables]
    return terms


def _task(namesakes: list[Task]) -> Term:
    """Return the term for the tasks of one name. A name such as `rest→W` may have other sources in each table."""
    task = namesakes[0]
    is_unique = all(other.sources == task.sources for other in namesakes)
    sources = ", ".join(task.sources) if is_unique else "the sources that its table's note names"
    return Term(task.label, f"Trained on {sources}, and adapted to {task.target}.")


def introduction(board: Board) -> str:
    """Say what a table's data is. Many domains are only counted, unless a heading may need their short names."""
    names = board.description.domains
    is_counted = len(names) > _MOST_DOMAINS_INTRODUCED and all(short == name for name, short in names.items())
    listing = f"Its {len(names)} domains are listed under Terms." if is_counted else f"Domains: {_domains(board)}."
    return f"{dataset_description(board.description.dataset)} {listing}".strip()


def _domains(board: Board) -> str:
    """List the board's domains, each with its short name if it has one."""
    return ", ".join(
        name if short == name else f"{name} ({short})" for name, short in board.description.domains.items()
    )


def _dataset(name: str, board: Board, sections: list[Section]) -> Term:
    description = board.description
    meaning = f"{dataset_description(description.dataset)} Domains: {_domains(board)}."
    meaning += f" Classes: {some_of(description.classes, 10)}."
    plain = next((section for section in sections if not section.place.detail), None)
    if plain:
        meaning += f" As a column's heading, it is the table {_described(plain)}."
    return Term(name, meaning.strip())


def _described(section: Section) -> str:
    """Return the section's title, with its number of steps if the title says nothing of its recipe.

    A title says how a recipe differs from others only while they are in the same report.
    """
    if section.board is None or section.board.distinction:
        return section.title
    return f"{section.title}, {settings_text({'steps': section.board.spec.recipe.steps})}"


def recipe_settings() -> list[Term]:
    """Return a term for each setting of the recipe."""
    return [Term(name, _sentence(field.description or "")) for name, field in sorted(Recipe.model_fields.items())]


def method_settings(document: Document) -> Iterator[Term]:
    """Yield a term for each setting of the built-in methods that are shown.

    One name may mean different things to different methods, so each meaning lists its methods.
    """
    rows = (row for section in document.sections if section.board for row in section.board.rows)
    uses = set()
    for row in rows:
        if row.method.source_digest:
            continue
        for name, meaning in built_in_settings(row.method.name).items():
            uses.add(_SettingUse(name, meaning, row.title))
    for name, of_name in group_by(sorted(uses), lambda use: use.name).items():
        sentences = []
        for meaning, of_meaning in group_by(of_name, lambda use: use.meaning).items():
            methods = ", ".join(use.method for use in of_meaning)
            sentences.append(f"{methods}: {meaning}.")
        yield Term(name, " ".join(sentences))


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
