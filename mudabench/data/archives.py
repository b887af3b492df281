"""Unpacks a zip or tar archive, which may be cut short, enormous or hostile."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.tree import is_clutter

MOST_UNPACKED_BYTES = 100 * 2**30
MOST_ENTRIES = 2_000_000

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError, ValueError)


class NoRoomToUnpack(MudabenchError):
    """The disk is too full for an archive, which may itself be sound."""


def unpack(archive: Path, folder: Path, *, skip_links: bool = False) -> None:
    """Write the archive's files under `folder`, which the caller removes if this fails.

    A link or a device is refused, or left out with `skip_links`.
    """
    check = _EntryCheck(archive, folder, skip_links)
    try:
        with archive.open("rb") as file:
            # The first bytes decide, since a zip that is cut short has lost the index that zipfile looks for.
            members = _zip_members if file.read(2) == b"PK" else _tar_members
        for destination, content in members(archive, check):
            destination.parent.mkdir(parents=True, exist_ok=True)
            with content, destination.open("xb") as copy:
                shutil.copyfileobj(content, copy)
    except (FileExistsError, NotADirectoryError) as error:
        raise MudabenchError(f"{archive} has two entries named {Path(error.filename).name}. Pack it again.") from error
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the system's fault, such as a full disk; gzip and bz2 set none
            raise
        cause = str(error).splitlines()[0].rstrip(":")
        raise MudabenchError(f"{archive} is not a whole zip or tar archive ({cause}). Download it again.") from error


class _EntryCheck:
    """Checks each entry's name and declared size against the limits, before any of its bytes are unpacked."""

    def __init__(self, archive: Path, folder: Path, skip_links: bool) -> None:
        self._archive = archive
        self._skip_links = skip_links
        self._folder = folder
        self._free = shutil.disk_usage(folder).free
        self._bytes = 0
        self._entries = 0

    def admit(self, name: str, size: int, *, plain: bool) -> Path | None:
        """Return where an entry goes, or None if it is left out. `plain` is False for a link or a device."""
        self._bytes += size
        self._entries += 1
        path = PureWindowsPath(name)  # this splits at both kinds of slash
        if path.anchor or ".." in path.parts:
            raise MudabenchError(f"{self._archive} is refused: its entry {name!r} points outside the folder.")
        if self._bytes > MOST_UNPACKED_BYTES or self._entries > MOST_ENTRIES:
            raise MudabenchError(
                f"{self._archive} unpacks to more than the limit of {MOST_UNPACKED_BYTES // 2**30} GB or "
                f"{MOST_ENTRIES:,} files. If you trust it, unpack it yourself."
            )
        if self._bytes > self._free:
            raise NoRoomToUnpack(
                f"{self._archive} does not fit in the {self._free / 2**30:.1f} GB free. Use --data-dir."
            )
        if any(map(is_clutter, path.parts)) or (self._skip_links and not plain):
            return None
        if not plain:
            raise MudabenchError(
                f"{self._archive} is refused: {name!r} is a link or device. Pack the files themselves."
            )
        return self._folder.joinpath(*path.parts)


def _zip_members(archive: Path, check: _EntryCheck) -> Iterator[tuple[Path, IO[bytes]]]:
    """Yield each file's destination and content, after all entries have been checked."""
    with zipfile.ZipFile(archive) as opened:
        admitted = []
        for entry in opened.infolist():
            if entry.filename.endswith(("/", "\\")):
                continue
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            destination = check.admit(entry.filename, entry.file_size, plain=not is_link)
            if destination:
                admitted.append((destination, entry))
        for destination, entry in admitted:
            yield destination, opened.open(entry)


def _tar_members(archive: Path, check: _EntryCheck) -> Iterator[tuple[Path, IO[bytes]]]:
    """Yield each file's destination and content. A tar has no index, so each entry is checked as it comes."""
    with tarfile.open(archive) as opened:
        for entry in opened:
            if entry.isdir():
                continue
            destination = check.admit(entry.name, entry.size, plain=entry.isfile() or entry.islnk())
            try:
                if destination and (content := opened.extractfile(entry)):
                    yield destination, content
            except KeyError as error:
                raise tarfile.ReadError(f"{entry.name} is a link to a file that it lacks") from error
        # tarfile takes a cut between two entries for the end. A whole archive closes with two blocks of zeros.
        stream = opened.fileobj
        whole = stream.tell() == opened.offset + tarfile.BLOCKSIZE
        if not whole or stream.read(2**20).strip(b"\0"):
            raise tarfile.ReadError("it stops short")
