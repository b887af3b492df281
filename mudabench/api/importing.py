"""The Python calls behind `data import` and `data download`, which put a data set where `--dataset` finds it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from rich.console import Console

from mudabench.catalog.benchmarks import BENCHMARKS, Benchmark, find_benchmark
from mudabench.catalog.records.record import GitHubFiles, HubFiles
from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.files import naming_failures
from mudabench.data.cache import cache_dir
from mudabench.data.hub import download_from_hub
from mudabench.data.layouts.tree import files_under
from mudabench.data.load import data_dir_argument, data_home, how_to_get, load_dataset
from mudabench.data.origins.fetching import fetch, fetch_clone, is_web_address
from mudabench.data.origins.installing import destination_of, fill_from, install
from mudabench.data.origins.pinned import clone_commands, convert, copy_file, file_checksum


def import_data(source: str | Path, *, name: str | None = None, data_dir: str | Path | None = None) -> Path:
    """Copy a zip, a tar or a folder into the data folder, and return its place there.

    A clone of the origin of the benchmark `name` is checked and converted, as a download would be.

    name: what `--dataset` will call it; by default the benchmark whose domains it has, or else the source's name.
    data_dir: the data folder, in place of `MUDABENCH_DATA`.

    >>> mudabench.import_data("PACS.zip")
    """
    source = Path(source).expanduser()
    if not source.exists():
        raise UsageError(f"{source} does not exist. Give a zip, a tar or a folder.")
    if source.is_dir() and data_home(data_dir).resolve().is_relative_to(source.resolve()):
        raise UsageError(f"The data folder lies inside {source}. Use it in place with --dataset {source}.")
    fill = partial(fill_from, source, find_benchmark(name) if name else None)
    stem = source.resolve().name if source.is_dir() else source.stem.removesuffix(".tar")
    return install(fill, str(source), name, stem, data_dir)


def download_data(
    name: str,
    *,
    url: str | None = None,
    sha256: str | None = None,
    data_dir: str | Path | None = None,
    quiet: bool = False,
) -> Path:
    """Fetch a benchmark from its origin, check it, convert it, and return its place in the data folder.

    A call that was cut short resumes, and one for a pinned benchmark that is already there only checks it.

    url: a zip or tar to fetch in place of the origin, and to import as `name`. A later call does not resume it.
    sha256: the checksum that the file at `url` must have.
    data_dir: the data folder, in place of `MUDABENCH_DATA`.
    quiet: show neither the terms nor the progress.

    >>> mudabench.download_data("pacs")
    """
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if url is not None:
        if not is_web_address(url):
            raise UsageError(f"{url!r} is not an http or https link. For a file here, use `mudabench data import`.")
        return install(partial(_fetch_archive, url, sha256, find_benchmark(name), console), url, name, name, data_dir)
    if sha256 is not None:
        raise UsageError("--sha256 checks the file at --url. Give both, or neither.")
    benchmark = find_benchmark(name)
    if benchmark is None:
        raise unknown_name("data set", name, BENCHMARKS)
    if _is_in_place(benchmark, data_dir):
        console.print(f"{benchmark.name} is already there, and has the pinned fingerprint.")
        return data_home(data_dir) / benchmark.name
    _refuse_folder_in_the_way(benchmark, data_dir)
    destination = destination_of(benchmark.name, data_dir)
    if benchmark.download is None:
        raise MudabenchError(
            f"{benchmark.name} has no direct link. {how_to_get(benchmark, data_dir)} That puts it in "
            f"{destination}. If you know a mirror, pass --url."
        )
    console.print(_introduce(benchmark))
    with _download_folder(benchmark, data_dir) as downloads:
        fill = partial(_fetch_benchmark, benchmark, downloads, console)
        return install(fill, benchmark.name, benchmark.name, benchmark.name, data_dir)


def _is_in_place(benchmark: Benchmark, data_dir: str | Path | None) -> bool:
    """Return whether the data folder already holds the very data that a download would give."""
    folder = data_home(data_dir) / benchmark.name
    if not (benchmark.download and benchmark.fingerprint and folder.is_dir()):
        return False
    try:
        return load_dataset(folder).fingerprint == benchmark.fingerprint
    except MudabenchError:
        return False


def _refuse_folder_in_the_way(benchmark: Benchmark, data_dir: str | Path | None) -> None:
    """Refuse to download over a folder, which may be the user's own work."""
    folder = data_home(data_dir) / benchmark.name
    if benchmark.download and folder.exists():
        difference = ", but does not have the pinned fingerprint" if benchmark.fingerprint else ""
        raise MudabenchError(
            f"{folder} already exists{difference}. It is left as it is. To download {benchmark.name}, move that "
            "folder away, or choose another --data-dir."
        )


