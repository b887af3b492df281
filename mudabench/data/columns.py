"""From a table's columns to features: numbers with NaN for gaps, and a column of 0 and 1 for each category."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import counted, some_of
from mudabench.data.cells import GAP_WORDS, Table, as_number
from mudabench.data.settings import SETTINGS_FILE, Code, Columns, quoted

LABEL_GAPS_REMEDY = "Label those rows, leave them out of the table, or make them a domain of their own."

_FEW_CATEGORIES, _MOST_CATEGORIES = 20, 1000
_FEWEST_TO_COMPARE = 8
_NINES = [10.0**digits - less for digits in range(2, 10) for less in (1, 0.1, 0.01)]
_NINES += [10.0**digits - less for digits in range(3, 10) for less in (2, 3)]  # surveys have several kinds of gap
_CODES = [*_NINES, *(-code for code in _NINES), -9, -888, -8888, 8888, -777, -7777, 7777, -32768, -32767, 32767, 65535]
_AS_STORED = {np.float32(code): code for code in _CODES[::-1]}  # of two that float32 cannot tell apart, the first
_NO_LABEL, _NO_NUMBERED_LABEL = ("na", "n/a", "n.a.", "nan", "null"), ("none", "missing", "-", "--")
_NUMBER_WITH_MARKS = re.compile(r"[-+−($€£\s]*\d[\d,.'\s]*[)%€\s]*|[-+]?\d+([.,]\d+\s?|\s)[^\W\d]{1,4}")


@dataclass(frozen=True, eq=False)
class Column:
    table: Table
    at: int
    content: Any  # an array of numbers, or a Categorical of the cells as they are written
    settings: Columns

    @property
    def title(self) -> str:
        return self.table.title(self.at)

    @property
    def name(self) -> str:
        """For a sentence, where a bare number would not do."""
        return self.table.names[self.at] or f"column {self.at + 1}"

    @cached_property
    def missing(self) -> set[str | float]:
        return self.declared("missing") | (GAP_WORDS - self.declared("real"))

    def declared(self, setting: str) -> set[str | float]:
        codes = self.settings.codes(setting, self.title)
        return {_meaning(str(code), ".") for code in codes}

    @cached_property
    def meanings(self) -> list[str | float]:
        """Of each of a text column's spellings. NaN is a gap."""
        meanings = (_meaning(cell, self.table.decimal) for cell in self.content.categories)
        return [np.nan if meaning in self.missing else meaning for meaning in meanings]

    @property
    def words(self) -> list[str]:
        if isinstance(self.content, np.ndarray):
            return []
        return [meaning for meaning in self.meanings if isinstance(meaning, str)]

    def numbers(self) -> NDArray[Any]:
        """NaN for a gap or a word."""
        if not isinstance(self.content, np.ndarray):
            return np.take([np.nan if isinstance(m, str) else m for m in self.meanings], np.asarray(self.content.codes))
        if codes := [code for code in self.missing if isinstance(code, float)]:
            with np.errstate(over="ignore"):
                is_code = np.isin(self.content.astype(np.float32), np.array(codes, np.float32))
            return np.where(is_code, np.nan, self.content)
        return self.content

    def categories(self) -> pd.Categorical:
        if isinstance(self.content, np.ndarray):
            codes, meanings = pd.factorize(self.numbers(), use_na_sentinel=False)
        else:
            codes, meanings = self.content.codes, self.meanings
        return pd.Categorical(np.array([_category(meaning) for meaning in meanings], object)[codes])

    def written(self) -> list[str]:
        """Empty for a gap."""
        cells = zip(self.content.categories, self.meanings, strict=True)
        return list(np.array(["" if pd.isna(m) else cell for cell, m in cells], object)[self.content.codes])

    def labels(self) -> list[str]:
        """As `written`, with more ways to write a gap: among numbered classes, `None` and -9999 are no classes."""
        meanings = dict(zip(self.content.categories, self.meanings, strict=True))
        doubtful = {cell for cell in meanings if cell.casefold() in (*_NO_LABEL, *_NO_NUMBERED_LABEL)}
        doubtful |= {cell for cell, meaning in meanings.items() if meaning in _CODES}
        others = [meaning for cell, meaning in meanings.items() if cell not in doubtful and not pd.isna(meaning)]
        numbers = [abs(meaning) for meaning in others if isinstance(meaning, float)]

        def is_gap(cell: str) -> bool:
            if cell.casefold() in _NO_LABEL:
                return True
            is_numbered = len(numbers) == len(others) > 1
            return is_numbered and (isinstance(code := meanings[cell], str) or abs(code) > 10 * max(numbers))

        gaps = {cell for cell in filter(is_gap, doubtful) if meanings[cell] not in self.declared("real")}
        return ["" if cell in gaps else cell for cell in self.written()]

    def place(self, rows: NDArray[np.bool_]) -> str:
        return f"{self.table.file}, {self.table.row_word} {self.table.lines[rows.argmax()]}"

    def listed_in(self, setting: str) -> bool:
        """A name need not be in every file."""
        width = len(self.table.names)
        places = {"first": 1, "last": width}
        for entry in getattr(self.settings, setting):
            key = entry.strip().casefold() if isinstance(entry, str) else entry
            if key in (self.table.names[self.at].casefold(), self.at + 1, self.at - width):
                return True
            if places.get(key) == self.at + 1 and key not in map(str.casefold, self.table.names):
                return True
        return False


