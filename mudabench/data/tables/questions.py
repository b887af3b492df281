"""Doubts that only the user can settle, and the lines of `dataset.toml` that settle them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mudabench.core.errors import MudabenchError
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, quoted

Edits = Mapping[tuple[str, ...], Any]  # by a setting's path, such as ("columns", "ignore"), what is added to it

_MOST_COLUMNS_WITH_CODES = 8  # beyond it, codes are declared for all columns at once


@dataclass(frozen=True, eq=False)
class Question:
    finding: str
    answers: Mapping[str, Edits]  # by what each means, such as "if it marks a gap"; the likeliest comes first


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
    likeliest = []
    for number, question in enumerate(questions, start=1):
        (meaning, edits), *others = question.answers.items()
        likeliest.append(edits)
        lines.append(f"{number}. {question.finding}")
        lines.append(f"   {_sentence_case(meaning)}, {' and '.join(_key(*path) for path in edits)} below settles it.")
        lines += [f"   {_sentence_case(other)}, take {_inline(instead)} instead." for other, instead in others]
    lines.append(f"Check these lines, and write them in {SETTINGS_FILE}, in place of any like them:")
    return MudabenchError("\n".join([*lines, *(f"  {line}" for line in settings_lines(likeliest, settings))]))


def advice(answers: Mapping[str, Edits], settings: DatasetSettings) -> str:
    """Return the lines to choose from, each with its meaning as a comment."""
    which = "this" if len(answers) == 1 else "one of these"
    lines = (
        f"\n  {line}  # {meaning}" for meaning, edits in answers.items() for line in settings_lines([edits], settings)
    )
    return f"Write {which} in {SETTINGS_FILE}, in place of any line like it:{''.join(lines)}"


def settings_lines(answers: Iterable[Edits], settings: DatasetSettings) -> list[str]:
    """Return a line for each setting that the answers touch. It keeps what that setting holds already."""
    stated = settings.model_dump()
    values: dict[tuple[str, ...], Any] = {}
    for path, addition in (item for edits in answers for item in edits.items()):
        before = stated[path[0]] if len(path) == 1 else stated[path[0]].get(path[1])
        values[path] = _merged(values.get(path, before), addition)
    for path in (("columns", "missing"), ("columns", "real")):
        if isinstance(values.get(path), dict) and len(values[path]) > _MOST_COLUMNS_WITH_CODES:
            values[path] = _all_codes(values[path])
    return [f"{_key(*path)} = {_toml(value)}" for path, value in values.items()]


def _merged(before: Any, addition: Any) -> Any:
    if not before or not isinstance(addition, dict | list):
        return addition
    if isinstance(before, dict) and isinstance(addition, dict):
        return before | {key: _merged(before.get(key), value) for key, value in addition.items()}
    return [*before, *(_all_codes(addition) if isinstance(addition, dict) else addition)]


def _all_codes(by_column: Mapping[str, Sequence[str | float]]) -> list[str | float]:
    return [code for codes in by_column.values() for code in codes]


def _sentence_case(words: str) -> str:
    return words[0].upper() + words[1:]


def _inline(edits: Edits) -> str:
    return " and ".join(f"{_toml(value)} for {_key(*path)}" for path, value in edits.items())


def _key(*parts: str) -> str:
    return ".".join(part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else quoted(part) for part in parts)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, dict.fromkeys(value)))}]"
    return quoted(value) if isinstance(value, str) else f"{value:.15g}"
