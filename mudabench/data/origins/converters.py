"""Turns the files of a benchmark's origin into one of the layouts that users have.

Each public function here is a converter, which a record names. It takes a folder that holds only the pinned files,
already checked and under their paths in the origin, and an empty folder to fill.
"""

import codecs
import csv
import io
import pickle
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.io import loadmat

from mudabench.data.settings import SETTINGS_FILE

_ACTIVITIES = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")
_GESTURES = (
    "neutral",
    "radial deviation",
    "wrist flexion",
    "ulnar deviation",
    "wrist extension",
    "hand close",
    "hand open",
)
_EMG_CHANNELS = 8
_EMG_WINDOW = 52
_IMAGES_PER_SCALE = 100

# All that a pickle of NumPy arrays needs.
_ARRAY_PARTS = {
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): codecs.encode,
}


def uci_har(origin: Path, folder: Path) -> None:
    """Join each person's two parts. Their windows overlap, so one cannot be a test of the other."""
    for train in origin.glob("data/HAR/train_*.pt"):
        person = int(train.stem.removeprefix("train_"))
        parts = [_read_torch_file(train), _read_torch_file(train.with_name(f"test_{person}.pt"))]
        windows = np.concatenate([part["samples"] for part in parts])
        labels = [_ACTIVITIES[int(label)] for part in parts for label in part["labels"]]
        _write_signals(folder, f"person{person:02}", windows, labels)


def myo_emg(origin: Path, folder: Path) -> None:
    """Cut each person's recordings into windows that do not overlap. The recordings cycle through the gestures."""
    for session in origin.glob("EvaluationDataset/*/training0"):
        windows = []
        labels = []
        for file in sorted(session.iterdir()):
            readings = np.fromfile(file, "<i2").reshape(-1, _EMG_CHANNELS)
            count = len(readings) // _EMG_WINDOW
            cut = readings[: count * _EMG_WINDOW].reshape(count, _EMG_WINDOW, _EMG_CHANNELS)
            windows.append(cut.transpose(0, 2, 1))
            recording = int(file.stem.removeprefix("classe_"))
            labels += [_GESTURES[recording % len(_GESTURES)]] * count
        person = re.sub(r"\d+", lambda number: number[0].zfill(2), session.parent.name.lower())
        _write_signals(folder, person, np.concatenate(windows), labels)


def spoken_digits(origin: Path, folder: Path) -> None:
    """Sort the recordings into a folder for each speaker and digit."""
    for file in sorted(origin.glob("recordings/*")):
        digit, speaker, _ = file.stem.split("_")
        _move(file, folder / speaker / digit)


def aerial_scales(origin: Path, folder: Path) -> None:
    """Make a domain of each hundred file numbers, which seem to be one map scale."""
    for file in sorted(origin.glob("*/*")):
        number = int(file.stem[1:])
        scale = (number - 1) // _IMAGES_PER_SCALE + 1
        scene = file.parent.name[1:]  # The first letter only orders the folders, as in aGrass.
        _move(file, folder / f"scale{scale}" / scene)


def promise_defects(origin: Path, folder: Path) -> None:
    """Keep each project's code metrics, and call a class defective if it had any bug."""
    for file in origin.glob("inst/extdata/terapromise/ck/*"):
        metrics = pd.read_csv(file, dtype=str).iloc[:, 3:]  # The first three columns hold names.
        has_bugs = metrics.pop("bug").astype(int) > 0
        project = file.name.partition("-")[0]
        _write_table(folder, project, metrics, np.where(has_bugs, "defective", "clean"))


def landmine(origin: Path, folder: Path) -> None:
    """Write a table for each field."""
    cells = loadmat(origin / "LandmineData.mat")
    fields = zip(cells["feature"].ravel(), cells["label"].ravel(), strict=True)
    for number, (features, is_mine) in enumerate(fields, start=1):
        names = [f"feature{column + 1}" for column in range(features.shape[1])]
        labels = np.where(is_mine.ravel(), "mine", "clutter")
        _write_table(folder, f"field{number:02}", pd.DataFrame(features, columns=names), labels)


def wisdm_features(origin: Path, folder: Path) -> None:
    """Write a table for each person, without the rows' numbers and the constant XAVG."""
    # SciPy refuses this file, because two of its attributes have no type.
    header, _, rows = (origin / "WISDM_ar_v1.1_transformed.arff").read_text("utf-8").partition("@data")
    names = re.findall(r'@attribute "?(\w+)', header)
    table = pd.read_csv(io.StringIO(rows), names=names, dtype=str, na_values="?")
    for person, own in table.groupby("user"):
        features = own.drop(columns=["UNIQUE_ID", "user", "XAVG", "class"])
        _write_table(folder, f"person{int(person):02}", features, own["class"])


