"""The Python call behind `audit`."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from mudabench.analysis.unlabelled.audit import mark
from mudabench.analysis.unlabelled.audit_scores import audit_frame
from mudabench.core.names import RuleName
from mudabench.data.label_sheet import Sheet
from mudabench.store.results import Filters, read_results


def audit(
    labels: str | Path,
    *,
    results_dir: str | Path = "results",
    selection: RuleName = "last",
    **filters: Unpack[Filters],
) -> pd.DataFrame:
    """Score a target's stored runs on a sheet. Return each row's accuracy and gain over source-only, in percent.

    labels: a sheet from `predict(run_dir, sample=N)`, filled in.
    results_dir, filters: as for `load_results`.
    selection: the rule that picks each evaluation point.

    >>> mudabench.audit("labels.csv", dataset="sites")
    """
    sheet = Sheet.read(Path(labels))
    results = read_results(results_dir).only(**filters).with_newest_rules()
    return audit_frame(mark(sheet, results.runs, selection))
