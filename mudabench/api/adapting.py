"""The Python call behind `adapt`. The work is done in `mudabench.adaptation.workflow`."""

import os
from collections.abc import Sequence
from pathlib import Path

from mudabench.adaptation.workflow import adapt_to_site, committee_request
from mudabench.adaptation.writing import Adapted
from mudabench.core.errors import UsageError
from mudabench.data.in_memory import DataArgument, DataSettings, name_or_data
from mudabench.data.label_sheet import Sheet
from mudabench.execution.job import Execution


def adapt(
    data: DataArgument,
    output: str | Path,
    *,
    target: str | None = None,
    metric: str | None = None,
    labels: str | Path | Sequence[str | Path] | None = None,
    new_classes: str | Sequence[str] = (),
    trust_labels: bool = False,
    sources: str | Sequence[str] | None = None,
    backbone: str | Path | None = None,
    data_dir: str | Path | None = None,
    data_settings: DataSettings = None,
    skip_bad_images: bool = False,
    plugins: Sequence[str | Path] = (),
    device: str | None = None,
    results_dir: str | Path = "results",
    force: bool = False,
    quiet: bool = False,
) -> Adapted:
    """Classify a new site, and say whether to ship the answer. Write predictions, a model, a report and a sheet.

    data: a folder, a benchmark's name, `{"north": (x, y), "south": (x, y), "new": x}`, or one DataFrame.
    output: the folder to write.
    target: the new site; by default the one with no labels. Any labels that it has only score the answer.
    metric: "accuracy", or "class-mean" to count every class alike; by default class-mean only where accuracy is no use.
    labels: a filled-in sheet, or several, oldest first. Each audits the answer so far, and is then learnt from.
    new_classes: labels in those sheets that no source has.
    trust_labels: learn from a sheet even if its labels seem to have been sorted without their samples.
    sources: the sites to learn from; by default all the others that have labels.
    backbone, data_dir, data_settings, skip_bad_images, plugins, device, results_dir, quiet: as for `run`.
    force: replace files in `output` that are not as `adapt` wrote them. A sheet with labels is never replaced.

    >>> print(mudabench.adapt("heart", "out", target="cleveland"))
    """
    if isinstance(labels, str | os.PathLike):
        labels = [labels]
    if not isinstance(labels, Sequence | None):
        raise UsageError("labels takes the path of a sheet. Save a table with the columns path and label as CSV.")
    sheets = [Sheet.read(Path(file)) for file in labels or ()]
    new_classes = [new_classes] if isinstance(new_classes, str) else new_classes
    execution = Execution.parse(
        {
            "data_dir": data_dir,
            "skip_bad_images": skip_bad_images,
            "plugins": plugins,
            "device": device,
            "results_dir": results_dir,
            "quiet": quiet,
            "save_model": True,
        }
    )
    request = committee_request(name_or_data(data, data_settings), sources, backbone, metric)
    return adapt_to_site(
        request,
        execution,
        target=target,
        sheets=sheets,
        new_classes=new_classes,
        trust_labels=trust_labels,
        output=Path(output),
        force=force,
    )