def _meaning(cell: str, decimal: str) -> str | float:
    number = as_number(cell, decimal)
    return cell if number is None else number


def _category(meaning: Any) -> str | None:
    if isinstance(meaning, str):
        return meaning
    return None if np.isnan(meaning) else f"{float(str(meaning)):.15g}"


def listing(setting: str, columns: Sequence[Column]) -> str:
    """The line that adds these columns to a list in the settings."""
    entries = [*getattr(columns[0].settings, setting), *(c.table.names[c.at] or c.at + 1 for c in columns)]
    return f"columns.{setting} = {_toml_list(entries)}"


def declaring(setting: str, values: Sequence[tuple[Column, Code]]) -> str:
    """The line that adds these values to those that are declared `missing` or `real`."""
    declared = getattr(values[0][0].settings, setting)
    by_title = group_by(values, lambda pair: pair[0].title)
    if not isinstance(declared, dict) and (declared or len(by_title) > 8):
        return f"columns.{setting} = {_toml_list([*declared, *(value for _, value in values)])}"
    merged = dict(declared)
    for title, pairs in by_title.items():
        merged[title] = [*merged.get(title, ()), *(value for _, value in pairs)]
    entries = (f"{quoted(title)} = {_toml_list(codes)}" for title, codes in merged.items())
    return f"columns.{setting} = {{ {', '.join(entries)} }}"


def _toml_list(entries: Sequence[Code]) -> str:
    return f"[{', '.join(quoted(e) if isinstance(e, str) else f'{e:.15g}' for e in dict.fromkeys(entries))}]"


def question(finding: str, answers: dict[str, str]) -> MudabenchError:
    lines = "".join(f"\n  {line}  # {meaning}" for meaning, line in answers.items())
    return MudabenchError(f"{finding} Write one of these in {SETTINGS_FILE}, in place of any line like it:{lines}")


class Feature(NamedTuple):
    """One column, as each of the tables has it."""

    name: str
    columns: list[Column]
    categories: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]


def with_categories(features: Sequence[Feature], warnings: list[str]) -> list[Feature]:
    """A column of words gets the categories of the whole data set."""
    settled, crowded = [], []
    for feature in features:
        stated = any(column.listed_in("categories") for column in feature.columns)
        words = [word for column in feature.columns for word in column.words]
        if stated or (words and not _has_numbers(feature, words)):
            names = sorted({name for column in feature.columns for name in column.categories().categories})
            rows = sum(len(column.content) for column in feature.columns)
            if not stated and len(names) > min(max(_FEW_CATEGORIES, rows / 2), _MOST_CATEGORIES):
                crowded.append(feature.columns[0])
            if alike := [" / ".join(group) for group in group_by(names, name_key).values() if len(group) > 1]:
                warnings.append(f"In the column {feature.name}, {some_of(alike)} are kept as different categories.")
            feature = feature._replace(categories=names)
        settled.append(feature)
    if crowded:
        raise question(
            f"{crowded[0].table.file}: the texts in {some_of([c.title for c in crowded])} are too many for categories.",
            {"if they are no features": listing("ignore", crowded), "if they are": listing("categories", crowded)},
        )
    return settled


