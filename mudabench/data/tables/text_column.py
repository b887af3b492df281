"""Finding the column of text, in tables whose samples are texts and not rows of features."""

from collections.abc import Callable, Mapping, Sequence

from mudabench.data.settings import SETTINGS_FILE, Columns, quoted
from mudabench.data.tables.cells import is_sentence
from mudabench.data.tables.columns import Column
from mudabench.data.tables.dates import are_written_dates
from mudabench.data.tables.roles import LABEL_NAMES, Roles, same_columns
from mudabench.data.tables.schema import TEXT_NAME

_FEW_CATEGORIES = 20  # A few phrases that repeat, such as "does not agree", are categories.


def take_sole_text(
    tables: Sequence[Roles], settings: Columns, is_feature: Callable[[Mapping[Roles, Column]], bool]
) -> None:
    """Give a column of sentences the role of text, if the tables have no other feature.

    The label has not been taken yet, so it is the one other column that may pass `is_feature`.
    """
    groups = same_columns(tables)
    free = [same for same in groups if not any(_is_label_or_category(column, settings) for column in same.values())]
    wordy = [same for same in free if holds_texts(list(same.values()))]
    if len(wordy) != 1 or len(wordy[0]) < len(tables):
        return
    [texts] = wordy
    others = sum(is_feature(same) for same in groups if same is not texts)
    if others <= (0 if settings.label == "" else 1):
        for roles, column in texts.items():
            roles.text = roles.take(column)


def _is_label_or_category(column: Column, settings: Columns) -> bool:
    """Return whether a column's name or the settings say that it is no text. Many classes may have wordy names."""
    is_label = column.header.casefold() in LABEL_NAMES if settings.label is None else column.is_called(settings.label)
    return is_label or column.listed_in("categories")


def holds_texts(columns: Sequence[Column]) -> bool:
    """Return whether one column, as each table has it, holds many different sentences or is called `text`."""
    distinct = {word for column in columns for word in column.words}
    if not distinct:
        return False
    if columns[0].header.casefold() == TEXT_NAME:
        return True
    rows = sum(len(column.content) for column in columns)
    are_many = len(distinct) > min(_FEW_CATEGORIES, rows / 2)
    return are_many and 2 * sum(map(is_sentence, distinct)) > len(distinct) and not are_written_dates(columns)


def advice_on_text(column: Column) -> str:
    """Return a sentence on how to make a column's texts the samples."""
    entry = quoted(column.header) if column.header else column.entry
    return f"To classify by the text in {column.title} alone, write columns.text = {entry} in {SETTINGS_FILE}."
