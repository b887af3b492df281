"""The CSV files of predictions and of label sheets."""

from collections.abc import Sequence

import pandas as pd

from mudabench.report.formats.csv import allow_non_utf8_names, to_csv
from mudabench.store.arrays import SampleNames


def with_ids(table: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """Return the table with the user's own ids as its last column, if there are any."""
    return table.assign(id=list(ids)) if ids else table


def blank_sheet(paths: Sequence[str], samples: SampleNames) -> pd.DataFrame:
    """Return a sheet in which a user can label these samples. It has their checksums and ids, if they have any."""
    places = {name: place for place, name in enumerate(samples.names)}

    def of_paths(values: Sequence[str]) -> list[str]:
        return [values[places[path]] for path in paths] if values else []

    with allow_non_utf8_names():
        sheet = pd.DataFrame({"path": paths, "label": "", "checksum": of_paths(samples.checksums) or ""})
    return with_ids(sheet, of_paths(samples.ids))


def predictions_csv(table: pd.DataFrame) -> bytes:
    """Return predictions, or a label sheet, as the bytes of a CSV file."""
    if "unfamiliar" in table:
        table = table.assign(unfamiliar=table.unfamiliar.map({True: "true", False: "false"}))
    return to_csv(table).encode(errors="surrogateescape")  # a file's name keeps its bytes, even if not UTF-8
