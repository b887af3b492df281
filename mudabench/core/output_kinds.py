"""Telling an earlier report, table, figure or prediction by its frame. Captions and notes change, so none is read."""

import re
from pathlib import Path

from mudabench.core.outputs import OutputKind

SHEET_CHECKSUM = "x[0-9a-f]{12}"

_HEAD_BYTES = 4096
_MOST_TABLE_BYTES = 2**20

_REPORT_STARTS = (
    rb"<!doctype html>\n.*content=\"default-src 'none';.*<title>mudabench ",
    rb"# mudabench report\n",
    rb"\\documentclass\{article\}\n(\\usepackage[^\n]*\n)*\\usepackage\{booktabs,graphicx\}  % all that a pasted table",
    rb"dataset,backbone,track,shift,protocol,method,variant,sources,target,seed,selection,accuracy,",
    rb'\{\n "schema_version": \d+,\n "tables": \[',
)
# These match a whole file, so that a table with somebody's text around it does not count.
_TABLES = (
    rb"\\begin\{table\*?\}\[tbp\]\n\\small\\setlength\{\\tabcolsep\}\{4pt\}\\renewcommand\{\\arraystretch\}\{1\.2\}\n"
    rb"((?!\\end\{table).*\n)*+\\end\{table\*?\}\n",
    rb"\| Method \|.* Avg \|\n\| :-- \|( --: \|)+\n(\|.*\|\n)++",
    rb"\| Method \|( Seconds[^|]*\|)* Images \| Parameters \|\n\| :-- \|( --: \|)+\n(\|.*\|\n)++",
)
_FIELD = rb'(?:(?:"[^"]*+")++|[^,"\n]*+)'
_PNG_AT_200_DPI = b"pHYs" + (7874).to_bytes(4) * 2  # in dots per metre


def _head(file: Path, size: int = _HEAD_BYTES) -> bytes:
    with file.open("rb") as opened:
        return opened.read(size).replace(b"\r\n", b"\n")  # as git may check a file out


def _is_report(file: Path) -> bool:
    return any(re.match(start, _head(file), re.DOTALL) for start in _REPORT_STARTS)


def _is_table(file: Path) -> bool:
    return any(re.fullmatch(table, _head(file, _MOST_TABLE_BYTES)) for table in _TABLES)


def _is_figure(file: Path) -> bool:
    """Matplotlib's, with the two settings in which ours differ from its defaults."""
    head = _head(file)
    if head.startswith(b"%PDF"):
        content = file.read_bytes()
        return b"/Creator (Matplotlib" in content and b"/CreationDate" not in content
    return head.startswith(b"\x89PNG") and b"Software\0Matplotlib" in head and _PNG_AT_200_DPI in head


def _is_csv(file: Path, header: bytes, row: bytes) -> bool:
    """Every row is looked at, since somebody may have written in any."""
    return _head(file).startswith(header) and bool(re.fullmatch(b"%b(?:%b)*+" % (header, row), _head(file, -1)))


def _is_predictions(file: Path) -> bool:
    header, row = b"path,predicted,confidence", rb"%b,%b,[-+.\de]*" % (_FIELD, _FIELD)
    return _is_csv(file, header + b"\n", row + b"\n") or _is_csv(
        file, header + b",unfamiliar\n", row + b",(?:true|false)\n"
    )


def _is_blank_sheet(file: Path) -> bool:
    row = b"%b,(?:,(?:%b)?)?\n" % (_FIELD, SHEET_CHECKSUM.encode())
    return any(_is_csv(file, header, row) for header in (b"path,label\n", b"path,label,checksum\n"))


REPORT = OutputKind("an earlier report", _is_report)
TABLE = OutputKind("an earlier table", _is_table)
FIGURE = OutputKind("a figure of an earlier report", _is_figure)
ADAPT_REPORT = OutputKind(
    "an earlier report of adapt", lambda file: b'<meta name="generator" content="mudabench adapt">' in _head(file)
)
PREDICTIONS = OutputKind("a file of earlier predictions", _is_predictions)
BLANK_SHEET = OutputKind("a blank label sheet", _is_blank_sheet)
