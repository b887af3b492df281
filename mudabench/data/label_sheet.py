"""The sheet of paths and labels, as a spreadsheet saved it."""

import hashlib
import logging
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import close_key, name_key
from mudabench.core.text import counted, printable, some_of
from mudabench.data.dataset import Samples
from mudabench.data.layouts.paths import written_parts
from mudabench.data.table_files.table_file import read_table, text_rows
from mudabench.data.tables.schema import Schema

log = logging.getLogger(__name__)

MOST_SHEET_BYTES = 16 * 2**20

_COLUMNS = ("path", "label")
_CHECKSUM = "checksum"
_CHECKSUM_FORM = "x[0-9a-f]{12}"
_WORKBOOKS = (".xls", ".ods", ".numbers")
_FAULTS_SHOWN = 20
_PADDING = re.compile(r":0+(?=\d+$)")


class BlankSheet(MudabenchError):
    """The file is a label sheet, and has no label in it."""


class Line(NamedTuple):
    number: int
    path: str
    label: str
    checksum: str = ""  # of the sample's content; empty on a line that the user added

    @property
    def keys(self) -> list[str]:
        return [path_key(path) for path in _readings(self.path)]


def path_key(path: str) -> str:
    """A row's number is padded to the length of its table, which may have grown since the sheet was written."""
    return _PADDING.sub(":", unicodedata.normalize("NFC", "/".join(written_parts(path.strip()))))


def in_sample_order(names: Iterable[str]) -> list[str]:
    """In the order of a hash, so all runs give one sheet, a larger one extends it, and any first part is random too."""
    return sorted(set(names), key=lambda name: hashlib.sha256(name.encode(errors="surrogatepass")).digest())


class Checksums(NamedTuple):
    """For each sample, what a sheet knows it by."""

    written: list[str]  # in new sheets
    of_features: list[str]  # in sheets from before format 4; it differs only in a table with categories


def checksums(samples: Samples, schema: Schema | None) -> Checksums:
    """Return the samples' checksums. A row's depends on its own cells alone, and not on other rows' categories."""
    of_features = list(map(_checksum, samples.digests))
    spans = list(schema.spans()) if schema else []
    if not any(column.values for column, _ in spans):
        return Checksums(of_features, of_features)
    features = samples.array()
    numbers = np.ascontiguousarray(features[:, [span.start for column, span in spans if not column.values]])
    categories = []
    for column, span in (each for each in spans if each[0].values):
        ones = features[:, span.start : span.stop]
        keys = np.array([*map(name_key, column.values), ""], object)
        categories.append(keys[np.where(np.isnan(ones[:, 0]), -1, ones.argmax(axis=1))])
    rows = (row.tobytes() + ascii(cells).encode() for row, *cells in zip(numbers, *categories, strict=True))
    return Checksums([_checksum(hashlib.sha256(row).digest()) for row in rows], of_features)


def _checksum(digest: bytes) -> str:
    return f"x{digest[:6].hex()}"  # the letter keeps a spreadsheet from taking it for a number


def _own_checksum(row: dict[str, str]) -> str:
    """A column of that name may also be the user's own."""
    written = row.get(_CHECKSUM, "").lower()
    return written if re.fullmatch(_CHECKSUM_FORM, written) else ""


def _readings(cell: str) -> tuple[str, str]:
    """A leading apostrophe is part of the name, or else the guard that kept it from being run as a formula."""
    return cell, cell.removeprefix("'").strip()


