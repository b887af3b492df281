"""The last step of `adapt`: writing the predictions, the model, the report and the next sheet to label."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from mudabench.adaptation.answer import Adaptation
from mudabench.adaptation.folder import AdaptFolder
from mudabench.adaptation.page import adaptation_page
from mudabench.adaptation.sentences import closing_sentences
from mudabench.adaptation.sheets import SiteLabels
from mudabench.core.text import counted, printable
from mudabench.data.dataset import Domain, Samples
from mudabench.data.label_sheet import in_sample_order, path_key
from mudabench.data.modality_lookup import modality_named
from mudabench.data.samples import ArrayRows, Subset
from mudabench.execution.job import Job
from mudabench.execution.stored_predictions import by_path
from mudabench.modalities.modality import Modality
from mudabench.report.formats.predictions import blank_sheet, predictions_csv
from mudabench.store.folder import MODEL

_SHEET_SIZE = 50
_COLUMNS = ["path", "predicted", "confidence", "unfamiliar", "id"]  # `id` is there only for a table that has one


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Adapted:
    """What `adapt` returns. Printing it gives the command's closing sentences."""

    predictions: pd.DataFrame  # as in predictions.csv
    sentences: list[str]
    expected: tuple[float, float] | None  # the least and most that the held-out sources scored, in percent
    accuracy: float | None  # on the target's own labels, if it has any
    sheet: Path | None  # the sheet to fill in, or None once every sample has a label
    run_dir: Path

    def __repr__(self) -> str:
        return "\n".join(self.sentences)


class _NextSheet(NamedTuple):
    """The sheet that the user should give to the next command."""

    file: Path
    content: bytes | None  # None if the file is filled in already, and must stay as it is
    advice: str


def write_outputs(
    adaptation: Adaptation,
    job: Job,
    site: Domain,
    folder: AdaptFolder,
    sheets: Sequence[SiteLabels],
    warnings: Sequence[str],
) -> Adapted:
    """Write the folder's files from the last run, and return what `adapt` returns."""
    notes = _notes_on_samples(adaptation, site)
    sheet = _next_sheet(adaptation.answers, job, folder, [each.file for each in sheets])
    new_sheets = {}
    if sheet:
        notes.append(sheet.advice)
        if sheet.content is not None:
            new_sheets[sheet.file] = sheet.content

    images = None
    modality = modality_named(job.spec.modality_name)
    texts = modality.texts(site.scored.samples)
    if modality.has_pictures and not texts:
        size = job.inputs(torch.device("cpu")).picture_side
        images = partial(_picture, modality, site.scored.samples, size)
    model_note = f"The model holds {job.folder.record().model_holds} Its run is {job.folder.path}."
    predictions = by_path(adaptation.predictions.filter(_COLUMNS))
    folder.write(
        predictions_csv(predictions),
        job.folder.file(MODEL).read_bytes(),
        adaptation_page(adaptation, [*notes, model_note, *warnings], images, texts),
        new_sheets,
    )

    sentences = [sentence.text for sentence in closing_sentences(adaptation)]
    sentences.append(printable(f"Wrote predictions.csv, {MODEL} and report.html in {folder.path}."))
    sentences.extend(map(printable, notes))
    score = adaptation.score
    return Adapted(
        predictions=predictions,
        sentences=sentences,
        expected=adaptation.validation.findings.expected_range,
        accuracy=score.accuracy if score and score.total else None,
        sheet=sheet.file if sheet else None,
        run_dir=job.folder.path,
    )


def _picture(modality: Modality, samples: Samples, size: int, position: int) -> NDArray[np.uint8]:
    return np.asarray(modality.pictures(Subset(samples, np.array([position])), size)[0])


def _notes_on_samples(adaptation: Adaptation, site: Domain) -> list[str]:
    """Return the notes on how the samples are named, and on those that no sheet will list."""
    notes = []
    if isinstance(site.scored.samples, ArrayRows):  # a label on the neighbouring row would do harm, and go unnoticed
        notes.append("The number that ends a sample's name is its row, counted from 0 below any header.")
    if copied := int(adaptation.own_answers.trained_on.sum()):
        notes.append(f"The sheets leave out {counted(copied, 'sample')} that the model has a labelled copy of.")
    return notes


def _next_sheet(answers: pd.DataFrame, job: Job, folder: AdaptFolder, used: Sequence[Path]) -> _NextSheet | None:
    """Find a filled-in sheet that has not been used, or else draw a new one. Return None if no sample is left."""
    unlabelled = answers.path[~answers.trained_on]
    samples = job.folder.samples()
    unlabelled_keys = set(map(path_key, unlabelled))
    for checksums in (samples.checksums, samples.feature_checksums):
        if checksums:
            unlabelled_keys.update(checksums[row] for row in unlabelled.index)

    file, is_filled_in = folder.next_sheet(len(used), unlabelled_keys)
    options = " ".join(shlex.join(["--labels", str(each)]) for each in (*used, file))
    if is_filled_in:
        advice = f"{file} has labels that were not used, and is left as it is. To use them, repeat the command with"
        return _NextSheet(file, None, f"{advice} {options}")
    drawn = in_sample_order(unlabelled)[:_SHEET_SIZE]
    if not drawn:
        return None
    advice = (
        f"To measure this answer and then improve it, label the {counted(len(drawn), 'random sample')} in {file}, "
        f"and repeat the command with {options}"
    )
    return _NextSheet(file, predictions_csv(blank_sheet(drawn, samples)), advice)