def _has_numbers(feature: Feature, words: list[str]) -> bool:
    return any(map(looks_like_a_number, words)) or not all(np.isnan(c.numbers()).all() for c in feature.columns)


def looks_like_a_number(word: str) -> bool:
    """As `1,200`, `12%` and `3.5 kg` do."""
    return bool(_NUMBER_WITH_MARKS.fullmatch(word))


def refuse_doubtful_cells(features: Sequence[Feature], *, can_change_columns: bool) -> None:
    """Words among numbers, and numbers that may stand for a gap."""
    numeric = [feature for feature in features if not feature.categories]
    if wordy := [column for feature in numeric for column in feature.columns if column.words]:
        first, word = wordy[0], wordy[0].words[0]
        finding = f"{first.place(first.content == word)}: {word[:40]!r} in column {first.title} is not a number."
        words = [(column, word) for column in wordy for word in column.words]
        answers = {}
        if looks_like_a_number(word):
            finding += " Save numbers with no unit and one decimal mark, as a comma may mark decimals or thousands."
        elif len({word for _, word in words}) <= _FEW_CATEGORIES:
            answers["if such cells are gaps"] = declaring("missing", words)
        if can_change_columns:
            answers["if the cells are categories"] = listing("categories", wordy)
            answers["if they are no features"] = listing("ignore", wordy)
        raise question(finding, answers) if answers else MudabenchError(finding)
    if codes := [code for feature in numeric for code in _likely_codes(feature)]:
        first, code = codes[0]
        raise question(
            f"{first.place(np.float32(first.numbers()) == np.float32(code))}: {code:.15g} stands apart from the other "
            f"values in {some_of(list(dict.fromkeys(column.name for column, _ in codes)))}, and may mark a gap.",
            {"if it marks a gap": declaring("missing", codes), "if it was measured": declaring("real", codes)},
        )


def _likely_codes(feature: Feature) -> Iterator[tuple[Column, float]]:
    """Such as -9999, where it is further from the other values than they are from each other, or alone below 0."""
    values = np.concatenate([column.numbers() for column in feature.columns]).clip(-1e30, 1e30).astype(np.float32)
    if np.fmin.reduce(values) not in _AS_STORED and np.fmax.reduce(values) not in _AS_STORED:
        return
    coded = np.isin(values, list(_AS_STORED))
    others = values[~coded & ~np.isnan(values)]
    low, high = (others.min(), others.max()) if len(others) else (0, 0)
    for value, count in zip(*np.unique(values[coded], return_counts=True), strict=True):
        apart = max(low - value, value - high) > high - low or value < 0 <= low
        if abs(value) < 100:  # one word may well be counted 99 times, and a signal may dip to -9
            apart = value < 0 <= low or (apart and count > 1 and abs(value) > 9)
        if len(others) < _FEWEST_TO_COMPARE:
            apart = apart and (value <= -999 or value >= 9999)
        column = next(c for c in feature.columns if (c.numbers().astype(np.float32) == value).any())
        code = _AS_STORED[value]
        if apart and code not in column.settings.codes("real", column.title):
            yield column, code


def encode(features: Sequence[Feature], table: int, rows: NDArray[np.intp], warnings: list[str]) -> NDArray[Any]:
    """Those rows of one of the tables."""
    x = np.empty((len(rows), sum(len(feature.categories) or 1 for feature in features)), np.float32)
    start = 0
    for feature in features:
        column, end = feature.columns[table], start + (len(feature.categories) or 1)
        values = _one_hot(column, rows, feature.categories, warnings) if feature.categories else column.numbers()[rows]
        x[:, start:end] = _as_stored(values).reshape(len(rows), -1)
        start = end
    return x


