"""Writing the files that a user asks for. A file is replaced only if it is unchanged since mudabench wrote it.

Each folder of outputs holds a hidden record of their digests, so the record moves with the folder.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from mudabench.core.errors import UsageError
from mudabench.core.files import flush, locked_folder, naming_failures, scratch_folder
from mudabench.core.filled_sheets import is_filled_sheet
from mudabench.core.grouping import group_by
from mudabench.core.terminal import content_for

log = logging.getLogger(__name__)

OUTPUT_RECORD = ".mudabench-outputs.json"

# These words are stored in the records.
OutputKind = Literal["report", "figure", "table", "bundle", "predictions", "model", "label sheet", "contact sheet"]

# For each file's name, the kind of output that each digest was. The newest digest comes last.
_OutputRecord = dict[str, dict[str, str]]

_STANDARD_STREAMS = (Path("/dev/stdout"), Path("/dev/stderr"))
_NOTHING = hashlib.sha256().hexdigest()  # a file that is absent or empty holds nothing to lose
_UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Output:
    """A place that `claim_output` has found free to write."""

    path: Path  # as the user gave it
    file: Path  # with any links resolved
    kind: OutputKind
    is_stream: bool = False
    digest_when_claimed: str = _NOTHING  # `force` may replace this content, but not a later edit

    def write(self, content: bytes) -> None:
        write_together({self: content})


def claim_output(
    path: str | Path, kind: OutputKind, *, inputs: Iterable[Path], data_files: Iterable[Path] = (), force: bool
) -> Output:
    """Return the place for an output, or refuse it if it must not be written. Call this before the work.

    `data_files` are all that a data set's folder holds. They count as inputs, except for an unchanged output that was
    put among them. Neither they nor `inputs` are iterated unless there is a file to replace.
    """
    path = Path(path)
    file = _resolved(path)
    if path.is_char_device() or path.is_fifo():
        return Output(path, file, kind, is_stream=True)
    if file.is_dir():
        raise UsageError(f"{path} is a folder. Give -o the name of a file.")
    if file.name == OUTPUT_RECORD:
        raise UsageError(f"{path} is where mudabench records its outputs. Choose another name for the output.")
    nearest_parent = next(filter(Path.exists, file.parents))
    if not nearest_parent.is_dir():
        raise UsageError(f"{path} cannot be written, since {nearest_parent} is not a folder.")
    is_an_input = f"{path} is an input, so it is never replaced. Choose another name for the output."
    if is_among(file, inputs):
        raise UsageError(is_an_input)
    if is_among(path, _STANDARD_STREAMS):  # The shell has redirected the stream to a file, and opened it.
        return Output(path, file, kind, is_stream=True)

    digest = _digest(file)
    written = _read_record(file.parent).get(file.name, {})
    if written.get(digest) != kind:
        if is_among(file, data_files):
            raise UsageError(f"{is_an_input} If it is only an old output in the data set's folder, delete it.")
        if digest != _NOTHING:
            _refuse_unless_forced(path, digest, written, force=force)
    if not os.access(nearest_parent, os.W_OK):
        raise UsageError(f"{path} cannot be written, since you may not write in {nearest_parent}.")
    return Output(path, file, kind, digest_when_claimed=digest)


def _refuse_unless_forced(path: Path, digest: str, written: Mapping[str, str], *, force: bool) -> None:
    """Refuse a file that is not an unchanged output of the kind that is wanted, unless `force` may replace it."""
    if is_filled_sheet(path):  # The record does not know a sheet that was copied, typed, or written before format 4.
        raise sheet_refusal(path)
    if not written:
        reason = "exists, and mudabench has no record of writing it"
    elif digest in written:
        reason = f"holds another kind of output ({written[digest]})"
    elif list(written.values())[-1] == "label sheet":
        raise sheet_refusal(path)
    else:
        reason = "has been changed since mudabench wrote it"
    if not force:
        raise UsageError(f"{path} {reason}. Move it, choose another name, or replace it with --force.")


def sheet_refusal(path: Path) -> UsageError:
    """Build the error for a label sheet with somebody's work in it, which no command could make again."""
    return UsageError(
        f"{path} is a label sheet that somebody has written in, so it is never replaced. "
        "Move it, or choose another name for the output."
    )


