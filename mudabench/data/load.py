"""From `--dataset` to a data set."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from mudabench.data.assemble import assemble, describe_bad_files
from mudabench.data.catalog import BENCHMARKS, DIGITS_FIVE, DIGITS_MINI, DIGITS_THREE, Benchmark, find_benchmark
from mudabench.data.dataset import Dataset, Samples
from mudabench.data.readers import digit_five
from mudabench.data.readers.arrays import ARRAY_SUFFIXES, read_array_file, read_arrays
from mudabench.data.readers.folders import read_folders, unread_images
from mudabench.data.readers.found import Found, image_split
from mudabench.data.readers.lists import read_lists, reads_as_list
from mudabench.data.readers.manifest import read_manifest
from mudabench.data.readers.tree import children, image_folders, images_under
from mudabench.data.samples import order_by_content
from mudabench.errors import MudabenchError, UsageError, unknown_name
from mudabench.spelling import name_key


def data_home(data_dir: str | Path | None) -> Path:
    chosen = data_dir or os.environ.get("MUDABENCH_DATA") or platformdirs.user_data_dir("mudabench")
    return Path(chosen).expanduser()


def load_dataset(
    dataset: str | Path = DIGITS_MINI, *, data_dir: str | Path | None = None, skip_bad_images: bool = False
) -> Dataset:
    """A benchmark by name, a folder by path, or a folder by its name in the data folder."""
    benchmark = find_benchmark(dataset) if isinstance(dataset, str) else None
    if benchmark is None:
        root = _own_folder(dataset, data_dir)
        found = read_folder(root)
        # A path to a whole benchmark gets its names and tasks. With other domains it is the user's own data set.
        named = find_benchmark(root.name)
        benchmark = named if named and has_domains_of(found, named) else None
        return assemble(benchmark.name if benchmark else root.name, root, found, benchmark, skip_bad_images)
    if benchmark.name == DIGITS_MINI:
        return assemble(DIGITS_MINI, None, read_folder(Path(__file__).with_name("digits_mini")), benchmark, False)
    root = _benchmark_folder(benchmark, data_dir)
    return assemble(benchmark.name, root, read_folder(root, benchmark), benchmark, skip_bad_images)


def read_folder(root: Path, benchmark: Benchmark | None = None) -> Found:
    """A manifest wins over lists, lists over folders of images, and those over array files."""
    wanted: Callable[[str], bool] = (lambda name: bool(benchmark.domain(name))) if benchmark else (lambda name: True)
    if (root / digit_five.MARKER).is_file():
        return digit_five.read_digit_five(root)
    found = read_manifest(root, wanted) or read_lists(root, wanted)
    found = found or read_folders(root, [folder for folder in image_folders(root) if wanted(folder.name)])
    if not found.domains:
        found = read_arrays(root, wanted)
    found.warnings += [line for folder in children(root)[0] if wanted(folder.name) for line in unread_images(folder)]
    if not found.domains:
        raise MudabenchError(
            f"{root} holds no data set. It needs <domain>/<class>/ folders of images, <domain>.txt lists, a "
            "manifest.csv, or an .npz or .mat file for each domain." + "".join(f"\n{line}" for line in found.warnings)
        )
    return found


def has_domains_of(found: Found, benchmark: Benchmark) -> bool:
    return len(found.domains) == len(benchmark.domains) and all(map(benchmark.domain, found.domains))


def without_wrappers(root: Path) -> Path:
    """Go down through the lone folders that archives put around a data set."""
    while True:
        folders, files = children(root)
        lists = [file for file in files if file.suffix.lower() == ".txt" and reads_as_list(file)]
        if len(folders) != 1 or lists or any(file.suffix.lower() in (".csv", *ARRAY_SUFFIXES) for file in files):
            return root
        root = folders[0]


def _own_folder(dataset: str | Path, data_dir: str | Path | None) -> Path:
    path = Path(dataset).expanduser()
    for folder in (path, data_home(data_dir) / path):
        if folder.is_dir():
            return folder.resolve()
    if path.is_file():
        raise UsageError(
            f"{path} is a file. Give the data set's folder; unpack an archive with `mudabench data import`."
        )
    if path.name != str(dataset):
        raise UsageError(f"The data set's folder {path} does not exist.")
    error = unknown_name("data set", str(dataset), (benchmark.name for benchmark in BENCHMARKS))
    raise UsageError(f"{error} Or give the path of a folder.")


def _benchmark_folder(benchmark: Benchmark, data_dir: str | Path | None) -> Path:
    home = data_home(data_dir)
    if data_dir is not None and not home.is_dir():
        raise UsageError(
            f"The data folder {home} does not exist. Give --data-dir the folder that holds {benchmark.name}."
        )
    folders = children(home)[0] if home.is_dir() else []
    named = [folder for folder in folders if find_benchmark(folder.name) is benchmark]
    named.sort(key=lambda folder: name_key(folder.name) != name_key(benchmark.name))
    if named:
        return without_wrappers(named[0]).resolve()
    if home.is_dir():
        root = without_wrappers(home)
        stems = [
            path.stem.partition("_")[0] if path.is_file() else path.name for part in children(root) for path in part
        ]
        if any(map(benchmark.domain, stems)) or (benchmark.name == DIGITS_FIVE and (root / digit_five.MARKER).exists()):
            return root.resolve()
    hint = f" For the folder here, write --dataset ./{benchmark.name}." if Path(benchmark.name).is_dir() else ""
    raise UsageError(f"{benchmark.name} is not in {home}. {how_to_get(benchmark)} Or point --data-dir at it.{hint}")


def how_to_get(benchmark: Benchmark) -> str:
    if benchmark.name == DIGITS_THREE:
        return f"Fetch it with {benchmark.origin}."
    return f"Get it from {benchmark.origin}, then run `mudabench data import FILE --name {benchmark.name}`."


def load_unlabelled(path: Path) -> Samples:
    """One image, all the images under a folder, or the samples of an array file (its test part, if it has one)."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give an image, a folder of images, or an .npz or .mat file.")
    path = path.absolute()
    if path.is_file() and path.suffix.lower() in ARRAY_SUFFIXES:
        parts = read_array_file(path, [])
        split = parts.get("test", parts["train"])
    elif path.is_file():
        split = image_split(path.parent, [(path, "")])
    elif not (split := image_split(path, [(image, "") for image in images_under(path)])).names:
        raise UsageError(f"{path} holds no images.")
    for line in unread_images(path) if path.is_dir() else []:
        logging.getLogger(__name__).warning("Warning: %s", line)
    samples, _, bad_files = order_by_content(split.content, split.names, split.names)
    if bad_files:
        raise MudabenchError(f"{describe_bad_files(bad_files, path)}\nMend or remove them.")
    return samples