def _introduce(benchmark: Benchmark) -> str:
    """Say what is about to be fetched, from where, and on which terms."""
    lines = [f"{benchmark.title}: {benchmark.description}", f"Terms: {benchmark.terms}", f"Cite:  {benchmark.citation}"]
    origin = benchmark.download
    if isinstance(origin, GitHubFiles | HubFiles):
        lines.append(f"From:  {origin.address} at commit {origin.commit[:7]}, whose data has {origin.megabytes:,} MB")
    return "\n".join(lines)


@contextmanager
def _download_folder(benchmark: Benchmark, data_dir: str | Path | None) -> Iterator[Path]:
    """Yield the folder in the cache where a benchmark's files arrive. After a failure it stays, to resume from.

    The failure's message gains the other ways to get the benchmark.
    """
    folder = cache_dir() / "downloads" / benchmark.name
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock", timeout=0):
            yield folder
            shutil.rmtree(folder, ignore_errors=True)
    except Timeout as error:
        raise MudabenchError(f"Another command is downloading {benchmark.name}. Wait until it ends.") from error
    except UsageError:
        raise
    except (MudabenchError, OSError) as error:
        lines = [f"{benchmark.name} was not downloaded. {error}"]
        if isinstance(error, OSError):
            lines.append("It needs room and the right to write. --data-dir and MUDABENCH_CACHE choose other folders.")
        if folder.is_dir() and any(file.stat().st_size for file in files_under(folder)):
            lines.append(f"What has arrived is kept in {folder}, so the same command goes on from there.")
        else:
            shutil.rmtree(folder, ignore_errors=True)
        raise MudabenchError("\n".join([*lines, _how_to_import(benchmark, data_dir)])) from error


def _how_to_import(benchmark: Benchmark, data_dir: str | Path | None) -> str:
    options = f"--name {benchmark.name}{data_dir_argument(data_dir)}"
    origin = benchmark.download
    if not isinstance(origin, GitHubFiles):
        return f"To use a copy from {benchmark.origin}, run `mudabench data import FILE {options}`."
    importing = f"mudabench data import {origin.clone_name} {options}"
    return f"To use a clone instead, run `{clone_commands(origin)}`, and then `{importing}`."


def _fetch_benchmark(benchmark: Benchmark, downloads: Path, console: Console, folder: Path) -> bool:
    """Fill a folder from a benchmark's origin, and return whether its files were pinned."""
    origin = benchmark.download
    if isinstance(origin, GitHubFiles):
        clone = fetch_clone(origin, downloads, folder.with_name("unpacked"), console)
        console.print("The files match their checksums. Reading them.")
        convert(clone, origin, folder)
    elif isinstance(origin, HubFiles):
        download_from_hub(origin.repository, origin.commit, downloads)
        for file in files_under(downloads):
            _link_or_copy(file, folder / file.relative_to(downloads))
    else:
        _fetch_digits(folder)
    return isinstance(origin, GitHubFiles)


def _link_or_copy(file: Path, copy: Path) -> None:
    """Give a large file a second name, or copy it where the file system cannot do that."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(file, copy)
    except OSError:
        copy_file(file, copy)


def _fetch_archive(url: str, sha256: str | None, benchmark: Benchmark | None, console: Console, folder: Path) -> bool:
    """Download an archive, check its checksum if one is given, and fill `folder` from it as an import does."""
    archive = folder.with_name("download")
    fetch(url, archive, url, console)
    if sha256 and (found := file_checksum(archive)) != sha256.strip().lower():
        raise MudabenchError(f"The file at {url} has the SHA-256 {found}, which does not match --sha256.")
    try:
        return fill_from(archive, benchmark, folder)
    except MudabenchError as error:
        raise MudabenchError(str(error).replace(str(archive), url)) from error


def _fetch_digits(folder: Path) -> None:
    """Download MNIST, SVHN and USPS into `folder`, with the links and checksums that torchvision keeps."""
    from torchvision.datasets import MNIST, SVHN, USPS

    raw = str(folder.with_name("raw"))
    try:
        with naming_failures(raw):
            sets = {
                "mnist": [MNIST(raw, train=train, download=True) for train in (True, False)],
                "svhn": [SVHN(raw, split=split, download=True) for split in ("train", "test")],
                "usps": [USPS(raw, train=train, download=True) for train in (True, False)],
            }
    except (OSError, RuntimeError) as error:
        raise MudabenchError(f"torchvision says: {error}") from error
    for name, (train, test) in sets.items():
        y_train, y_test = (part.labels if name == "svhn" else part.targets for part in (train, test))
        np.savez(folder / f"{name}.npz", x_train=train.data, y_train=y_train, x_test=test.data, y_test=y_test)
