"""The one rule for a file that a user asks for: it never replaces an input, and a stranger only with `force`."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mudabench.core.errors import UsageError
from mudabench.core.files import flush, naming_failures, scratch_folder

_STANDARD_STREAMS = (Path("/dev/stdout"), Path("/dev/stderr"))


@dataclass(frozen=True)
class OutputKind:
    name: str  # completes "is not ..."
    recognises: Callable[[Path], bool]  # by content, whichever version wrote it


@dataclass(frozen=True)
class Output:
    """A place that `claim_output` has found free to write."""

    path: Path
    is_stream: bool

    def write(self, content: bytes) -> None:
        with self.staged(content):
            pass

    @contextmanager
    def staged(self, content: bytes) -> Iterator[None]:
        """Write aside, and put the file in place if the block succeeds. Several files can so wait for each other."""
        if self.is_stream:
            yield
            with naming_failures(self.path), self.path.open("ab") as stream:
                stream.write(content)
            return
        file = _behind_links(self.path)
        with naming_failures(self.path), scratch_folder(file.parent) as scratch:
            (draft := scratch / file.name).write_bytes(content)
            flush(draft)
            yield
            if file.exists():
                shutil.copymode(file, draft)
            draft.replace(file)


def claim_output(
    path: str | Path, kind: OutputKind, *, inputs: Iterable[Path], data_files: Iterable[Path] = (), force: bool
) -> Output:
    """Refuse a place that must not be written. Call it before the work.

    `data_files` are all that a data set's folder holds. They count as inputs, except for an earlier output that was
    put among them. Neither they nor `inputs` are gone through unless there is a file to replace.
    """
    path = Path(path)
    if path.is_char_device() or path.is_fifo():
        return Output(path, is_stream=True)
    file = _behind_links(path)
    if file.is_dir():
        raise UsageError(f"{path} is a folder. Give -o the name of a file.")
    if not (above := next(filter(Path.exists, file.parents))).is_dir():
        raise UsageError(f"{path} cannot be written, since {above} is not a folder.")
    redirected = is_among(path, _STANDARD_STREAMS)  # to a file, which the shell has opened already
    if file.exists():
        earlier = file.is_file() and kind.recognises(file)
        if is_among(file, inputs) or (not earlier and not redirected and is_among(file, data_files)):
            raise UsageError(f"{path} is an input, so it is never replaced. Choose another name for the output.")
        if not (earlier or force or redirected or file.stat().st_size == 0):
            raise UsageError(f"{path} exists, and is not {kind.name}. Choose another name, or replace it with --force.")
    if not (redirected or os.access(above, os.W_OK)):
        raise UsageError(f"{path} cannot be written, since you may not write in {above}.")
    return Output(path, is_stream=redirected)


def is_among(file: Path, others: Iterable[Path]) -> bool:
    """By identity, so that no link or other spelling hides it."""
    return file.exists() and any(other.exists() and file.samefile(other) for other in others)


def _behind_links(path: Path) -> Path:
    return Path(os.path.realpath(path))
