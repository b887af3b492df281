"""The folder that `adapt` writes. It replaces only its own unchanged files, and never a sheet with a label in it."""

import itertools
import os
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from mudabench.adaptation.sheet_outputs import claim_unless_labelled, is_blank_sheet, labelled_lines
from mudabench.core.errors import UsageError
from mudabench.core.outputs import Output, OutputKind, claim_output, is_unchanged_output, write_together
from mudabench.data.layouts.tree import files_under
from mudabench.store.folder import MODEL
from mudabench.store.results import files_read

_KINDS: dict[str, OutputKind] = {"predictions.csv": "predictions", MODEL: "model", "report.html": "report"}


@dataclass(frozen=True)
class AdaptFolder:
    """An output folder whose files have been claimed, which means checked as safe to write."""

    path: Path
    outputs: list[Output]
    force: bool
    claimed_sheets: dict[Path, Output] = field(default_factory=dict)

    @classmethod
    def claim(cls, path: Path, data: Path | None, results_dir: Path, given: Sequence[Path], *, force: bool) -> Self:
        """Claim the folder's files, or refuse them. `given` are the sheets and plug-ins that the command reads."""
        for option, folder in (("-o", path), ("--results-dir", results_dir)):
            if folder.exists() and not folder.is_dir():
                raise UsageError(f"{folder} is a file. Give {option} a folder.")
            if data is not None and folder.resolve().is_relative_to(data):
                raise UsageError(
                    f"{folder} lies in the data set's folder, where it would be read as data. "
                    f"Give {option} a folder outside {data}."
                )

        def claimed(name: str) -> Output:
            inputs = itertools.chain(given, files_read(results_dir), files_under(data) if data else ())
            return claim_unless_labelled(path / name, _KINDS[name], inputs=inputs, force=force)

        return cls(path, list(map(claimed, _KINDS)), force)

    def next_sheet(self, sheets_used: int, unlabelled: Callable[[], Container[str]]) -> tuple[Path, bool]:
        """Return the sheet to use next, and whether it is filled in already.

        Sheets are named labels.csv, labels-2.csv and so on. A file of such a name is skipped if it can be neither
        replaced nor used. `unlabelled` gives the keys and the checksums of the target's samples that have not been
        learnt from. That is slow for a large target, so it is called only for a file that has labels.
        """
        number = 1
        while True:
            file = self.path / ("labels.csv" if number == 1 else f"labels-{number}.csv")
            if number > sheets_used and self._claim_sheet(file):
                return file, False
            if _has_labels_for(file, unlabelled):
                return file, True
            number += 1

    def _claim_sheet(self, file: Path) -> bool:
        """Claim the place of a new sheet, and return whether it is free. `force` frees only a sheet with no labels."""
        if not os.path.lexists(file):
            self.claimed_sheets[file] = claim_output(file, "label sheet", inputs=(), force=False)
            return True
        try:
            output = claim_output(file, "label sheet", inputs=(), force=self.force)
        except UsageError:
            return False
        if not (is_unchanged_output(file, "label sheet") or is_blank_sheet(file)):
            return False
        self.claimed_sheets[file] = output
        return True

    def write(self, predictions: bytes, model: bytes, report: bytes, sheets: dict[Path, bytes]) -> None:
        """Write all files or none, so that one answer's model never lies beside another's report."""
        contents = dict(zip(self.outputs, (predictions, model, report), strict=True))
        contents |= {self.claimed_sheets[file]: sheet for file, sheet in sheets.items()}
        write_together(contents)


def _has_labels_for(file: Path, samples: Callable[[], Container[str]]) -> bool:
    """Return whether the file is a sheet that labels any of these samples."""
    for line in labelled_lines(file):
        keys = [line.checksum] if line.checksum else line.keys
        if any(key in samples() for key in keys):
            return True
    return False
