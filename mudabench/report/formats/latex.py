"""A whole document for pdflatex, whose booktabs tables can each be pasted into a paper."""

import unicodedata
from collections.abc import Iterator, Sequence

from mudabench.report.document import Document, Entry, Figure, Table
from mudabench.text import printable

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}  % all that a pasted table needs
\begin{document}"""
_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # after \\ these would be read as its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
    "−": "$-$",
    "–": r"\textendash{}",
    "†": r"$^\dagger$",
}
_LETTERS = "ßæÆøØłŁœŒðÐþÞ"
_EMPHASIS = {None: "{}", "best": r"\textbf{{{}}}", "warning": r"\textbf{{{}}}", "tied": r"\underline{{{}}}"}
_ROWS_PER_PAGE = 40


def to_latex(document: Document) -> str:
    return "\n".join(_lines(document)) + "\n"


def escape(text: str) -> str:
    return "".join(map(_character, printable(text))).replace("--", "-{}-{}").replace(",,", ",{},")


def _character(character: str) -> str:
    """pdflatex stops at a character that its fonts lack, so those are written as their code points."""
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    latin = character < "\u0180" and unicodedata.normalize("NFD", character)[0].isascii()
    return character if latin or character in _LETTERS else f"{{[}}U+{ord(character):04X}{{]}}"


def _lines(document: Document) -> Iterator[str]:
    yield _PREAMBLE
    yield from (f"\\noindent Left out: {escape(line)}\n" for line in document.problems)
    for section in document.sections:
        yield f"\n\\section*{{{escape(section.title)}}}"
        yield from map(escape, section.absent.values())
        for table in section.tables:
            for start in range(0, len(table.rows), _ROWS_PER_PAGE):
                yield from _table(table, table.rows[start : start + _ROWS_PER_PAGE], continued=start > 0)
        for figure in section.figures:
            yield from _figure(figure)
        yield r"\clearpage"
    yield r"\end{document}"


def _table(table: Table, rows: Sequence[list[Entry]], *, continued: bool) -> Iterator[str]:
    # Where a whole table has one number of seeds, the caption gives it and the cells need not.
    counts = {entry.n for row in table.rows for entry in row if entry.n}
    implied = f"n={counts.pop()}" if len(counts) == 1 else ""
    caption = "Continued. " * continued + table.caption + f" Every mean has {implied}." * bool(implied)
    yield f"\n\\begin{{table}}[!htbp]\n\\centering\n\\caption{{{escape(caption)}}}\n\\smallskip"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield f"\\begin{{tabular}}{{{'l' * table.text_columns}{'r' * (len(table.header) - table.text_columns)}}}"
    yield f"\\toprule\n{' & '.join(map(escape, table.header))} \\\\"
    group = None
    for row in rows:
        cells = [_cell(entry, implied) for entry in row]
        if row[0].text == group:
            cells[0] = ""
        else:
            group = row[0].text
            yield r"\midrule{}" if cells[0].startswith("(") else r"\midrule"
        yield f"{' & '.join(cells)} \\\\"
    yield "\\bottomrule\n\\end{tabular}}"
    if table.notes:
        yield f"\\par\\smallskip\\parbox{{\\linewidth}}{{\\footnotesize {' '.join(map(escape, table.notes))}}}"
    yield r"\end{table}"


def _cell(entry: Entry, implied: str) -> str:
    aside = ", ".join(part for part in entry.aside.split(", ") if part != implied)
    small = f" {{\\scriptsize({escape(aside)})}}" if aside else ""
    return _EMPHASIS[entry.emphasis].format(escape(entry.text)) + escape(entry.mark) + small


def _figure(figure: Figure) -> Iterator[str]:
    size = r"width=\linewidth,height=0.8\textheight,keepaspectratio"
    yield f"\n\\begin{{figure}}[!htbp]\n\\centering\n\\includegraphics[{size}]{{{figure.saved_as}.pdf}}"
    yield f"\\caption{{{escape(figure.caption)}}}\n\\end{{figure}}"
