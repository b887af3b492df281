"""Fetches files over HTTP, with progress, and resumes those that were cut short."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from mudabench.catalog.records.record import GitHubFiles
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.files import PARTIAL_SUFFIX, naming_failures
from mudabench.core.terminal import harmless
from mudabench.data.archives import NoRoomToUnpack, unpack
from mudabench.data.origins.pinned import check_files, file_checksum, find_clone

MIRROR_VARIABLE = "MUDABENCH_MIRROR"

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16
_SECONDS_BETWEEN_LOG_LINES = 10


def fetch_clone(origin: GitHubFiles, downloads: Path, scratch: Path, console: Console) -> Path:
    """Fetch and check an origin's pinned files, and return the folder that has them under their paths.

    What arrives is kept in `downloads`, from which a later call resumes. Wrong bytes are not kept.
    """
    if any("*" in pattern for pattern in origin.files):
        return _fetch_whole_repository(origin, downloads, scratch, console)
    server = _mirror() or "https://raw.githubusercontent.com"
    for number, (path, pinned) in enumerate(origin.files.items(), start=1):
        url = f"{server}/{origin.repository}/{origin.commit}/{quote(path)}"
        file = downloads / path
        fetch(url, file, f"{number}/{len(origin.files)} {path}", console)
        if file_checksum(file) != pinned:
            file.unlink()
            raise MudabenchError(f"The file at {url} does not match the pinned checksum.")
    return downloads


def _fetch_whole_repository(origin: GitHubFiles, downloads: Path, scratch: Path, console: Console) -> Path:
    """Fetch the commit as one archive. GitHub may pack it anew, so only the files within it are pinned."""
    server = _mirror() or "https://github.com"
    url = f"{server}/{origin.repository}/archive/{origin.commit}.tar.gz"
    archive = downloads / f"{origin.commit}.tar.gz"
    fetch(url, archive, origin.repository, console)
    scratch.mkdir()
    try:
        unpack(archive, scratch, skip_links=True)
        clone = find_clone(scratch, origin) or scratch
        check_files(clone, origin)
    except NoRoomToUnpack:
        raise
    except MudabenchError as error:
        archive.unlink()
        cause = str(error).replace(str(archive), "It")
        raise MudabenchError(f"The archive at {url} cannot be used. {cause}") from error
    return clone


def _mirror() -> str:
    """Return the address that stands in for GitHub's two servers, or an empty text."""
    mirror = os.environ.get(MIRROR_VARIABLE, "").strip().rstrip("/")
    if mirror and not is_web_address(mirror):
        raise UsageError(f"{MIRROR_VARIABLE} is {mirror!r}, which does not start with http:// or https://.")
    return mirror


def is_web_address(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def fetch(url: str, file: Path, title: str, console: Console) -> None:
    """Download `url` to `file`, unless that exists. Until it is whole, the file has another name."""
    if file.exists():
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(file.name + PARTIAL_SUFFIX)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            with naming_failures(file):
                _fetch_rest(url, partial, title, console)
        except requests.RequestException as error:
            if attempt == _ATTEMPTS:
                raise MudabenchError(f"{url} could not be fetched: {_cause(error)}.") from error
        else:
            partial.replace(file)
            return


def _fetch_rest(url: str, partial: Path, title: str, console: Console) -> None:
    """Ask for the bytes that a file still lacks. A server that cannot resume sends all of them."""
    size = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"}  # A range would count the bytes of a compressed answer.
    if size:
        headers["Range"] = f"bytes={size}-"
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as answer:
        if size and answer.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.unlink()
            _fetch_rest(url, partial, title, console)
            return
        if not answer.ok:
            raise MudabenchError(
                f"{url} could not be fetched: the server answers {answer.status_code} {answer.reason}."
            )
        start = size if answer.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        length = answer.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else None
        with partial.open("ab" if start else "wb") as written, _progress(console) as bars:
            for chunk in _shown(answer.iter_content(_CHUNK_BYTES), bars, harmless(title), start, total):
                written.write(chunk)


@contextmanager
def _progress(console: Console) -> Iterator[Progress]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TransferSpeedColumn()
    bars = Progress(*columns, console=console, transient=True)
    if console.is_terminal:
        with bars:
            yield bars
    else:
        yield bars


def _shown(chunks: Iterator[bytes], bars: Progress, title: str, start: int, total: int | None) -> Iterator[bytes]:
    """Pass the chunks on, and show their progress: as a bar on a terminal, and elsewhere as a line now and then."""
    task = bars.add_task(title, completed=start, total=total)
    next_line_at = 0.0
    for chunk in chunks:
        if not bars.console.is_terminal and time.monotonic() >= next_line_at:
            next_line_at = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            megabytes = bars.tasks[task].completed / 1e6
            bars.console.print(f"Fetching {title}" + (f": {megabytes:,.1f} MB so far" if megabytes else ""))
        bars.advance(task, len(chunk))
        yield chunk


def _cause(error: requests.RequestException) -> str:
    """Say in a few words why a request failed. The errors' own texts nest those of three libraries."""
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection dropped"
    root: BaseException = error
    while root.__context__ is not None:
        root = root.__context__
    return str(getattr(root, "strerror", None) or root).rstrip(".")
