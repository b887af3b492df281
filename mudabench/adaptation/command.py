"""The `adapt` command that a stored run records as the way to repeat it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from mudabench.adaptation.sheets import SiteLabels
from mudabench.data.dataset import Dataset
from mudabench.execution.job import Job
from mudabench.planning.request import Request, join_list


def with_adapt_command(
    job: Job,
    *,
    request: Request,
    dataset: Dataset,
    sources: Sequence[str],
    output: Path,
    sheets: Sequence[SiteLabels],
    trust_labels: bool,
) -> Job:
    """Return the job with an `adapt` command in its description, in place of the usual `run` command.

    `run` could not repeat a job that learns from sheets or leaves columns out. `dataset` and `sources` are as they
    were before any sheet was added to them.
    """
    new_classes = [name for name in job.description.classes if name not in dataset.classes]
    options = [
        ("-o", output),
        ("--target", job.spec.target),
        ("--sources", join_list(sources)),
        ("--backbone", request.backbone),
        *(("--metric", metric) for metric in request.settings.get("metric", ())),
        ("--data-dir", job.execution.data_dir),
        *(("--labels", sheet.file) for sheet in sheets),
        *(("--new-class", name) for name in new_classes),
        *(("--plugin", plugin) for plugin in job.execution.plugins),
    ]
    words = ["mudabench", "adapt", str(request.dataset)]
    for option, value in options:
        if value is not None:
            words += [option, str(value)]
    if job.execution.skip_bad_images:
        words.append("--skip-bad-images")
    if trust_labels:
        words.append("--trust-labels")
    description = job.description.model_copy(update={"command": shlex.join(words)})
    return job.model_copy(update={"description": description})
