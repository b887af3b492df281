"""Predictions and label sheets as CSV."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mudabench.report.formats.csv import any_file_names, to_csv


def blank_sheet(paths: Sequence[str], checksum_of: Mapping[str, str]) -> pd.DataFrame:
    with any_file_names():
        return pd.DataFrame({"path": paths, "label": "", "checksum": [checksum_of.get(path, "") for path in paths]})


def predictions_csv(table: pd.DataFrame) -> bytes:
    if "unfamiliar" in table:
        table = table.assign(unfamiliar=table.unfamiliar.map({True: "true", False: "false"}))
    return to_csv(table).encode(errors="surrogateescape")  # a file's name keeps its bytes, even if not UTF-8