def gut_cancer(origin: Path, folder: Path) -> None:
    """Take log10(share + 1e-6) of each species that all cohorts have, as its share of those species' reads."""
    cohorts = {file.stem: pd.read_csv(file) for file in origin.glob("metadata and read counts/*")}
    shared_columns = set.intersection(*(set(table.columns) for table in cohorts.values()))
    species = sorted(column for column in shared_columns if column.startswith("Otu"))
    for cohort, table in cohorts.items():
        reads = table[species].to_numpy(np.float64)
        shares = reads / reads.sum(axis=1, keepdims=True)
        # Rounding hides a logarithm's last bit, which differs between processors and would change the fingerprint.
        features = np.log10(shares + 1e-6).round(4)
        _write_table(folder, cohort, pd.DataFrame(features, columns=species), table["grouped_diagnosis"])


def crisislex_t26(origin: Path, folder: Path) -> None:
    """Keep each disaster's tweets that have an information type."""
    for file in origin.glob("data/CrisisLexT26/*/*"):
        # Only a line feed ends a line, since tweets hold carriage returns.
        table = pd.read_csv(file, dtype=str, na_filter=False, skipinitialspace=True, lineterminator="\n")
        typed = table[~table["Information Type"].isin(["Not labeled", "Not applicable"])]
        _write_texts(folder, file.parent.name, typed["Tweet Text"], typed["Information Type"])


def pheme(origin: Path, folder: Path) -> None:
    """Write each event's tweets. Its file called test holds the whole event."""
    for file in origin.glob("data/rumor_data/*/test"):
        texts, is_rumour = _Unpickler(io.BytesIO(file.read_bytes()), allowed={}).load()
        _write_texts(folder, file.parent.name, texts, np.where(is_rumour, "rumour", "non-rumour"))


def fdu_mtl(origin: Path, folder: Path) -> None:
    """Join each product's two parts."""
    for train in origin.glob("data/fdu-mtl/*.task.train"):
        rows = [line.split("\t", 1) for file in (train, train.with_suffix(".test")) for line in _lines(file)]
        texts = [text for _, text in rows]
        labels = [("negative", "positive")[int(label)] for label, _ in rows]
        _write_texts(folder, train.name.partition(".")[0], texts, labels)


def tweet_languages(origin: Path, folder: Path) -> None:
    """Join each language's three parts."""
    for language in origin.glob("data/sentiment/*"):
        texts = []
        labels = []
        for part in ("train", "val", "test"):
            texts += _lines(language / f"{part}_text.txt")
            numbers = map(int, _lines(language / f"{part}_labels.txt"))
            labels += [("negative", "neutral", "positive")[number] for number in numbers]
        _write_texts(folder, language.name, texts, labels)


class _Unpickler(pickle.Unpickler):
    """An unpickler that refuses every class and function but those it is given, so that a file cannot run code."""

    def __init__(self, file: io.BytesIO, allowed: Mapping[tuple[str, str], Any]) -> None:
        super().__init__(file)
        self._allowed = allowed

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self._allowed:
            raise pickle.UnpicklingError(f"a pickle asks for {module}.{name}, which is not allowed")
        return self._allowed[module, name]


def _read_torch_file(file: Path) -> Any:
    """Return the NumPy arrays in a file of torch's first format, which is a series of pickles."""
    stream = io.BytesIO(file.read_bytes())
    for _ in ("magic number", "version", "system"):
        _Unpickler(stream, allowed={}).load()
    return _Unpickler(stream, allowed=_ARRAY_PARTS).load()


def _lines(file: Path) -> list[str]:
    """Return a file's lines. One that is not UTF-8 is read as Latin-1."""
    lines = []
    for line in file.read_bytes().removesuffix(b"\n").split(b"\n"):
        try:
            lines.append(line.decode("utf-8"))
        except UnicodeDecodeError:
            lines.append(line.decode("latin-1"))
    return lines


def _move(file: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    file.rename(folder / file.name)


def _write_signals(folder: Path, domain: str, windows: NDArray[Any], labels: Sequence[str]) -> None:
    np.savez(folder / f"{domain}.npz", x=windows.astype(np.float32), y=np.array(labels))
    _write_settings(folder, 'arrays = "signals"')


def _write_table(folder: Path, domain: str, features: pd.DataFrame, labels: Iterable[str]) -> None:
    features.assign(label=list(labels)).to_csv(folder / f"{domain}.csv", index=False, lineterminator="\n")


def _write_texts(folder: Path, domain: str, texts: Iterable[str], labels: Iterable[str]) -> None:
    """Write a domain's texts without the space around them, and leave out those that are empty."""
    rows = [(text.strip(), label) for text, label in zip(texts, labels, strict=True) if text.strip()]
    with (folder / f"{domain}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([("text", "label"), *rows])
    _write_settings(folder, 'columns.text = "text"')


def _write_settings(folder: Path, settings: str) -> None:
    (folder / SETTINGS_FILE).write_text(f"{settings}\n", encoding="utf-8")
