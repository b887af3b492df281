"""Keeping label sheets from the commands that write sheets and predictions.

The record of outputs protects a sheet only where it was written. One that was copied or typed has to be read.
"""

from collections.abc import Iterable
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.outputs import Output, OutputKind, claim_output, is_unchanged_output, sheet_refusal
from mudabench.data.label_sheet import BlankSheet, Line, Sheet


def claim_unless_labelled(
    path: Path, kind: OutputKind, *, inputs: Iterable[Path], data_files: Iterable[Path] = (), force: bool
) -> Output:
    """Claim an output, but refuse a sheet with labels in it even with `force`."""
    # `force` is asked for last, so that no refusal advises it for a file that it cannot replace.
    output = claim_output(path, kind, inputs=inputs, data_files=data_files, force=True)
    if not (output.is_stream or is_unchanged_output(path, kind)) and labelled_lines(path):
        raise sheet_refusal(path)
    return output if force else claim_output(path, kind, inputs=(), force=False)


def labelled_lines(file: Path) -> list[Line]:
    """Return a sheet's lines that have a label. A file that is no sheet has none."""
    try:
        return [line for line in Sheet.read(file).lines if line.label]
    except (MudabenchError, OSError):
        return []


def is_blank_sheet(file: Path) -> bool:
    """Return whether the file reads as a sheet, and has no label in it."""
    try:
        Sheet.read(file)
    except (MudabenchError, OSError) as error:
        return isinstance(error, BlankSheet)
    return False
