"""The sheets that `adapt --labels` is given, matched to the new site's samples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mudabench.adaptation.earlier_sheets import follow_sheets
from mudabench.core.errors import MudabenchError
from mudabench.core.spelling import name_key
from mudabench.data.dataset import Dataset, Domain
from mudabench.data.label_sheet import Sheet, in_sample_order, path_key
from mudabench.store.folder import RunFolder
from mudabench.store.stored_run import UNREADABLE

_NEW_CLASS = "If a label is a class that no source has, name it with --new-class."


@dataclass(frozen=True)
class SiteLabels:
    file: Path
    classes: dict[int, str]  # by position in the target
    listed: set[int]  # those with a blank label too
    written: set[str]  # their names' keys when the sheet was drawn
    has_moved: bool  # some stored runs knew other samples by these names, and some knew today's

    def is_random(self, drawable: Sequence[str]) -> bool:
        """Whether it lists an unbroken stretch of the order in which sheets are drawn from `drawable`."""
        places = [place for place, name in enumerate(in_sample_order(drawable)) if path_key(name) in self.written]
        return bool(places) and places[-1] - places[0] < len(places)


def match_sheets(
    sheets: Sequence[Sheet], dataset: Dataset, target: Domain, new_classes: Sequence[str], results_dir: Path
) -> list[SiteLabels]:
    positions = _positions(target)
    classes = list({name_key(name): name for name in (*new_classes, *dataset.classes)}.values())
    classes = [*dataset.classes, *(name for name in classes if name not in dataset.classes)]
    matched: list[SiteLabels] = []
    samples = target.scored.samples
    for written, followed in zip(sheets, follow_sheets(sheets, dataset, target, results_dir), strict=True):
        sheet = followed.located(positions, f"not in {target.name}")
        labels = {positions[path]: classes[number] for path, number in sheet.truth(classes, _NEW_CLASS).items()}
        agreements = _agreements(sheet, dataset, target, results_dir)
        if agreements and not any(agreements):
            raise MudabenchError(
                f"The samples of {target.name} that {sheet.file} names have changed since the runs in {results_dir} "
                "saw them, so its labels may belong to others. Put the data back as it was. Or, if the labels do fit "
                "today's data, run adapt once without --labels."
            )
        for earlier in matched:
            if clashes := [row for row, name in labels.items() if earlier.classes.get(row, name) != name]:
                name = samples.names[clashes[0]]
                raise MudabenchError(f"{earlier.file} and {sheet.file} give {name!r} different classes. Correct one.")
        listed = {positions[line.path] for line in sheet.lines}
        matched.append(SiteLabels(sheet.file, labels, listed, written.possible_keys(), has_moved=not all(agreements)))
    if matched and len({row for labels in matched for row in labels.classes}) < 2:
        raise MudabenchError(f"{matched[0].file} has one label, which is too few to learn from. Fill in more.")
    return matched


def _positions(target: Domain) -> dict[str, int]:
    return {path_key(name): position for position, name in enumerate(target.scored.samples.names)}


def _agreements(sheet: Sheet, dataset: Dataset, target: Domain, results_dir: Path) -> list[bool]:
    """For each stored run that has the names of the lines with no checksum, whether they stood for today's samples.

    A table's rows are named by number, so sorting its file would hand each label to another row. Samples are kept in
    the order of their content. The run that a sheet came from so has them in today's order.
    """
    positions = _positions(target)
    paths = {line.path for line in sheet.lines if not line.checksum}
    if not paths:
        return []
    agreements = []
    for folder in map(RunFolder, results_dir.glob("runs/*/")):
        with suppress(*UNREADABLE):
            record = folder.record()
            if (record.description.dataset, record.spec.target) == (dataset.name, target.name):
                earlier = [key for key in map(path_key, folder.names()) if key in paths]
                if len(earlier) == len(paths):
                    agreements.append(earlier == sorted(paths, key=positions.__getitem__))
    return agreements
