"""The last step of `adapt`: writing the predictions, the model, the report and the next sheet to label."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mudabench.adaptation.answer import Adaptation
from mudabench.adaptation.folder import AdaptFolder
from mudabench.adaptation.gallery import Gallery
from mudabench.adaptation.next_sheet import NextSheet, next_sheet
from mudabench.adaptation.page import adaptation_page
from mudabench.adaptation.scores import Comparison, Contender
from mudabench.adaptation.sentences import metric_note, warnings_to_act_on
from mudabench.adaptation.trained import TrainedRun
from mudabench.adaptation.verdict import Verdict, reach_verdict
from mudabench.core.text import counted, printable
from mudabench.data.dataset import Dataset
from mudabench.execution.stored_predictions import by_path
from mudabench.methods.committee.findings import Metric
from mudabench.modalities.problem import find_domain
from mudabench.report.formats.predictions import predictions_csv
from mudabench.store.folder import MODEL

_MOST_CLASSES_WITH_PROBABILITIES = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Adapted:
    """What `adapt` returns. Printing it gives the verdict and the next step. Scores are in percent."""

    predictions: pd.DataFrame  # as in predictions.csv
    sentences: list[str]  # the lines that are printed, starting with the verdict
    metric: Metric  # the one that was aimed at
    estimate: float | None  # of the score in that metric, made without labels; None if there is none
    expected: tuple[float, float] | None  # the least and most that the held-out sources scored in that metric
    accuracy: float | None  # the plain accuracy on the target's own labels, if it has any
    unadapted: float | None  # the same without adapting, or else that on the newest sheet that gives figures
    sheet: Path | None  # the sheet to fill in, or None once every sample has a label
    run_dir: Path

    def __repr__(self) -> str:
        return "\n".join(self.sentences)


def write_outputs(
    adaptation: Adaptation, run: TrainedRun, dataset: Dataset, folder: AdaptFolder, data_warnings: Sequence[str]
) -> Adapted:
    """Write the folder's files from the last run, and return what `adapt` returns. `dataset` is as it was read."""
    stored = run.job.folder
    used_sheets = [audit.sheet for audit in adaptation.audits]
    sheet = next_sheet(adaptation.own_answers, stored.samples(), folder, used_sheets)
    verdict = reach_verdict(adaptation)
    page = adaptation_page(
        adaptation,
        verdict=verdict,
        next_step=_next_step(verdict, sheet, "this page"),
        gallery=Gallery(adaptation, dataset, sheet.rows if sheet else []),
        sheet=sheet,
        data_warnings=data_warnings,
        file_notes=list(_file_notes(adaptation, run, dataset)),
    )
    predictions = _prediction_table(adaptation, run)
    new_sheets = {sheet.file: predictions_csv(sheet.blank)} if sheet and sheet.blank is not None else {}
    folder.write(predictions_csv(predictions), stored.file(MODEL).read_bytes(), page, new_sheets)

    sentences = [
        verdict.headline,
        verdict.reason,
        metric_note(adaptation),
        *(f"Warning: {warning}" for warning in warnings_to_act_on(adaptation)),
        f"Wrote predictions.csv, {MODEL} and report.html in {folder.path}. The report holds samples of your data.",
        f"Next: {_next_step(verdict, sheet, str(folder.path / 'report.html'))}",
    ]
    findings = adaptation.validation.findings
    evidence = adaptation.evidence
    return Adapted(
        predictions=predictions,
        sentences=[printable(sentence) for sentence in sentences if sentence],
        metric=adaptation.metric,
        estimate=findings.estimate,
        expected=findings.expected_range,
        accuracy=_accuracy(adaptation.on_own_labels, "answer"),
        unadapted=_accuracy(adaptation.on_own_labels or (evidence.comparison if evidence else None), "unadapted"),
        sheet=sheet.file if sheet else None,
        run_dir=stored.path,
    )


def _accuracy(comparison: Comparison | None, contender: Contender) -> float | None:
    return 100 * int(comparison.is_right(contender).sum()) / len(comparison) if comparison else None


def _next_step(verdict: Verdict, sheet: NextSheet | None, report: str) -> str:
    """Say what to do next. `report` is what the reader knows the report as."""
    if sheet is None:
        return "Use predictions.csv, in which every sample has a label of yours or of a labelled copy."
    return f"{verdict.advice} {sheet.request(verdict.purpose, report)}".strip()


def _prediction_table(adaptation: Adaptation, run: TrainedRun) -> pd.DataFrame:
    """Return the content of predictions.csv. Its columns are those of `Model.predict`, and in the same order."""
    predictions = adaptation.predictions
    table = predictions[["path", "predicted", "confidence", "unfamiliar"]]
    if len(run.classes) <= _MOST_CLASSES_WITH_PROBABILITIES:
        probabilities = run.probabilities()
        for row, label in adaptation.user_labels.items():
            probabilities[row] = np.array(run.classes, object) == label
        table = table.join(pd.DataFrame(probabilities, columns=[f"p({name})" for name in run.classes]))
    return by_path(table.join(predictions.filter(["id"])))


def _file_notes(adaptation: Adaptation, run: TrainedRun, dataset: Dataset) -> Iterator[str]:
    """Yield notes on how the samples are named, on those that no sheet will list, and on the model."""
    if re.search(r":\d+$", find_domain(dataset, adaptation.target).scored.samples.names[0]):
        yield "The number that ends a sample's name is its row, counted from 0 below any header."
    if copied := int(adaptation.own_answers.trained_on.sum()):
        yield f"The sheets leave out {counted(copied, 'sample')} that the model has a labelled copy of."
    yield f"The model holds {run.job.folder.record().model_holds}"
    yield f"Its run is {run.job.folder.path}."
