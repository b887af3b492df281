"""Puts a data set in the data folder, whole and checked or not at all."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from mudabench.catalog.benchmarks import BENCHMARKS, Benchmark, find_benchmark
from mudabench.catalog.records.record import GitHubFiles
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.files import naming_failures, scratch_folder
from mudabench.data.archives import unpack
from mudabench.data.assemble import assemble
from mudabench.data.layouts.found import Found
from mudabench.data.layouts.layout import without_wrappers
from mudabench.data.layouts.tree import children, describe_strays, files_under, is_clutter, outside, stray_links
from mudabench.data.load import data_home, has_domains_of, in_this_copy, read_folder
from mudabench.data.origins.pinned import clone_commands, convert, copy_file, find_clone, has_pinned_file

log = logging.getLogger(__name__)

# Writes a data set's files into an empty folder, and may use the space beside it. If they were made from pinned files,
# it returns True.
Fill = Callable[[Path], bool | None]


def install(fill: Fill, source: str, name: str | None, fallback_name: str, data_dir: str | Path | None) -> Path:
    """Let `fill` write the files, check that they load, and move them into the data folder.

    The work is done in a hidden folder, so a data set that does not load leaves nothing behind.
    """
    if name is not None:
        destination_of(name, data_dir)  # A bad name is refused before any file is copied.
    home = data_home(data_dir)
    with naming_failures(home / (name or fallback_name)), scratch_folder(home) as scratch:
        staged = scratch.resolve() / "data"
        staged.mkdir()
        is_pinned = fill(staged)
        root = without_wrappers(staged)
        benchmark = _importable(name or fallback_name)
        try:
            found = read_folder(root, benchmark if name else None)
            if name is None:
                benchmark = _recognise(found) or benchmark
                found = read_folder(root, benchmark) if benchmark else found
            dataset = assemble(fallback_name, root, found, in_this_copy(benchmark, found), skip_bad_images=True)
        except MudabenchError as error:
            if not is_pinned:
                _refuse_misnamed_clone(staged, source, name)
            message = f"Nothing was imported. {str(error).replace(str(staged), source)}"
            origin = _github_origin(benchmark)
            if origin and not is_pinned:
                message += f"\nNor is it a clone of {origin.address}, which has {next(iter(origin.files))}."
            raise MudabenchError(message) from error
        if benchmark and benchmark.fingerprint not in (None, dataset.fingerprint):
            _report_other_fingerprint(benchmark, dataset.fingerprint, is_pinned=bool(is_pinned))
        return root.rename(destination_of(benchmark.name if benchmark else name or fallback_name, data_dir))


def _refuse_misnamed_clone(folder: Path, source: str, name: str | None) -> None:
    """Give the right --name for a clone of a benchmark's origin, in place of questions about its unconverted files."""
    for benchmark in BENCHMARKS.values():
        origin = _github_origin(benchmark)
        if origin and benchmark is not find_benchmark(name or "") and has_pinned_file(folder, origin):
            raise MudabenchError(
                f"Nothing was imported. {source} has the files of {origin.address}. To convert them, give "
                f"--name {benchmark.name}."
            )


def _report_other_fingerprint(benchmark: Benchmark, fingerprint: str, *, is_pinned: bool) -> None:
    """Warn of a user's own copy that is not the pinned one. Pinned files that read as other data are refused."""
    difference = f"the fingerprint {fingerprint[:16]} in place of {benchmark.fingerprint!s:.16}"
    if is_pinned:
        raise MudabenchError(
            f"The files of {benchmark.name} match their checksums, but read as other data, with {difference}. "
            "That is a fault of mudabench or of a library that it uses. Nothing was imported."
        )
    log.warning(
        "Warning: This copy of %s has %s, so its runs are not ranked with those on the pinned copy.",
        benchmark.name,
        difference,
    )


