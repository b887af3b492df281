"""Reads svmlight (LIBSVM) files, whose lines are `<label> <index>:<value> ...`."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.arrays.rows import ArrayPlace, array_split, model_columns
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES, MOST_TITLE_LINES, first_lines, read_lines
from mudabench.data.settings import SETTINGS_FILE, by_domain, for_domain

_SAMPLE = re.compile(r"(?i)[^\s:]*[\s,;]*(qid:\d+\s+)?(\d+:[-+.\de,]+([\s,;]+|$))+(\d*:?-?|#.*)")
# A row of a table may end in times or ratios, such as 12:30 or the titre 1:80, which look like index:value pairs.
_ROW_WITH_TIMES = re.compile(r"[^:]*[,;\t][^:]*[,;\t][^:]*\b(\d\d?:[0-5]\d([,;\t][^:]*|$))+")
_ROW_WITH_RATIOS = re.compile(r"[^:]*([,;\t])[^:]*\1 *\d+:")
_TITLE = re.compile(r"(?![-+.\d]+(\s|$))(?!\S*\s*\d+:\S+(\s+\d+:|$))")
_AMOUNT = re.compile(r"^(\d+);\d+\.\d+(?=\s)")  # UCI's gas sensors give the class, and then the concentration
_AMOUNT_UNUSED = "Labels are written as CLASS;NUMBER. The number after the semicolon is not used."


class _File(NamedTuple):
    origin: ArrayPlace
    x: Any  # sparse, with a column for each index from 0
    y: Any

    @property
    def has_zero(self) -> bool:
        return bool((self.x.indices == 0).any())


def reads_as_svmlight(file: Path) -> bool:
    """Return whether enough of a file's first lines are a label and index:value pairs."""
    lines = [line for line in first_lines(file) if not line.startswith("#")][:MOST_TITLE_LINES]
    if _starts_with_a_header(lines):
        return False
    samples = [line for line in lines if _is_sample(line)]
    return bool(samples) and (len(samples) > len(lines) / 3 or len(samples[0]) > 200)


def _is_sample(line: str) -> bool:
    start = line[:200]
    if not _SAMPLE.fullmatch(start) or _TITLE.match(line):
        return False
    return not (_ROW_WITH_TIMES.fullmatch(start) or _ROW_WITH_RATIOS.match(start))


def _starts_with_a_header(lines: list[str]) -> bool:
    """Return whether the first line has a name for each cell of the second, where a pair is a cell of its own."""
    if len(lines) < 2 or ":" in lines[0]:
        return False
    header, row = lines[:2]
    return any(re.search(rf"{mark} *\d+:", row) and header.count(mark) == row.count(mark) for mark in ",;\t")


def read_svmlight(reading: Reading, domains: Mapping[Path, str]) -> dict[Path, FoundSplit]:
    """Read all files together, to one width, since a file may happen to lack the first or the last features."""
    files = [_load(file, domain, reading) for file, domain in domains.items()]
    firsts = _first_indices(reading, files)
    widths = [file.x.shape[1] - first for file, first in zip(files, firsts, strict=True)]
    width = max(_model_width(reading), 1, *widths)
    splits = {}
    for (origin, x, y), first in zip(files, firsts, strict=True):
        moved = type(x)((x.data, x.indices - first, x.indptr), shape=(x.shape[0], width))
        splits[origin.file] = array_split(reading, origin, moved, y)
    return splits


def _model_width(reading: Reading) -> int:
    """Return the width of the files that a saved model was trained on, with their ignored columns, or else 0."""
    if kept := model_columns(reading):
        return max(kept[-1] + 1, len(kept) + len(set(reading.settings.columns.ignore)))
    return reading.feature_count or 0


def _load(file: Path, domain: str, reading: Reading) -> _File:
    """Parse a file, without its comments and its title. An error names the first bad line."""
    lines = enumerate((line.partition("#")[0].strip() for line in read_lines(file, MOST_FEATURE_TEXT_BYTES)), start=1)
    samples: dict[int, str] = {}
    for number, line in lines:
        if line and (samples or not _TITLE.match(line)):
            samples[number] = _AMOUNT.sub(r"\1", line)
            if samples[number] != line and _AMOUNT_UNUSED not in reading.warnings:
                reading.warnings.append(_AMOUNT_UNUSED)
    try:
        return _File(ArrayPlace(file, domain, lines=list(samples)), *_parse(list(samples.values())))
    except (ValueError, OverflowError) as error:
        suspects = list(samples)
        while len(suspects) > 1:  # scikit-learn does not say which line is bad, so bisect
            half = suspects[: len(suspects) // 2]
            suspects = half if _parse_error([samples[number] for number in half]) else suspects[len(half) :]
        raise MudabenchError(
            f"{file}, line {suspects[0]}: {samples[suspects[0]][:40]!r} is not a number followed by index:value pairs, "
            f"with rising indices and spaces between ({_parse_error([samples[suspects[0]]])[:100]})."
        ) from error


def _parse(lines: list[str]) -> Any:
    from sklearn.datasets import load_svmlight_file  # slow to import

    return load_svmlight_file(io.BytesIO("\n".join(lines).lower().encode()), zero_based=True)


def _parse_error(lines: list[str]) -> str:
    """Return why these lines cannot be parsed, or "" if they can."""
    try:
        _parse(lines)
    except (ValueError, OverflowError) as error:
        return str(error).rstrip(".")
    return ""


def _first_indices(reading: Reading, files: list[_File]) -> list[int]:
    """Return each file's first index. Unless the settings say, it is 0 if any file has that index, and else 1."""
    given = [for_domain(reading.settings.first_index, file.origin.domain) for file in files]
    for file, first in zip(files, given, strict=True):
        if first == 1 and file.has_zero:
            raise MudabenchError(f"{file.origin} has the index 0, but {SETTINGS_FILE} gives it a first_index of 1.")
    unstated = [file for file, first in zip(files, given, strict=True) if first is None]
    from_zero = {file.origin.domain for file in unstated if file.has_zero}
    others = [file for file in unstated if file.origin.domain not in from_zero]
    if from_zero:
        width = max(file.x.shape[1] for file in unstated if file.origin.domain in from_zero)
        shifted = sorted({file.origin.domain for file in others if file.x.shape[1] == width + 1})
        if shifted:
            raise MudabenchError(
                f"The indices of {some_of(shifted)} run from 1 to {width}, and those of {some_of(sorted(from_zero))} "
                f"from 0 to {width - 1}. In {SETTINGS_FILE}, write {by_domain('first_index', shifted, 1)} if that is "
                "a shift by one, or first_index = 0 if all count from 0."
            )
    elif reading.feature_count and others and others[0].x.shape[1] <= _model_width(reading):
        raise MudabenchError(
            f"{others[0].origin} has neither the index 0 nor {_model_width(reading)}, so it may count from 0 "
            f"or from 1. Write first_index = 0 or first_index = 1 in a {SETTINGS_FILE} beside it."
        )
    default = 0 if from_zero else 1
    return [default if first is None else first for first in given]
