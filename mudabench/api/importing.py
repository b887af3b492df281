"""Putting a data set where `--dataset NAME` finds it."""

import logging
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.files import naming_failures, scratch_folder
from mudabench.data.archives import unpack
from mudabench.data.assemble import assemble
from mudabench.data.catalog import BENCHMARKS, DIGITS_MINI, DIGITS_THREE, HEART, Benchmark, find_benchmark
from mudabench.data.layouts.found import Found
from mudabench.data.layouts.layout import without_wrappers
from mudabench.data.layouts.tree import children, describe_strays, files_under, is_clutter, outside, stray_links
from mudabench.data.load import data_home, has_domains_of, how_to_get, in_this_copy, read_folder


def import_data(source: str | Path, *, name: str | None = None, data_dir: str | Path | None = None) -> Path:
    """Copy a zip, a tar or a folder into the data folder, and return its place there.

    name: what `--dataset` will call it; by default the benchmark whose domains it has, or else the source's name.
    data_dir: the data folder, in place of `MUDABENCH_DATA`.

    >>> mudabench.import_data("PACS.zip")
    """
    source = Path(source).expanduser()
    if not source.exists():
        raise UsageError(f"{source} does not exist. Give a zip, a tar or a folder.")
    if source.is_dir() and data_home(data_dir).resolve().is_relative_to(source.resolve()):
        raise UsageError(f"The data folder lies inside {source}. Use it in place with --dataset {source}.")
    fill = _copy if source.is_dir() else unpack
    stem = source.resolve().name if source.is_dir() else source.stem.removesuffix(".tar")
    return _install(lambda folder: fill(source, folder), str(source), name, stem, data_dir)


def download_data(
    name: str, *, url: str | None = None, sha256: str | None = None, data_dir: str | Path | None = None
) -> Path:
    """Fetch a data set that has direct links, or an archive from `url`, and import it as `name`.

    sha256: the checksum that the file at `url` must have.
    data_dir: the data folder, in place of `MUDABENCH_DATA`.

    >>> mudabench.download_data("digits3")
    """
    if url is not None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise UsageError(f"{url!r} is not an http or https link. For a file here, use `mudabench data import`.")
        return _install(lambda folder: _fetch_archive(url, sha256, folder), url, name, name, data_dir)
    if sha256 is not None:
        raise UsageError("--sha256 checks the file at --url. Give both, or neither.")
    benchmark = find_benchmark(name)
    if benchmark is None:
        raise unknown_name("data set", name, (benchmark.name for benchmark in BENCHMARKS))
    if benchmark.name == HEART:
        raise UsageError(f"{HEART} is built in, and needs no download.")
    if benchmark.name != DIGITS_THREE:
        _destination(benchmark.name, data_dir)
        raise MudabenchError(
            f"{benchmark.name} has no direct link. {how_to_get(benchmark)} That puts it in "
            f"{data_home(data_dir) / benchmark.name}. If you know a mirror, pass --url."
        )
    return _install(_fetch_digits, DIGITS_THREE, DIGITS_THREE, DIGITS_THREE, data_dir)


def _install(
    fill: Callable[[Path], None], source: str, name: str | None, fallback_name: str, data_dir: str | Path | None
) -> Path:
    """Let `fill` put the files in a hidden folder, and move that into place if it loads as a data set."""
    if name is not None:
        _destination(name, data_dir)
    home = data_home(data_dir)
    with naming_failures(home / (name or fallback_name)), scratch_folder(home) as scratch:
        staged = scratch.resolve() / "data"
        staged.mkdir()
        fill(staged)
        root = without_wrappers(staged)
        try:
            benchmark = _importable(name or fallback_name)
            found = read_folder(root, benchmark if name else None)
            if name is None:
                recognised = [known for known in BENCHMARKS if _importable(known.name) and _is_copy_of(found, known)]
                benchmark = recognised[0] if recognised else benchmark
                found = read_folder(root, benchmark) if benchmark else found
            assemble(fallback_name, root, found, in_this_copy(benchmark, found), skip_bad_images=True)
        except MudabenchError as error:
            raise MudabenchError(f"Nothing was imported. {str(error).replace(str(staged), source)}") from error
        return root.rename(_destination(benchmark.name if benchmark else name or fallback_name, data_dir))


