"""Reading new rows for a saved model of features: from tables, arrays, DataFrames, or one row given by name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.data.assemble import refuse_open_questions
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.layouts.sample_files import UNREAD_REASON, is_unread_format
from mudabench.data.settings import SETTINGS_FILE
from mudabench.data.table_files.table_file import TABLES
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.domains import table_domains
from mudabench.modalities.new_samples import NewSamples, warn_once_each


class NewRows(NewSamples):
    """A reader that gives batches of float32 rows."""

    def from_memory(self, given: Any) -> Iterator[NDArray[Any]]:
        if isinstance(given, pd.Series | Mapping) and all(isinstance(name, str) for name in dict(given)):
            given = pd.DataFrame([dict(given)])
        if isinstance(given, pd.DataFrame) and self.expected.feature_names:
            return self.from_split(self._checked_frame(given), "the array")
        return super().from_memory(given)

    def holds_many_samples(self, file: Path) -> bool:
        if super().holds_many_samples(file) or file.suffix.lower() in TABLES:
            return True
        if is_unread_format(file):
            raise UsageError(f"{file} cannot be used: {UNREAD_REASON}.")
        return False

    def advice_on_mismatch(self, shape: tuple[int, ...]) -> str:
        if len(shape) != 1 or shape[0] <= self.expected.shape[0]:
            return ""
        return (
            " If it was trained with columns.ignore, take those columns out, or put that line in a "
            f"{SETTINGS_FILE} beside the file."
        )

    def _checked_frame(self, frame: pd.DataFrame) -> FoundSplit:
        """Check a DataFrame as a table in a file is checked."""
        reading = self.reading(Path())
        try:
            table = InputTable.of_frame(frame, Path("The table"))
            [domains] = table_domains(reading, [table], [""])
            split = domains[""]["train"]
            refuse_open_questions(reading, {"": [split]})
        except MudabenchError as error:
            raise UsageError(str(error)) from error
        warn_once_each(reading.warnings)
        return replace(split, names=list(map(str, table.row_numbers)))
