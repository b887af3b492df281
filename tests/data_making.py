"""Data sets as the field keeps them, made on the spot, and ways to look at what was read."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image

import mudabench
from making import CLASSES, picture
from mudabench.data.load import load_dataset
from mudabench.data.modality_lookup import modality_of_split
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.images.modality import ImageModality
from mudabench.modalities.new_samples import InputFormat

SITES = ("east", "north", "west")


def clusters(site, shape=(6,), classes=3, count=12):
    """Samples near a centre for each class, to three decimals, and their labels from 0."""
    y = np.arange(count) % classes
    centres = 2 * np.random.default_rng(7).standard_normal((classes, *shape))
    return (centres[y] + np.random.default_rng(list(site.encode())).normal(0, 0.5, (count, *shape))).round(3), y


def word_counts(site, width=9, count=12):
    """Mostly zeros. Every site uses the first and the last word."""
    x, y = clusters(site, (width,), count=count)
    x = (30 * x).clip(0).round()
    x[0, [0, -1]] = 1
    return x, y


def write_sites(root, save, make=clusters):
    """`save` gets a path with no suffix, the samples and the labels."""
    root.mkdir(parents=True, exist_ok=True)
    for site in SITES:
        save(root / site, *make(site))
    return root


def save_npz(path, x, y):
    np.savez(path, x=x, y=y)


def array_sites(root, change=lambda site, x, y: (x, y), **options):
    return write_sites(root, save_npz, lambda site: change(site, *clusters(site, **options)))


def table_rows(x, y):
    return [[*map(str, row), str(label)] for row, label in zip(x.tolist(), y.tolist(), strict=True)]


def save_rows(path, rows, separator=","):
    path.write_text("".join(separator.join(row) + "\n" for row in rows))


def svmlight_lines(x, y, first=0):
    pairs = ([f"{column + first}:{row[column]:g}" for column in np.flatnonzero(row)] for row in x)
    return [" ".join([str(label), *own]) for label, own in zip(y, pairs, strict=True)]


def save_v73(path, variables):
    """As MATLAB lays out HDF5. Texts are a char matrix, and a list is a cell."""
    import h5py

    def put(group, name, value):
        kind = "double"
        if scipy.sparse.issparse(value):
            node, columns = group.create_group(name), value.tocsc()
            node.update(data=columns.data, ir=columns.indices.astype("u8"), jc=columns.indptr.astype("u8"))
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        elif isinstance(value, list):
            store = group.file.require_group("#refs#")
            cells = [put(store, f"{name}{n}", np.array([cell])).ref for n, cell in enumerate(value)]
            node, kind = group.create_dataset(name, data=[cells], dtype=h5py.ref_dtype), "cell"
        elif value.dtype.kind == "U":
            letters = [list(map(ord, text.ljust(max(map(len, value))))) for text in value]
            node, kind = group.create_dataset(name, data=np.array(letters, "u2").T), "char"
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)


def loose_images(root, labels=CLASSES, each=2, folder="images"):
    """All sites' pictures in one folder. Returns a [path, label, site] for each."""
    rows = [
        [f"{folder}/{site[0]}{number}-{copy}.png", label, site]
        for site in SITES
        for copy in range(each)
        for number, label in enumerate(labels)
    ]
    for path, label, _ in rows:
        picture(root / path, labels.index(label))
    return rows


def shades(site, number):
    """A smooth 12×16 picture from 0 to 255."""
    coarse = np.random.default_rng([*site.encode(), number]).integers(256, size=(3, 4))
    coarse[0, :2] = 0, 255
    return np.kron(coarse, np.ones((4, 4), int))


def picture_files(root, convert, suffix="tif"):
    for site in SITES:
        for number in range(4):
            (file := root / site / "ab"[number % 2] / f"{number}.{suffix}").parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(convert(shades(site, number))).save(file)
    return root


def stretched(black, white, kind):
    return lambda values: (black + values / 255 * (white - black)).astype(kind)


def configure(root, *lines):
    (root / "dataset.toml").write_text("\n".join(lines))
    return root


def refusal(root):
    with pytest.raises(mudabench.MudabenchError) as caught:
        load_dataset(root)
    return str(caught.value)


def follow(root, message, pattern):
    """Copy the setting that a message shows into dataset.toml, as a user would, and load again."""
    lines = re.findall(pattern, message)
    assert lines, message
    return load_dataset(configure(root, *dict.fromkeys(lines)))


def sizes(dataset):
    return {domain.name: [len(split.samples) for split in domain.splits] for domain in dataset.domains}


def fingerprint(root):
    return load_dataset(root).fingerprint


def load_unlabelled(path, model_width=0):
    """What `predict` finds there, in a data set's order."""
    expected = InputFormat(FeatureModality(), (model_width,)) if model_width else InputFormat(ImageModality(), ())
    reader = expected.modality.new_samples(expected)
    split = reader.find(path)
    return modality_of_split(split).order("", split, split.names, reader.reading(path)).samples


def ward(site, count=120):
    """A site's patients. `enzyme` tells most of who is ill, and `marker` nearly repeats it."""
    random = np.random.default_rng(list(site.encode()))
    ill = random.random(count) < 0.5
    level = 3 * ill + random.normal(0, 0.7, count)
    columns = {
        "enzyme": (20 + 2 * level).round(2),
        "marker": (9 + level + random.normal(0, 0.4, count)).round(2),
        "weight": random.normal(70, 9, count).round(1),
        "rash": (random.random(count) < 0.2 + 0.6 * ill).astype(int),
    }
    return pd.DataFrame(columns).assign(label=np.where(ill, "ill", "well"))


def wards(root, change=lambda table, site: table, at=None):
    """A CSV for each site. `change` rewrites them all, or only that of the site `at`."""
    root.mkdir(exist_ok=True)
    for site in SITES:
        table = change(ward(site), site) if at in (None, site) else ward(site)
        table.to_csv(root / f"{site}.csv", index=False)
    return root


def offered_lines(message):
    """The lines of dataset.toml that a message shows."""
    return re.findall(r"(?m)^  ((?:columns\.|recode\.|spellings ).+)", message)


def reviews(site, rows=24):
    """A table of made-up sentences, in which two words tell the class."""
    random = np.random.default_rng(list(site.encode()))
    filler = ["the", "this", "my", "it", "was", "is", "really", "quite", "very", "item", "order", "thing", "today"]
    moods = {"bad": ["poor", "awful", "broken", "late"], "good": ["great", "lovely", "sturdy", "quick"]}
    labels = ["bad", "good"] * (rows // 2)
    words = ([*random.choice(filler, random.integers(5, 9)), *random.choice(moods[label], 2)] for label in labels)
    return pd.DataFrame({"text": [" ".join(random.permutation(each)) for each in words], "label": labels})
