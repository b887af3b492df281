"""The JSON format: the tables with their figures unrounded, and the runs behind them."""

import json

import pandas as pd

from mudabench.report.document import Document, Entry, Table


def to_json(document: Document, runs: pd.DataFrame) -> str:
    heading = {"title": document.title, "description": document.description} if document.is_leaderboard else {}
    content = {
        "schema_version": 1,
        **heading,
        "tables": [_table(section.title, table) for section in document.sections for table in section.tables],
        "runs": runs.astype(object).where(runs.notna(), None).to_dict("records"),
        "left_out": document.problems,
    }
    return json.dumps(content, ensure_ascii=False, allow_nan=False, indent=1) + "\n"


def _table(section: str, table: Table) -> dict[str, object]:
    described = {name: getattr(table, name) for name in ("kind", "title", "headline", "caption", "header")}
    return {
        "section": section,
        "selection": table.rule,
        **described,
        "notes": table.footnotes,
        "rows": [list(map(_entry, row)) for row in table.rows],
    }


def _entry(entry: Entry) -> dict[str, object]:
    """Return the entry's text, and those of its other fields that are not empty."""
    names = ("text", "aside", "value", "sd", "n", "interval", "emphasis", "mark")
    fields = {name: getattr(entry, name) for name in names}
    return {name: value for name, value in fields.items() if value not in (None, "") or name == "text"}
