"""Deciding whether each feature is a number or a category."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import usual_spellings
from mudabench.core.text import some_of
from mudabench.data.checks.labels import is_a_slip
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import SETTINGS_FILE
from mudabench.data.tables.columns import looks_like_a_number
from mudabench.data.tables.encoding import Feature
from mudabench.data.tables.pairing import pair_words, with_blanks_explained
from mudabench.data.tables.questions import Edits, NewValue, Question, SettingPath, declaring, listing
from mudabench.data.tables.roles import Roles
from mudabench.data.tables.text_column import holds_texts

MOST_CATEGORY_CELLS = 2**28  # rows times categories, over the whole data set: 1 GB of float32

_FEW_CATEGORIES = 20
_MOST_CATEGORIES_UNASKED = 1000
_MOST_CATEGORIES_ADVISED = 2000
_LIKE_A_DATE = re.compile(r"(19|20)\d\d|^\d+(\W\d+)+$")  # has a year, or is only groups of digits

_Recoding = dict[SettingPath, dict[str, dict[str, NewValue]]]  # ("recode", site) -> column -> word -> number


def with_types(tables: Sequence[Roles], features: Sequence[Feature], reading: Reading) -> list[Feature]:
    """Return the features with their categories, which are those of the whole data set, and ask about the doubtful."""
    rows = sum(len(roles.table.lines) for roles in tables)
    most_categories = min(max(_FEW_CATEGORIES, rows / 2), _MOST_CATEGORIES_UNASKED)
    typed = []
    doubtful: dict[str, list[Feature]] = {"are too many for categories": [], "may be dates": []}
    for feature in features:
        is_stated = feature.first.listed_in("categories")
        if not (is_stated or _holds_only_words(feature)):
            typed.append(feature)
        elif not is_stated and len(_spellings(feature)) > most_categories:
            doubtful["are too many for categories"].append(feature)
        elif not is_stated and _may_be_dates(_spellings(feature)):
            doubtful["may be dates"].append(feature)
        else:
            typed.append(feature._replace(categories=_categories(tables, feature, reading)))
    for doubt, alike in doubtful.items():
        if alike:
            titles = some_of([feature.first.title for feature in alike], 20)
            finding = f"{alike[0].first.table.file}: the texts in {titles} {doubt}."
            reading.questions.append(Question(finding, _ignoring(alike) | _as_text(alike) | _as_categories(alike)))
    reading.questions.extend(ask_about_words(tables, typed, can_change_columns=True))
    if rows * sum(len(feature.categories) for feature in typed) > MOST_CATEGORY_CELLS:
        widest = max(typed, key=lambda feature: len(feature.categories))
        raise MudabenchError(
            f"{widest.first.title} has {len(widest.categories):,} categories, and with {rows:,} rows the categories "
            f"pass the limit of 1 GB. Join its rare ones, or list it in columns.ignore in {SETTINGS_FILE}."
        )
    return typed


def ask_about_words(
    tables: Sequence[Roles], features: Sequence[Feature], *, can_change_columns: bool
) -> list[Question]:
    """Return a question for each kind of word that stands among numbers."""

    def kind(feature: Feature) -> str:
        if _recoding(tables, feature):
            return "one site's"
        return "marked numbers" if any(map(looks_like_a_number, _words(feature))) else "others"

    wordy = [feature for feature in features if not feature.categories and _words(feature)]
    questions = []
    for of_kind, alike in group_by(wordy, kind).items():
        column = next(column for column in alike[0].columns if column.words)
        word = next(filter(looks_like_a_number, column.words), column.words[0])
        line = column.table.lines[(column.content == word).argmax()]
        place = f"{column.table.file}, {column.table.row_word} {line}"
        finding = f"{place}: {word[:40]!r} in column {column.entry} is not a number."
        if len(alike) > 1:
            finding += f" There are words in {some_of([feature.first.title for feature in alike[1:]], 20)} too."
        answers: dict[str, Edits] = {}
        words = [(feature.first.entry, word) for feature in alike for word in _words(feature)]
        if of_kind == "marked numbers":
            finding += " Save numbers with no unit and one decimal mark, as a comma may mark decimals or thousands."
        elif of_kind == "one site's":
            recoding = _joined([_recoding(tables, feature) for feature in alike])
            pairs = [pairs for by_column in recoding.values() for pairs in by_column.values()]
            answers[with_blanks_explained("if the words stand for numbers", pairs)] = recoding
        elif len({word for _, word in words}) <= _FEW_CATEGORIES:
            answers["if such cells are missing values"] = declaring("missing", words)
        if can_change_columns:
            answers |= _ignoring(alike) | _as_text(alike) | _as_categories(alike)
        if not answers:
            raise MudabenchError(finding)
        questions.append(Question(finding, answers))
    return questions


def _may_be_dates(spellings: set[str]) -> bool:
    """Return whether many categories look like dates, in a format that was not recognised as one."""
    like_dates = list(filter(_LIKE_A_DATE.search, spellings))
    return len(like_dates) > max(_FEW_CATEGORIES, len(spellings) / 2)


def _words(feature: Feature) -> list[str]:
    return list(dict.fromkeys(word for column in feature.columns for word in column.words))


def _holds_only_words(feature: Feature) -> bool:
    words = _words(feature)
    has_numbers = any(column.has_numbers for column in feature.columns)
    return bool(words) and not has_numbers and not any(map(looks_like_a_number, words))


def _spellings(feature: Feature) -> set[str]:
    return {name for column in feature.columns for name in column.categories().categories}


def _categories(tables: Sequence[Roles], feature: Feature, reading: Reading) -> list[str]:
    """Return the categories in order. Spellings that would be one class are one category, under the commonest."""
    settings = reading.settings
    spellings = _spellings(feature)
    alike = [sorted(group) for group in group_by(spellings, settings.class_key).values() if len(group) > 1]
    if not alike:
        return sorted(spellings)
    cells = [
        pd.DataFrame({"site": roles.sites(), "cell": column.categories()})
        for roles, column in zip(tables, feature.columns, strict=True)
    ]
    counts = pd.concat(cells).astype(object).value_counts().unstack(fill_value=0)  # a row for each site
    # Side by side at one site, `Aa` and `aa` may be two.
    doubtful = [group for group in alike if not all(is_a_slip(uses) for uses in counts[group].to_numpy() if uses.any())]
    if doubtful and settings.spellings is None:
        shown = some_of([" / ".join(group) for group in sorted(doubtful)])
        answers: dict[str, Edits] = {
            "if they differ, here and among the classes": {("spellings",): "distinct"},
            "if they are the same": {("spellings",): "merge"},
        }
        reading.questions.append(Question(f"The categories of {feature.first.title} look alike: {shown}.", answers))
    return sorted(usual_spellings(counts.sum().to_dict(), settings.class_key).values())


def _recoding(tables: Sequence[Roles], feature: Feature) -> _Recoding:
    """Return the edits that number the words, where some sites write a few values as words and the rest as numbers."""
    numbers = np.unique(np.concatenate([column.numbers() for column in feature.columns]).astype(float))
    numbers = numbers[~np.isnan(numbers)].tolist()
    edits: _Recoding = {}
    for roles, column in zip(tables, feature.columns, strict=True):
        if not column.words:
            continue
        sites = roles.sites()
        for site in sites.categories:
            words = sorted(set(column.content[sites == site]) & set(column.words), key=str.casefold)
            if not words:
                continue
            if not 1 < len(words) == len(numbers) or not np.isnan(column.numbers()[sites == site]).all():
                return {}
            edits["recode", site] = {str(column.entry): pair_words(words, numbers)}
    return edits


def _joined(recodings: Sequence[_Recoding]) -> _Recoding:
    joined: _Recoding = {}
    for recoding in recodings:
        for path, by_column in recoding.items():
            joined.setdefault(path, {}).update(by_column)
    return joined


def _ignoring(features: Sequence[Feature]) -> dict[str, Edits]:
    return {"if they are no features": listing("ignore", (feature.first.entry for feature in features))}


def _as_text(features: Sequence[Feature]) -> dict[str, Edits]:
    """Return the answer that makes a column's texts the samples, if one of these holds sentences."""
    entries = [feature.first.entry for feature in features if holds_texts(feature.columns)]
    return {"if the text alone is to be classified": {("columns", "text"): entries[0]}} if entries else {}


def _as_categories(features: Sequence[Feature]) -> dict[str, Edits]:
    """Return the answer that makes them categories, unless those would be too many to train on."""
    count = sum(len(_spellings(feature)) for feature in features)
    rows = sum(len(column.content) for column in features[0].columns)
    if count > _MOST_CATEGORIES_ADVISED or count * rows > MOST_CATEGORY_CELLS / 4:
        return {}
    return {"if the cells are categories": listing("categories", (feature.first.entry for feature in features))}
