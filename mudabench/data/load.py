"""Finds and loads the data set that `--dataset` names."""

import os
import re
from dataclasses import replace
from pathlib import Path

import platformdirs

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.spelling import name_key
from mudabench.data.assemble import assemble
from mudabench.data.catalog import BENCHMARKS, DIGITS_FIVE, DIGITS_MINI, DIGITS_THREE, HEART, Benchmark, find_benchmark
from mudabench.data.dataset import Dataset
from mudabench.data.in_memory import AS_FILES, IN_MEMORY, InMemory
from mudabench.data.layouts import digit_five, heart
from mudabench.data.layouts.found import Found, Reading
from mudabench.data.layouts.layout import read_layout, without_wrappers
from mudabench.data.layouts.tree import children, files_under

_SHIPPED = {DIGITS_MINI: Path(__file__).with_name("digits_mini"), HEART: Path(__file__).with_name("heart")}
_NOTES_AND_CODE = (".md", ".html", ".pdf", ".tex", ".log", ".json", ".py", ".ipynb", ".sh")


def data_home(data_dir: str | Path | None) -> Path:
    """Return the folder that holds data sets: the one given, or else MUDABENCH_DATA, or else the system's default."""
    chosen = data_dir or os.environ.get("MUDABENCH_DATA") or platformdirs.user_data_dir("mudabench")
    return Path(chosen).expanduser()


def load_dataset(
    dataset: str | Path | InMemory = DIGITS_MINI,
    *,
    data_dir: str | Path | None = None,
    skip_bad_images: bool = False,
    new_site: str | None = None,
) -> Dataset:
    """Read a benchmark by name, a folder by its path or its name in the data folder, or data in memory.

    `new_site` is for `adapt`. That site, and any with no labels, is read as one part.
    """
    if isinstance(dataset, InMemory):
        return dataset.load(new_site)
    root, benchmark = locate(dataset, data_dir)
    if benchmark is None:
        found = read_folder(root, new_site=new_site)
        if dataset == HEART and not heart.holds_heart(root):
            found.reading.warnings.append(
                f"The folder {root} is read, and not the benchmark {HEART}. Give its path to say so, or rename it."
            )
        # A path to a whole benchmark gets its names and tasks. With other domains it is the user's own data set.
        named = map(find_benchmark, (root.name, *found.reading.root.relative_to(root).parts))
        benchmark = next((known for known in named if known and has_domains_of(found, known)), None)
    else:
        found = read_folder(root, benchmark, new_site)
    name = benchmark.name if benchmark else root.name
    place = None if root in _SHIPPED.values() else root
    return assemble(name, place, found, in_this_copy(benchmark, found), skip_bad_images)


def locate(dataset: str | Path, data_dir: str | Path | None) -> tuple[Path, Benchmark | None]:
    """Return a data set's folder, and its benchmark if it was asked for by a benchmark's name."""
    benchmark = find_benchmark(dataset) if isinstance(dataset, str) else None
    if benchmark is None:
        return _own_folder(dataset, data_dir), None
    if benchmark.name == HEART:  # many people's own data has this name
        for own in (Path(dataset), data_home(data_dir) / dataset):
            if own.is_dir() and _holds_data(own):
                return own.resolve(), None
    if benchmark.name in _SHIPPED:
        return _SHIPPED[benchmark.name], benchmark
    if folder := _benchmark_folder(benchmark, data_dir):
        return folder, benchmark
    if Path(dataset).is_dir():
        return Path(dataset).resolve(), None
    raise UsageError(
        f"{benchmark.name} is not in {data_home(data_dir)}. {how_to_get(benchmark)} Or point --data-dir at it."
    )


def _holds_data(folder: Path) -> bool:
    """Any file may be data, but for notes, code and stored runs."""
    others = (file for file in files_under(folder) if file.suffix.lower() not in _NOTES_AND_CODE)
    return any(not file.with_name("run.json").exists() for file in others)


def read_folder(root: Path, benchmark: Benchmark | None = None, new_site: str | None = None) -> Found:
    reading = Reading(
        root=root, new_site=new_site, wanted=lambda name: benchmark is None or bool(benchmark.domain(name))
    )
    return heart.read_heart(reading) if heart.holds_heart(root) else read_layout(reading)


def has_domains_of(found: Found, benchmark: Benchmark) -> bool:
    """Return whether the domains that were found are a benchmark's, apart from any that a copy may lack."""
    fewest = 2 if benchmark.may_lack_domains else len(benchmark.domains)
    return fewest <= len(found.domains) <= len(benchmark.domains) and all(map(benchmark.domain, found.domains))


def in_this_copy(benchmark: Benchmark | None, found: Found) -> Benchmark | None:
    """Return the benchmark without the optional domains that this copy lacks, and add a warning that names them."""
    if benchmark is None or not benchmark.may_lack_domains or not has_domains_of(found, benchmark):
        return benchmark
    present = set(map(benchmark.domain, found.domains))
    if lacking := [known.name for known in benchmark.domains if known not in present]:
        found.reading.warnings.append(
            f"This copy of {benchmark.name} lacks {', '.join(lacking)}, so results may not compare with published ones."
        )
    return replace(benchmark, domains=tuple(known for known in benchmark.domains if known in present))


def _own_folder(dataset: str | Path, data_dir: str | Path | None) -> Path:
    """Return the folder of a user's own data set, given its path or its name in the data folder."""
    if dataset == IN_MEMORY:
        raise UsageError(f"That run's data was given in memory. Pass it to mudabench.run again, or {AS_FILES}.")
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


def _benchmark_folder(benchmark: Benchmark, data_dir: str | Path | None) -> Path | None:
    """Return a benchmark's folder within the data folder, or None if it is not there."""
    home = data_home(data_dir)
    if data_dir is not None and not home.is_dir():
        raise UsageError(
            f"The data folder {home} does not exist. Give --data-dir the folder that holds {benchmark.name}."
        )
    if not home.is_dir():
        return None
    named = [folder for folder in children(home)[0] if find_benchmark(folder.name) is benchmark]
    named.sort(key=lambda folder: name_key(folder.name) != name_key(benchmark.name))
    if named:
        return without_wrappers(named[0]).resolve()
    root = without_wrappers(home)  # the data folder may be the benchmark's own
    folders, files = children(root)
    stems = [folder.name for folder in folders] + [re.split("[_.]", file.name)[0] for file in files]
    if any(map(benchmark.domain, stems)) or (benchmark.name == DIGITS_FIVE and (root / digit_five.MARKER).exists()):
        return root.resolve()
    return None


def how_to_get(benchmark: Benchmark) -> str:
    if benchmark.name == DIGITS_THREE:
        return f"Fetch it with {benchmark.origin}."
    return f"Get it from {benchmark.origin}, then run `mudabench data import FILE --name {benchmark.name}`."