def _as_stored(values: NDArray[Any]) -> NDArray[np.float32]:
    """A float32 copy with one kind of 0 and one of NaN, so that equal values have equal fingerprints."""
    with np.errstate(over="ignore"):  # what overflows is refused as infinity
        stored = values.astype(np.float32, order="C")
    stored += 0  # ends -0
    stored[np.isnan(stored)] = np.nan
    return stored


def array_cells(
    values: NDArray[Any], file: Path, names: Sequence[str], settings: Columns, places: Sequence[int] = ()
) -> NDArray[np.float32]:
    """Return an array of features, with its gaps and codes treated as a table's are.

    `places` has each column's position in the file, if some were left out. The settings go by those.
    """
    x = _as_stored(values)
    titles = list(names) if len(names) == x.shape[1] and not places else []
    places = places or range(x.shape[1])
    titles = titles or [""] * (places[-1] + 1)
    rows = np.arange(len(x))
    table = replace(Table.of_frame(pd.DataFrame(), file, "sample"), names=titles, lines=rows, row_numbers=rows)
    if settings.missing:
        for at, place in enumerate(places):
            x[:, at] = Column(table, place, x[:, at], settings).numbers()
    # Arrays are often wide, and then some column ends at 99 or -9 by chance.
    large = [code for code in _AS_STORED if abs(code) > 100]
    suspects = np.flatnonzero(np.isin([np.fmin.reduce(x), np.fmax.reduce(x)], large).any(axis=0)).tolist()
    columns = [Column(table, places[at], x[:, at], settings) for at in suspects]
    refuse_doubtful_cells([Feature("", [column]) for column in columns], can_change_columns=False)
    return x


def _one_hot(column: Column, rows: NDArray[np.intp], known: Collection[str], warnings: list[str]) -> NDArray[Any]:
    cells = column.categories()[rows]
    if new := sorted(set(cells.dropna()) - set(known)):
        warnings.append(
            f"{column.table.file.name}: the model has not seen {some_of(new)} in the column {column.title}, and takes "
            "that as none of its categories."
        )
    ones = cells.set_categories(known).codes[:, None] == np.arange(len(known))
    return np.where(cells.isna()[:, None], np.float32("nan"), ones)


def refuse_gaps(gaps: Sequence[tuple[Column, list[int]]], role: str, remedy: str) -> None:
    """Refuse rows that have no label, or no domain. `gaps` has that column of each table, and those rows of it."""
    gaps = [(column, sorted(rows)) for column, rows in gaps if rows]
    if not gaps:
        return
    findings, words = [], []
    for column, rows in gaps:
        table = column.table
        lines = some_of([str(line) for line in table.lines[rows]])
        findings.append(f"{table.file} has {counted(len(rows), 'row')} with no {role}: {table.row_word} {lines}.")
        declared = column.declared("missing")
        cells = sorted(set(column.content[rows]) - {""})
        words += [(column, cell) for cell in cells if _meaning(cell, ".") not in declared]
    if len(gaps) > 1:
        total = sum(len(rows) for _, rows in gaps)
        findings = [f"{total:,} rows in {len(gaps):,} tables have no {role}.", *findings[:3]]
    if words:
        shown = some_of(sorted({word for _, word in words}))
        remedy += f" If {shown} is a {role}'s name, write in {SETTINGS_FILE}:\n  {declaring('real', words)}"
    raise MudabenchError(" ".join([*findings, remedy]))


def manifest_labels(manifest: Table, roles: Mapping[str, int], settings: Columns) -> list[str]:
    """Refuses `NA` among the classes of a domain's part. Empty labels are refused later, with their images' names."""
    if not {"label", "domain"} <= roles.keys():
        return [""] * len(manifest.lines)
    texts = pd.DataFrame(manifest.cells.texts([at for role, at in roles.items() if role != "path"]))
    column = Column(manifest, roles["label"], texts[roles["label"]].array, settings)
    written = np.array(column.labels(), object)
    parts = [roles[role] for role in ("domain", "split") if role in roles]
    gaps = []
    for _, part in texts[column.content != ""].groupby(parts, observed=True):
        rows = part.index.to_numpy()
        if any(written[rows]):
            gaps += rows[written[rows] == ""].tolist()
    refuse_gaps([(column, gaps)], "label", LABEL_GAPS_REMEDY)
    return list(written)