@dataclass(frozen=True)
class Sheet:
    file: Path
    lines: list[Line]

    @classmethod
    def read(cls, file: Path) -> Self:
        if not file.is_file():
            raise UsageError(f"{file} is not a file. `mudabench adapt` writes one, as does `predict --sample N`.")
        if file.suffix.lower() in _WORKBOOKS:
            raise UsageError(f"{file} is a workbook of a kind that is not read. Save it as xlsx, or as CSV in UTF-8.")
        table = read_table(file, MOST_SHEET_BYTES, _COLUMNS, short_rows=True)
        if not set(_COLUMNS) <= set(names := [name.casefold() for name in table.names]):
            raise MudabenchError(f"{file} has no header line with the columns path and label. Put that line back.")
        for warning in table.warnings:
            log.warning("Warning: %s", warning)
        columns = [column for column in (*_COLUMNS, _CHECKSUM) if column in names]
        if twice := [column for column in columns if names.count(column) > 1]:
            raise MudabenchError(f"{file} has two columns named {twice[0]}. Rename or remove one.")
        rows = text_rows(table, {column: names.index(column) for column in columns})
        lines = [Line(number, row["path"], row["label"], _own_checksum(row)) for number, row in rows]
        if not any(line.label for line in lines):
            raise BlankSheet(f"{file} has no labels yet. Write each sample's class in the column label.")
        return cls(file, lines)

    def possible_keys(self) -> set[str]:
        return {key for line in self.lines for key in line.keys}

    def following(self, names: Sequence[str], their_checksums: Checksums) -> Self:
        """Return the sheet with each line that has a checksum under its sample's present name."""
        twins = {
            key: alike
            for each in their_checksums
            for key, alike in group_by(range(len(each)), each.__getitem__).items()
        }
        moved: dict[tuple[str, str], str] = {}
        unmatched: list[Line] = []
        for checksum, lines in group_by(self.lines, lambda line: line.checksum).items():
            if checksum:
                # Identical samples keep their names where they can, and otherwise each takes one that is left.
                present = [path_key(names[position]) for position in twins.get(checksum, [])]
                lost = [line for line in lines if set(present).isdisjoint(line.keys)]
                left = [key for key in present if all(key not in line.keys for line in lines)]
                moved |= zip(dict.fromkeys((line.path, checksum) for line in lost), left, strict=False)
                unmatched += [line for line in lost if (line.path, checksum) not in moved]
        self._refuse(
            [f"line {line.number}: {line.path!r}" for line in sorted(unmatched)],
            "whose sample has been changed or removed since the sheet was written",
            "Put the data back, or delete those lines. In tables, all rows change with the columns. "
            "If a label does fit the sample that now has its path, clear its checksum.",
        )
        if moved:  # a path that was typed over looks the same as a sample that has moved
            log.warning(
                "Warning: %s has %s that the checksum finds under another path, as after sorting a table. The "
                "checksum decides, so clear it wherever you wrote the path yourself.",
                *(printable(str(self.file)), counted(len(moved), "sample")),
            )
        lines = [line._replace(path=moved.get((line.path, line.checksum), line.path)) for line in self.lines]
        return type(self)(self.file, lines)

    def located(self, known: Container[str], where: str = "in no stored run's target") -> Self:
        """With each path as the key, among `known`, that it stands for."""
        keys = [next((key for key in line.keys if key in known), "") for line in self.lines]
        self._refuse(
            [f"line {line.number}: {line.path!r}" for line, key in zip(self.lines, keys, strict=True) if not key],
            f"whose path is {where}",
            "Leave the paths as they were written. Samples that have become a source cannot serve here; "
            "draw a new sample.",
        )
        return type(self)(self.file, [line._replace(path=key) for line, key in zip(self.lines, keys, strict=True)])

    def truth(self, classes: Sequence[str], advice: str = "") -> dict[str, int]:
        """Each labelled path's class, as a position in `classes`. `advice` is for a label that is none of them."""
        exact = {name: number for number, name in enumerate(classes)}
        loose = {key: exact[alike[0]] for key, alike in group_by(classes, name_key).items() if len(alike) == 1}
        first: dict[str, tuple[Line, int]] = {}
        unknown: list[str] = []
        clashing: list[str] = []
        for line in (line for line in self.lines if line.label):
            written = _readings(line.label)
            matches = (*map(exact.get, written), *(loose.get(name_key(label)) for label in written))
            if (number := next((match for match in matches if match is not None), None)) is None:
                close = close_key(name_key(line.label), loose) if len(unknown) < _FAULTS_SHOWN else None
                hint = f"; did you mean {classes[loose[close]]!r}?" if close else ""
                unknown.append(f"line {line.number}: {line.label!r}{hint}")
            elif (earlier := first.setdefault(line.path, (line, number)))[1] != number:
                clashing.append(f"line {line.number}: {line.path!r} has another on line {earlier[0].number}")
        self._refuse(unknown, "with an unknown class", f"Choose from: {some_of(classes, 100)}. {advice}".strip())
        self._refuse(clashing, "that give a sample a second class", "Keep one line for each sample.")
        return {path: number for path, (_, number) in first.items()}

    def _refuse(self, faults: Sequence[str], what: str, remedy: str) -> None:
        if faults:
            more = [f"and {len(faults) - _FAULTS_SHOWN:,} more"] * (len(faults) > _FAULTS_SHOWN)
            listed = "".join(f"  {fault}\n" for fault in (*faults[:_FAULTS_SHOWN], *more))
            raise MudabenchError(f"{self.file} has {counted(len(faults), 'line')} {what}:\n{listed}{printable(remedy)}")
