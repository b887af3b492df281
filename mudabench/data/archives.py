"""Unpacking a zip or tar that may be cut short, enormous or hostile."""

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


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files under `folder`, which the caller removes if this fails."""
    allowance = _Allowance(archive, folder)
    try:
        with archive.open("rb") as file:
            # By its start, since a zip that is cut short has lost the index that zipfile looks for.
            members = _zip_members if file.read(2) == b"PK" else _tar_members
        for destination, content in members(archive, allowance):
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


class _Allowance:
    """Admits entries by what their headers declare, before any of their bytes are unpacked."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self._archive, self._folder = archive, folder
        self._free = shutil.disk_usage(folder).free
        self._bytes = self._entries = 0

    def admit(self, name: str, size: int, *, plain: bool) -> Path | None:
        """Where the entry goes, or None for clutter."""
        self._bytes, self._entries = self._bytes + size, self._entries + 1
        path = PureWindowsPath(name)  # which splits at both kinds of slash
        if path.anchor or ".." in path.parts:
            raise MudabenchError(f"{self._archive} is refused: its entry {name!r} points outside the folder.")
        if self._bytes > MOST_UNPACKED_BYTES or self._entries > MOST_ENTRIES:
            raise MudabenchError(
                f"{self._archive} unpacks to more than the limit of {MOST_UNPACKED_BYTES // 2**30} GB or "
                f"{MOST_ENTRIES:,} files. If you trust it, unpack it yourself."
            )
        if self._bytes > self._free:
            raise MudabenchError(
                f"{self._archive} does not fit in the {self._free / 2**30:.1f} GB free. Use --data-dir."
            )
        if any(map(is_clutter, path.parts)):
            return None
        if not plain:
            raise MudabenchError(
                f"{self._archive} is refused: {name!r} is a link or device. Pack the files themselves."
            )
        return self._folder.joinpath(*path.parts)


def _zip_members(archive: Path, allowance: _Allowance) -> Iterator[tuple[Path, IO[bytes]]]:
    with zipfile.ZipFile(archive) as opened:
        admitted = [
            (allowance.admit(entry.filename, entry.file_size, plain=not stat.S_ISLNK(entry.external_attr >> 16)), entry)
            for entry in opened.infolist()
            if not entry.filename.endswith(("/", "\\"))
        ]
        yield from ((destination, opened.open(entry)) for destination, entry in admitted if destination)


def _tar_members(archive: Path, allowance: _Allowance) -> Iterator[tuple[Path, IO[bytes]]]:
    with tarfile.open(archive) as opened:
        for entry in opened:
            if entry.isdir():
                continue
            destination = allowance.admit(entry.name, entry.size, plain=entry.isfile() or entry.islnk())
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
