"""The folder that `adapt` writes. It replaces only its own earlier files, and never a sheet with a label in it."""

import itertools
import os
from collections.abc import Container, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.output_kinds import ADAPT_REPORT, BLANK_SHEET, PREDICTIONS
from mudabench.core.outputs import Output, OutputKind, claim_output
from mudabench.data.label_sheet import Sheet
from mudabench.data.readers.tree import files_under
from mudabench.execution.saved_model import method_in
from mudabench.store.folder import MODEL
from mudabench.store.results import files_read

METHOD = "committee"

_MODEL = OutputKind("an earlier model of adapt", lambda file: method_in(file) == METHOD)
_KINDS = {"predictions.csv": PREDICTIONS, MODEL: _MODEL, "report.html": ADAPT_REPORT}


@dataclass(frozen=True)
class AdaptFolder:
    path: Path
    outputs: list[Output]

    @classmethod
    def claim(cls, path: Path, data: Path | None, results_dir: Path, given: Sequence[Path], *, force: bool) -> Self:
        """`given` are the other files that the command reads."""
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
            return claim_output(path / name, _KINDS[name], inputs=inputs, force=force)

        return cls(path, list(map(claimed, _KINDS)))

    def next_sheet(self, sheets_used: int, unlabelled: Container[str]) -> tuple[Path, bool]:
        """The sheet to use next, and whether it is filled in already. Any other file of such a name is passed over.

        `unlabelled` has the keys and the checksums of the target's samples that have not been learnt from.
        """
        number = 1
        while True:
            file = self.path / ("labels.csv" if number == 1 else f"labels-{number}.csv")
            is_free = not os.path.lexists(file) or (file.is_file() and BLANK_SHEET.recognises(file))
            if is_free and number > sheets_used:
                return file, False
            if not is_free and _has_labels_for(file, unlabelled):
                return file, True
            number += 1

    def write(self, predictions: bytes, model: bytes, report: bytes, sheets: dict[Path, bytes]) -> None:
        """All are written aside first, so that a full disk cannot leave one answer's model beside another's report."""
        contents = dict(zip(self.outputs, (predictions, model, report), strict=True))
        contents |= {claim_output(file, BLANK_SHEET, inputs=(), force=False): sheet for file, sheet in sheets.items()}
        with ExitStack() as waiting:
            for output, content in contents.items():
                waiting.enter_context(output.staged(content))


def _has_labels_for(file: Path, samples: Container[str]) -> bool:
    try:
        labelled = [line for line in Sheet.read(file).lines if line.label]
    except (MudabenchError, OSError):
        return False
    return any(key in samples for line in labelled for key in ([line.checksum] if line.checksum else line.keys))
