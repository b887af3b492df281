"""Questions about the data that only the user can answer, and the lines of `dataset.toml` that answer them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

from mudabench.core.errors import MudabenchError
from mudabench.data.settings import ALL_COLUMNS, SETTINGS_FILE, DatasetSettings, quoted

SettingPath = tuple[str, ...]  # such as ("columns", "ignore")
Edits = Mapping[SettingPath, Any]  # what is added to each setting
NewValue = str | float | EllipsisType  # `...` is left for the user to fill in. It is not TOML, so it cannot be missed.

_CODE_SETTINGS = (("columns", "missing"), ("columns", "real"))
_MOST_COLUMNS_WITH_A_CODE = 8  # an unmistakable code in more columns than this is declared for all of them


@dataclass(frozen=True, eq=False)
class Question:
    """What was found, and the possible answers. The likeliest answer comes first."""

    finding: str
    answers: Mapping[str, Edits]  # by what each means, such as "if it marks a missing value"


def listing(setting: str, entries: Iterable[str | int]) -> Edits:
    """Return the edit that adds columns to `columns.ignore`, `.keep` or `.categories`."""
    return {("columns", setting): list(entries)}


def declaring(setting: str, values: Iterable[tuple[str | int, str | float]]) -> Edits:
    """Return the edit that adds each column's value to `columns.missing` or `.real`."""
    by_column: dict[str, list[str | float]] = {}
    for column, value in values:
        by_column.setdefault(str(column), []).append(value)
    return {("columns", setting): by_column}


def refusal(questions: Sequence[Question], settings: DatasetSettings) -> MudabenchError:
    """Return the one error that asks all the questions."""
    if len(questions) == 1:
        return MudabenchError(f"{questions[0].finding} {advice(questions[0].answers, settings)}")
    lines = [f"The data leaves {len(questions)} questions open."]
    likeliest_edits = []
    for number, question in enumerate(questions, start=1):
        (meaning, edits), *other_answers = question.answers.items()
        likeliest_edits.append(edits)
        keys = " and ".join(_toml_key(*path) for path in edits)
        lines.append(f"{number}. {question.finding}")
        lines.append(f"   {_sentence_case(meaning)}, {keys} below settles it.")
        for other_meaning, other_edits in other_answers:
            lines.append(f"   {_sentence_case(other_meaning)}, take {_in_words(other_edits)} instead.")
    lines.append(f"Check these lines, and write them in {SETTINGS_FILE}, in place of any like them:")
    lines += [f"  {line}" for line in settings_lines(likeliest_edits, settings)]
    return MudabenchError("\n".join(lines))


def advice(answers: Mapping[str, Edits], settings: DatasetSettings) -> str:
    """Return the lines to choose from, each with its meaning as a comment."""
    which = "this" if len(answers) == 1 else "one of these"
    lines = [f"Write {which} in {SETTINGS_FILE}, in place of any line like it:"]
    for meaning, edits in answers.items():
        first, *further = settings_lines([edits], settings)
        lines.append(f"  {first}  # {meaning}")
        lines += [f"  {line}  # together with the line above" for line in further]
    return "\n".join(lines)


def settings_lines(answers: Iterable[Edits], settings: DatasetSettings) -> list[str]:
    """Return a line for each setting that the answers touch. The line keeps what that setting holds already."""
    stated = settings.model_dump()
    values: dict[SettingPath, Any] = {}
    for edits in answers:
        for path, addition in edits.items():
            if path not in values:
                values[path] = stated[path[0]] if len(path) == 1 else stated[path[0]].get(path[1])
            values[path] = _merged(values[path], addition)
    for path in values.keys() & _CODE_SETTINGS:
        values[path] = _shortened(values[path])
    return [f"{_toml_key(*path)} = {_toml_value(value)}" for path, value in values.items()]


def _merged(before: Any, addition: Any) -> Any:
    """Return a setting's value with the addition. Lists and tables grow, and a single value is replaced."""
    if not before or not isinstance(addition, dict | list):
        return addition
    if isinstance(addition, list):
        return [*before, *addition]
    if not isinstance(before, dict):  # codes were declared for all columns, and the new ones are for a few
        before = {ALL_COLUMNS: before}
    return before | {key: _merged(before.get(key), value) for key, value in addition.items()}


def _shortened(codes_by_column: Mapping[str, Sequence[str | float]]) -> Any:
    """Return the codes, where one that many columns have, and that no measurement would be, is given only once."""
    column_counts = Counter(code for codes in codes_by_column.values() for code in set(codes))
    general = list(codes_by_column.get(ALL_COLUMNS, ()))
    for code in sorted(column_counts, key=str):
        is_unmistakable = isinstance(code, str) or code <= -999 or code >= 9999
        if is_unmistakable and column_counts[code] > _MOST_COLUMNS_WITH_A_CODE:
            general.append(code)

    particular = {}
    for column, codes in codes_by_column.items():
        if own := [code for code in codes if code not in general]:
            particular[column] = own
    if general and particular:
        return {ALL_COLUMNS: general} | particular
    return general or particular


def _sentence_case(words: str) -> str:
    return words[0].upper() + words[1:]


def _in_words(edits: Edits) -> str:
    return " and ".join(f"{_toml_value(value)} for {_toml_key(*path)}" for path, value in edits.items())


def _toml_key(*parts: str) -> str:
    return ".".join(part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else quoted(part) for part in parts)


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml_key(key)} = {_toml_value(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_value, dict.fromkeys(value)))}]"
    if value is ...:
        return "..."
    return quoted(value) if isinstance(value, str) else f"{value:.15g}"