def _importable(name: str) -> Benchmark | None:
    """Return the benchmark of that name, or None. Data that is named like a built-in benchmark is the user's own."""
    benchmark = find_benchmark(name)
    return None if benchmark and benchmark.name in (DIGITS_MINI, HEART) else benchmark


def _is_copy_of(found: Found, benchmark: Benchmark) -> bool:
    """Return whether the data has the benchmark's domains.

    Anyone's sites may be called by single letters or batch1, so such domains must have the published sizes too.
    """
    sizes = {name: sum(len(split.names) for split in parts.values()) for name, parts in found.domains.items()}
    published_sizes = {domain.images for domain in benchmark.domains}
    common_names = [name for name in sizes if re.fullmatch(r"(?i).|batch.*", name.strip())]
    return has_domains_of(found, benchmark) and all(sizes[name] in published_sizes for name in common_names)


def _destination(name: str, data_dir: str | Path | None) -> Path:
    """Return the folder for a new data set. Refuse a name that is unfit or taken."""
    benchmark = find_benchmark(name)
    if benchmark and benchmark.name == DIGITS_MINI:
        raise UsageError(f"{DIGITS_MINI} is built in, and needs no download or import.")
    if Path(name).name != name or not name or is_clutter(name):
        raise UsageError(f"{name!r} cannot name a data set. Give --name a plain folder name.")
    known = _importable(name)
    destination = data_home(data_dir) / (known.name if known else name)
    if destination.exists():
        raise MudabenchError(f"{destination} already exists. Remove it first, or choose another --name.")
    return destination


def _copy(source: Path, folder: Path) -> None:
    """Copy a data set's files into `folder`. Stray links are left out, with a warning."""
    folders = children(source)[0]
    strays = stray_links(source, folders)
    # A domain may rightly be a link into another folder, such as raw/amazon.
    strays = {
        link: why for link, why in strays.items() if link not in folders or link.resolve().parent == source.resolve()
    }
    for line in describe_strays(source, strays):
        logging.getLogger(__name__).warning("Warning: %s", line)
    for file in outside(strays, files_under(source)):
        copy = folder / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as original, copy.open("wb") as written:  # copyfile blames the source for a full disk
            shutil.copyfileobj(original, written)


def _fetch_archive(url: str, sha256: str | None, folder: Path) -> None:
    import pooch

    known_hash = sha256 and f"sha256:{sha256.strip().lower()}"
    try:
        with naming_failures(folder.parent / "download"):
            archive = Path(pooch.retrieve(url, known_hash, fname="download", path=folder.parent))
    except (OSError, ValueError) as error:
        raise MudabenchError(f"{url} could not be downloaded: {error}") from error
    try:
        unpack(archive, folder)
    except MudabenchError as error:
        raise MudabenchError(str(error).replace(str(archive), f"The file at {url}")) from error


def _fetch_digits(folder: Path) -> None:
    """Download MNIST, SVHN and USPS, by the links and checksums that torchvision keeps."""
    from torchvision.datasets import MNIST, SVHN, USPS

    raw = str(folder.parent / "raw")
    try:
        with naming_failures(raw):
            sets = {
                "mnist": [MNIST(raw, train=train, download=True) for train in (True, False)],
                "svhn": [SVHN(raw, split=split, download=True) for split in ("train", "test")],
                "usps": [USPS(raw, train=train, download=True) for train in (True, False)],
            }
    except (OSError, RuntimeError) as error:
        raise MudabenchError(f"{DIGITS_THREE} could not be downloaded: {error}") from error
    for name, (train, test) in sets.items():
        y_train, y_test = (part.labels if name == "svhn" else part.targets for part in (train, test))
        np.savez(folder / f"{name}.npz", x_train=train.data, y_train=y_train, x_test=test.data, y_test=y_test)
