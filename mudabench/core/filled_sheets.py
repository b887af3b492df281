"""Recognising a label sheet that somebody has written in, even if it is too damaged to be used."""

import csv
import io
import re
import zipfile
import zlib
from pathlib import Path

_OUR_COLUMNS = ("path", "checksum", "id")  # mudabench fills these in, and anything else is the user's work
_SEPARATORS = ",;\t| "
_MOST_LINES_ABOVE_HEADER = 100
_MOST_BYTES_READ = 16 * 2**20
_WORKBOOK_START = b"PK\x03\x04"
_WORKBOOK_TEXT = re.compile(r"xl/(sharedStrings|worksheets/[^/]+)\.xml")


def is_filled_sheet(file: Path) -> bool:
    """Return whether a file has a header with `path` and `label`, and anything outside the columns that we fill in."""
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES_READ)
    except OSError:
        return False
    if content.startswith(_WORKBOOK_START):
        return _is_workbook_with_sheet(file)

    # Only ASCII is looked for, so this serves for UTF-8, UTF-16 and the code pages alike.
    without_mark = re.sub(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff)", b"", content)
    text = io.StringIO(without_mark.replace(b"\0", b"").decode("latin-1"), newline=None)
    has_title = False
    for _ in range(_MOST_LINES_ABOVE_HEADER):
        line = text.readline()
        for separator in _SEPARATORS:
            names = [cell.strip('" \t\n').lower() for cell in line.split(separator)]
            if "path" in names and "label" in names:
                return has_title or _has_own_cells(text, names, separator)
        has_title = has_title or bool(line.strip(f'{_SEPARATORS}"\n'))
    return False


def _has_own_cells(rows: io.StringIO, names: list[str], separator: str) -> bool:
    """Return whether a row has text outside our columns. Rows that cannot be parsed may hide some, and so count."""
    our_positions = {position for position, name in enumerate(names) if name in _OUR_COLUMNS}
    try:
        for cells in csv.reader(rows, delimiter=separator, strict=True):
            if any(cell.strip() for position, cell in enumerate(cells) if position not in our_positions):
                return True
    except csv.Error:
        return True
    return False


def _is_workbook_with_sheet(file: Path) -> bool:
    """Return whether a workbook has cells called `path` and `label`. We write no workbooks, so it is the user's."""
    try:
        with zipfile.ZipFile(file) as workbook:
            for name in filter(_WORKBOOK_TEXT.fullmatch, workbook.namelist()):
                with workbook.open(name) as part:
                    text = part.read(_MOST_BYTES_READ).lower()
                if b">path<" in text and b">label<" in text:
                    return True
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False
    return False
