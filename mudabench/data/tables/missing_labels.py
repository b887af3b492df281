"""Refusing rows that lack their label or their domain."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.text import counted, some_of
from mudabench.data.settings import SETTINGS_FILE, Columns, DatasetSettings
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.columns import Column, meaning_of
from mudabench.data.tables.questions import declaring, settings_lines

MISSING_LABEL_REMEDY = "Label those rows, leave them out of the table, or make them a domain of their own."


def refuse_missing(missing_rows: Sequence[tuple[Column, list[int]]], role: str, remedy: str) -> None:
    """Refuse rows that have no label, or no domain. Each table gives that column, and those rows."""
    missing_rows = [(column, sorted(rows)) for column, rows in missing_rows if rows]
    if not missing_rows:
        return
    findings, words = [], []
    for column, rows in missing_rows:
        table = column.table
        lines = some_of([str(line) for line in table.lines[rows]])
        findings.append(f"{table.file} has {counted(len(rows), 'row')} with no {role}: {table.row_word} {lines}.")
        declared = column.declared("missing")
        cells = sorted(set(column.content[rows]) - {""})
        words += [(column, cell) for cell in cells if meaning_of(cell) not in declared]
    if len(missing_rows) > 1:
        total = sum(len(rows) for _, rows in missing_rows)
        findings = [f"{total:,} rows in {len(missing_rows):,} tables have no {role}.", *findings[:3]]
    if words:
        shown = some_of(sorted({word for _, word in words}))
        real = declaring("real", [(column.entry, word) for column, word in words])
        [line] = settings_lines([real], DatasetSettings(columns=words[0][0].settings))
        remedy += f" If {shown} is a {role}'s name, write in {SETTINGS_FILE}:\n  {line}"
    raise MudabenchError(" ".join([*findings, remedy]))


def manifest_labels(manifest: InputTable, roles: Mapping[str, int], settings: Columns) -> list[str]:
    """Return a manifest's labels, and refuse a word such as `NA` among the classes of a domain's part.

    Empty labels are refused later, with their images' names.
    """
    if not {"label", "domain"} <= roles.keys():
        return [""] * len(manifest.lines)
    texts = pd.DataFrame(manifest.cells.texts([at for role, at in roles.items() if role != "path"]))
    column = Column(manifest, roles["label"], texts[roles["label"]].array, settings)
    written = np.array(column.labels(), object)
    parts = [roles[role] for role in ("domain", "split") if role in roles]
    missing_rows = []
    for _, part in texts[column.content != ""].groupby(parts, observed=True):
        rows = part.index.to_numpy()
        if any(written[rows]):
            missing_rows += rows[written[rows] == ""].tolist()
    refuse_missing([(column, missing_rows)], "label", MISSING_LABEL_REMEDY)
    return list(written)
