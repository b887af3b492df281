"""Reading new texts for a saved model: from a table, a DataFrame, a string or a list of strings."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import UsageError
from mudabench.core.text import some_of
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.layouts.joining import joined
from mudabench.data.layouts.sample_files import format_of
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES
from mudabench.data.layouts.tree import is_image
from mudabench.data.settings import SETTINGS_FILE, ColumnEntry, names_column
from mudabench.data.table_files.table_file import read_file_tables
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.roles import marking_names
from mudabench.data.tables.schema import TEXT_NAME, Role
from mudabench.modalities.new_samples import NewSamples, warn_once_each
from mudabench.modalities.text.samples import checked_texts, looks_like_a_file


class NewTexts(NewSamples):
    """A reader that gives batches of strings. Only a `Path` is taken for a file."""

    def batches(self, given: Any) -> Iterator[NDArray[Any]]:
        if not isinstance(given, str):
            return super().batches(given)
        if looks_like_a_file(given) or os.path.isfile(given):  # noqa: PTH113  `Path` raises for a long text
            raise UsageError(
                f"{given!r} may be a text or the name of a file. Give Path({given!r}) for the file, or [{given!r}] "
                "for the text."
            )
        return self.from_memory([given])

    def from_memory(self, given: Any) -> Iterator[NDArray[Any]]:
        reading = self.reading(Path())
        headers = [entry for entry in self._entries("text", reading) if isinstance(entry, str)]
        if isinstance(given, pd.Series) and given.index.isin(headers).any():
            given = given.to_dict()  # It is one row of a table, and not a column of texts.
        if isinstance(given, Mapping):
            given = pd.DataFrame([given]) if any(map(pd.api.types.is_scalar, given.values())) else pd.DataFrame(given)
        if isinstance(given, pd.DataFrame):
            table = InputTable.of_frame(given, Path("The table"))
            # A table skips its empty rows, which would put the answers out of step with the caller's.
            if skipped := np.setdiff1d(np.arange(len(given)), table.row_numbers).tolist():
                raise UsageError(f"The table: sample {skipped[0]} has an empty text. Fill it in, or remove the sample.")
            split = self._of_table(table, reading)
        else:
            cells = np.atleast_1d(given) if isinstance(given, np.ndarray) else given
            texts = checked_texts(ArrayPlace(Path("The list"), ""), np.fromiter(cells, object))
            split = FoundSplit(content=texts, names=[], labels=[""] * len(texts), modality=TEXT_NAME)
        return self.from_split(replace(split, names=list(map(str, range(len(split.labels))))), "the list")

    def find(self, path: Path) -> FoundSplit:
        """Return the texts of a table, or of a file of arrays."""
        if not path.exists():
            raise UsageError(f"{path} does not exist. Give a table with a column of texts.")
        if path.is_dir() or is_image(path):
            raise UsageError(f"This model takes text, and {path} is not a table. Give one with a column of texts.")
        if format_of(path) == "array files":
            return super().find(path)
        reading, _ = self.reading_near(path.absolute())
        settings = reading.settings
        known = {*marking_names(settings.columns), *map(str, self._entries("text", reading))}
        tables = read_file_tables(path, MOST_FEATURE_TEXT_BYTES, known, header=settings.header)
        warn_once_each(warning for table in tables for warning in table.warnings)
        return joined([self._of_table(table, reading) for table in tables])

    def _of_table(self, table: InputTable, reading: Reading) -> FoundSplit:
        """Return a table's texts and ids. Its other columns are passed over."""
        text_at = self._position("text", table, reading)
        if text_at is None:
            has = f"its columns are {some_of([name[:40] for name in table.names])}" if any(table.names) else "no header"
            raise UsageError(
                f"{table.file} lacks the column {self._entries('text', reading)[0]} ({has}). Give the texts that "
                f"header, or name their column with columns.text in a {SETTINGS_FILE} beside the file."
            )
        if not len(table.lines):
            raise UsageError(f"{table.file} has no texts below its header.")
        id_at = self._position("id", table, reading)
        cells = table.cells.texts([at for at in (text_at, id_at) if at is not None])
        origin = ArrayPlace(
            table.file, "", lines=table.lines.tolist(), rows=table.row_numbers.tolist(), row_word=table.row_word
        )
        split = array_split(reading, origin, np.array(cells[text_at], object), None)
        return replace(split, ids=[] if id_at is None else cells[id_at].tolist())

    def _entries(self, role: Role, reading: Reading) -> list[ColumnEntry]:
        """Return what the column with this role may be called: by the settings beside it, the model or custom."""
        stated = getattr(reading.settings.columns, role)
        of_model = [column.entry for column in reading.schema.with_role(role)] if reading.schema else []
        return [*([stated] if stated else []), *of_model, role]

    def _position(self, role: Role, table: InputTable, reading: Reading) -> int | None:
        positions = range(len(table.names))
        entries = self._entries(role, reading)
        return next((at for entry in entries for at in positions if names_column(entry, table.names, at)), None)
