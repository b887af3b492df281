"""The page's list of methods, to which every row links."""

from typing import NamedTuple

from mudabench.analysis.ranking.rows import Row
from mudabench.catalog.methods import built_in_methods
from mudabench.report.document import Document


class MethodEntry(NamedTuple):
    address: str
    title: str
    name: str
    summary: str
    citation: str


def method_address(row: Row) -> str:
    """A plug-in never shares the entry of a built-in method whose name it has."""
    name = "".join(c if c.isascii() and (c.isalnum() or c == "-") else f"_{ord(c):x}_" for c in row.method.name)
    return f"method-{name}.{row.origin}" if row.method.source_digest else f"method-{name}"


def method_entries(document: Document) -> list[MethodEntry]:
    lines = (line for section in document.sections for table in section.tables for line in table.rows)
    shown = (entry.opens[0] if entry.opens else entry.names for line in lines for entry in line)
    rows = dict.fromkeys(filter(None, shown))
    entries = {method_address(row): row for row in rows}
    return sorted((_entry(*pair) for pair in entries.items()), key=lambda entry: entry.title.casefold())


def _entry(address: str, row: Row) -> MethodEntry:
    if row.method.source_digest:
        summary = f"A plug-in, whose source has the hash {row.origin}. Its runs hold no description or citation."
        citation = "To see them: mudabench list methods --plugin FILE"
    elif known := built_in_methods().get(row.method.name):
        summary = known.summary
        citation = known.citation
    else:
        summary = "This release has no method of that name."
        citation = ""
    return MethodEntry(address, row.title, row.method.name, summary, citation)