def fill_from(source: Path, benchmark: Benchmark | None, folder: Path) -> bool:
    """Fill a folder from an archive or another folder. A clone of the benchmark's origin is checked and converted.

    Return whether it was such a clone.
    """
    origin = _github_origin(benchmark)
    unpacked = source
    if not source.is_dir():
        unpacked = folder.with_name("unpacked")
        unpacked.mkdir()
        # The archive of a whole repository may hold links, which no converter needs.
        unpack(source, unpacked, skip_links=bool(origin and origin.converter))
    clone = find_clone(unpacked, origin) if origin else None
    if origin and clone and _is_more_than_a_copy(clone, origin):
        try:
            convert(clone, origin, folder)
        except MudabenchError as error:
            raise MudabenchError(_describe_other_clone(source, origin, error)) from error
        return True
    if source.is_dir():
        copy_folder(source, folder)
    else:
        folder.rmdir()
        unpacked.rename(folder)
    return False


def _github_origin(benchmark: Benchmark | None) -> GitHubFiles | None:
    return benchmark.download if benchmark and isinstance(benchmark.download, GitHubFiles) else None


def _is_more_than_a_copy(clone: Path, origin: GitHubFiles) -> bool:
    """Tell a clone from a user's own copy whose folder has the same name as the origin's, such as PACS/."""
    if origin.converter or (clone / ".git").exists():
        return True
    folders, files = children(clone)
    return len(folders) + len(files) > 1


def _describe_other_clone(source: Path, origin: GitHubFiles, error: MudabenchError) -> str:
    message = (
        f"Nothing was imported, since {source} is not {origin.repository} at commit {origin.commit[:7]}. {error} "
        f"In another folder, this makes a clone that is: `{clone_commands(origin)}`."
    )
    if origin.converter:
        return message
    return f"{message} To use other files as they are, import only the folder that holds them."


def _importable(name: str) -> Benchmark | None:
    """Return the benchmark of this name, unless it comes with the package and so is never imported."""
    benchmark = find_benchmark(name)
    return None if benchmark and benchmark.shipped_in else benchmark


def _recognise(found: Found) -> Benchmark | None:
    """Return the first importable benchmark that these files are a copy of, or None."""
    for benchmark in BENCHMARKS.values():
        if not benchmark.shipped_in and _is_copy_of(found, benchmark):
            return benchmark
    return None


def _is_copy_of(found: Found, benchmark: Benchmark) -> bool:
    """Return whether the files have the benchmark's domains.

    Anyone's sites may be called by single letters, by batch1 or by what a converter calls them, such as field01. So
    domains with such names need a published size too.
    """
    if not has_domains_of(found, benchmark):
        return False
    published_sizes = {known.images for known in benchmark.domains}
    is_converted = isinstance(benchmark.download, GitHubFiles) and benchmark.download.converter is not None
    for name, parts in found.domains.items():
        size = sum(len(split.names) for split in parts.values())
        is_common_name = is_converted or re.fullmatch(r"(?i).|batch.*", name.strip())
        if is_common_name and size not in published_sizes:
            return False
    return True


def destination_of(name: str, data_dir: str | Path | None) -> Path:
    """Return the folder that a data set of this name is imported to. Refuse a name that is unusable or taken."""
    benchmark = find_benchmark(name)
    if benchmark and benchmark.shipped_in:
        raise UsageError(
            f"{benchmark.name} is built in, and needs no download or import. Give data of your own another --name."
        )
    if Path(name).name != name or not name or is_clutter(name):
        raise UsageError(f"{name!r} cannot name a data set. Give --name a plain folder name.")
    destination = data_home(data_dir) / (benchmark.name if benchmark else name)
    if destination.exists():
        raise MudabenchError(f"{destination} already exists. Remove it first, or choose another --name.")
    return destination


def copy_folder(source: Path, folder: Path) -> None:
    """Copy a folder's files, and warn of the links that are not followed."""
    subfolders, _ = children(source)
    strays = {}
    for link, reason in stray_links(source, subfolders).items():
        # A domain may rightly be a link into another folder, such as raw/amazon.
        is_linked_domain = link in subfolders and link.resolve().parent != source.resolve()
        if not is_linked_domain:
            strays[link] = reason
    for line in describe_strays(source, strays):
        log.warning("Warning: %s", line)
    for file in outside(strays, files_under(source)):
        copy_file(file, folder / file.relative_to(source))