def write_together(contents: Mapping[Output, bytes | None]) -> None:
    """Write the outputs, and remove those whose content is None.

    If one is refused or the disk is full, none is touched.
    """
    files = {output: content for output, content in contents.items() if not output.is_stream}
    digests = {output: hashlib.sha256(content or b"").hexdigest() for output, content in files.items()}
    by_folder = group_by(files, lambda output: output.file.parent)
    with ExitStack() as held:
        scratch: dict[Path, Path] = {}
        for folder, outputs in by_folder.items():
            with naming_failures(outputs[0].path):
                scratch[folder] = held.enter_context(scratch_folder(folder))
        drafts = {
            output: _draft(output, content, scratch[output.file.parent])
            for output, content in files.items()
            if content is not None
        }

        for folder in sorted(by_folder):  # A fixed order keeps two commands from waiting for each other.
            held.enter_context(locked_folder(folder))
        records = {folder: _read_record(folder) for folder in by_folder}
        for output, digest in digests.items():
            _check_and_note(output, digest, records[output.file.parent])
        # The records go first. They have both the old digests and the new, so they stay true if we are killed.
        for folder, record in records.items():
            _write_record(folder, record, scratch[folder])
        for output, draft in drafts.items():
            if output.file.exists():
                shutil.copymode(output.file, draft)
            draft.replace(output.file)
        for output in files.keys() - drafts.keys():
            output.path.unlink(missing_ok=True)

    for output, content in contents.items():
        if output.is_stream and content is not None:
            with naming_failures(output.path), output.path.open("ab") as stream:
                stream.write(content_for(stream, content))


def _draft(output: Output, content: bytes, scratch: Path) -> Path:
    """Write the content in the scratch folder, and return that file."""
    draft = scratch / output.file.name
    with naming_failures(output.path):
        draft.write_bytes(content)
        flush(draft)
    return draft


def _check_and_note(output: Output, new_digest: str, record: _OutputRecord) -> None:
    """Refuse a file that somebody has changed during the work. Otherwise put its new digest in the record."""
    digest = _digest(output.file)
    recorded_kind = record.get(output.file.name, {}).get(digest)
    if recorded_kind != output.kind and digest not in (_NOTHING, output.digest_when_claimed, new_digest):
        raise UsageError(
            f"{output.path} was changed while this command ran, so nothing was written. "
            "Move it, or choose another name, and repeat the command."
        )
    earlier = {} if recorded_kind is None else {digest: recorded_kind}
    record[output.file.name] = earlier | {new_digest: output.kind}


def _read_record(folder: Path) -> _OutputRecord:
    """Read the entries of the files that are still there. A damaged record has none, and so protects every file."""
    file = folder / OUTPUT_RECORD
    try:
        record = TypeAdapter(_OutputRecord).validate_python(json.loads(file.read_bytes())) if file.is_file() else {}
    except (OSError, ValueError, RecursionError):
        return {}
    return {name: written for name, written in record.items() if os.path.lexists(folder / name)}


def _write_record(folder: Path, record: _OutputRecord, scratch: Path) -> None:
    draft, file = scratch / OUTPUT_RECORD, folder / OUTPUT_RECORD
    with naming_failures(file):
        draft.write_text(json.dumps(record, indent=1) + "\n", encoding="ascii")
        flush(draft)
    try:
        draft.replace(file)
    except (PermissionError, IsADirectoryError) as error:  # as in /tmp, where the record may be another user's
        log.warning(
            "Warning: %s cannot be written (%s), so replacing these outputs will need --force.", file, error.strerror
        )


def is_unchanged_output(path: Path, kind: OutputKind) -> bool:
    """Return whether mudabench wrote this file as that kind of output, and nobody has changed it since."""
    file = _resolved(path)
    written = _read_record(file.parent).get(file.name, {})
    return bool(written) and written.get(_digest(file)) == kind


def is_among(file: Path, others: Iterable[Path]) -> bool:
    """Return whether the file is one of the others, under any link or other spelling."""
    return file.exists() and any(other.exists() and file.samefile(other) for other in others)


def _digest(file: Path) -> str:
    """Return the file's SHA-256, or a stand-in for a file that is absent or unreadable."""
    if not file.exists():
        return _NOTHING
    if not (file.is_file() and os.access(file, os.R_OK)):
        return _UNREADABLE
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))
