"""Each converter, on small files that have its origin's paths and traps."""

import io
import pickle
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import savemat

import mudabench
from making import picture
from mudabench.catalog.benchmarks import BENCHMARKS
from mudabench.catalog.records.record import GitHubFiles
from mudabench.data.load import load_dataset
from serving import pin, serving_github

RANDOM = np.random.default_rng(0)


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def downloaded(name, clone, monkeypatch):
    """Serve the clone as the benchmark's origin, download it, and return the folder and each domain's class counts."""
    origin = pin(name, clone, monkeypatch)
    with serving_github(origin, clone, monkeypatch):
        folder = mudabench.download_data(name, quiet=True)
    dataset = load_dataset(name)
    assert dataset.modality.name == BENCHMARKS[name].kind
    assert all(domain.test is None for domain in dataset.domains)
    counts = {}
    for domain in dataset.domains:
        labels, sizes = np.unique(domain.train.labels, return_counts=True)
        counts[domain.name] = {dataset.classes[label]: size for label, size in zip(labels, sizes, strict=True)}
    return folder, counts


@pytest.fixture
def clone(tmp_path):
    return tmp_path / "clone"


def old_torch_file(content):
    stream = io.BytesIO()
    torch.save(content, stream, _use_new_zipfile_serialization=False)
    return stream.getvalue().replace(b"numpy._core", b"numpy.core")  # as NumPy 1 named it


def test_uci_har(clone, monkeypatch):
    windows = RANDOM.standard_normal((2, 2, 3, 9, 128))
    for person, own in zip((2, 10), windows, strict=True):
        for part, samples in zip(("train", "test"), own, strict=True):
            content = {"samples": samples, "labels": np.array([0.0, 5.0, 5.0])}
            write(clone / f"data/HAR/{part}_{person}.pt", old_torch_file(content))
    folder, counts = downloaded("uci-har", clone, monkeypatch)
    assert counts == {name: {"walking": 2, "lying": 4} for name in ("person02", "person10")}
    np.testing.assert_allclose(np.load(folder / "person10.npz")["x"], windows[1].reshape(6, 9, 128), rtol=1e-6)


def test_myo_emg(clone, monkeypatch):
    readings = RANDOM.integers(-128, 128, size=(2, 3, 110, 8)).astype("<i2")
    for person, own in zip(("Female0", "Male12"), readings, strict=True):
        for number, recording in zip((0, 13, 7), own, strict=True):
            write(clone / f"EvaluationDataset/{person}/training0/classe_{number}.dat", recording.tobytes())
        write(clone / f"EvaluationDataset/{person}/training0/CNN_fully_trained.p", "not a recording")
        write(clone / f"EvaluationDataset/{person}/Test0/classe_1.dat", own.tobytes())
    folder, counts = downloaded("myo-emg", clone, monkeypatch)
    assert counts == {name: {"neutral": 4, "hand open": 2} for name in ("female00", "male12")}
    second_window = np.load(folder / "male12.npz")["x"][1]
    assert second_window[3].tolist() == readings[1, 0, 52:104, 3].tolist()


def test_spoken_digits(clone, monkeypatch):
    (clone / "recordings").mkdir(parents=True)
    for name in ("0_ann_0", "0_ann_1", "7_ann_0", "0_bo_0", "7_bo_10"):
        with wave.open(str(clone / f"recordings/{name}.wav"), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(RANDOM.bytes(4000))
    _, counts = downloaded("spoken-digits", clone, monkeypatch)
    assert counts == {"ann": {"0": 2, "7": 1}, "bo": {"0": 1, "7": 1}}


def test_aerial_scales(clone, monkeypatch):
    for name in ("aGrass/a001", "aGrass/a100", "aGrass/a101", "gParking/g100", "gParking/g200"):
        picture(clone / f"{name}.jpg")
    _, counts = downloaded("aerial-scales", clone, monkeypatch)
    assert counts == {"scale1": {"Grass": 2, "Parking": 1}, "scale2": {"Grass": 1, "Parking": 1}}


def test_promise_defects(clone, monkeypatch):
    for project in ("ant-1.7", "log4j-1.1"):
        rows = [f"p,1.0,C{bugs},{RANDOM.random()},{RANDOM.random()},{bugs}" for bugs in (0, 1, 4)]
        write(clone / f"inst/extdata/terapromise/ck/{project}.csv", "\n".join(["name,version,name,wmc,loc,bug", *rows]))
    folder, counts = downloaded("promise-defects", clone, monkeypatch)
    assert counts == {name: {"clean": 1, "defective": 2} for name in ("ant", "log4j")}
    assert list(pd.read_csv(folder / "ant.csv")) == ["wmc", "loc", "label"]


def test_landmine(clone, monkeypatch):
    cells = {"feature": np.empty((1, 2), object), "label": np.empty((1, 2), object)}
    for field, size in enumerate((4, 5)):
        cells["feature"][0, field] = RANDOM.random((size, 9))
        cells["label"][0, field] = np.eye(size, 1, dtype=np.uint8)
    clone.mkdir()
    savemat(clone / "LandmineData.mat", cells)
    folder, counts = downloaded("landmine", clone, monkeypatch)
    assert counts == {"field01": {"clutter": 3, "mine": 1}, "field02": {"clutter": 4, "mine": 1}}
    np.testing.assert_allclose(pd.read_csv(folder / "field02.csv").iloc[:, :9], cells["feature"][0, 1])


def test_wisdm_features(clone, monkeypatch):
    attributes = ['"UNIQUE_ID" numeric', '"user" ', '"X0" numeric', '"XAVG" numeric', '"XPEAK" numeric', "class"]
    rows = ["1,33,0.04,0,?,Jogging", "2,33,0.12,0,1525,Walking", "1,4,0.3,0,900,Walking", "2,4,0.2,0,1100,Jogging"]
    lines = ["@relation a", *(f"@attribute {attribute}" for attribute in attributes), "", "@data", *rows]
    write(clone / "WISDM_ar_v1.1_transformed.arff", "\n".join(lines))
    folder, counts = downloaded("wisdm-features", clone, monkeypatch)
    assert counts == {name: {"Jogging": 1, "Walking": 1} for name in ("person04", "person33")}
    assert (folder / "person33.csv").read_text() == "X0,XPEAK,label\n0.04,,Jogging\n0.12,1525,Walking\n"


def test_gut_cancer(clone, monkeypatch):
    header = "Sample.ID,grouped_diagnosis,age,Otu0001,Otu0002"
    write(clone / "metadata and read counts/feng.csv", f"{header},Otu0003\na,CRC,60,1,9,50\nb,normal,61,0,4,7\n")
    write(clone / "metadata and read counts/yu.csv", f"{header}\nc,CRC,50,3,9\nd,normal,51,5,4\n")
    folder, counts = downloaded("gut-cancer", clone, monkeypatch)
    assert counts == {name: {"CRC": 1, "normal": 1} for name in ("feng", "yu")}
    features = pd.read_csv(folder / "feng.csv").drop(columns="label")
    np.testing.assert_allclose(features, [[-1, -0.0458], [-6, 0]])


def texts_in(file):
    return list(pd.read_csv(file, na_filter=False).text)


def test_crisislex_t26(clone, monkeypatch):
    for event in ("2012_Fire", "2013_Flood"):
        lines = [
            "Tweet ID, Tweet Text, Information Source, Information Type, Informativeness",
            f'"1","Stay in,\r""all"" of {event}",Media,Caution and advice,Related',
            f'"2","Pray for {event}",Media,Sympathy and support,Related',
            '"3","Hello",Not labeled,Not labeled,Not related',
            '"4","Hello",Media,Not applicable,Related',
        ]
        write(clone / f"data/CrisisLexT26/{event}/{event}-tweets_labeled.csv", "\n".join(lines))
    folder, counts = downloaded("crisislex-t26", clone, monkeypatch)
    assert counts["2013_Flood"] == {"Caution and advice": 1, "Sympathy and support": 1}
    assert texts_in(folder / "2012_Fire.csv") == ['Stay in,\r"all" of 2012_Fire', "Pray for 2012_Fire"]


def test_pheme(clone, monkeypatch):
    for event in ("ferguson", "sydneysiege"):
        texts = [f"They say {event}", f"News of\n{event}", f"More of {event}"]
        write(clone / f"data/rumor_data/{event}/test", pickle.dumps((texts, [1, 0, 0])))
    _, counts = downloaded("pheme", clone, monkeypatch)
    assert counts == {name: {"rumour": 1, "non-rumour": 2} for name in ("ferguson", "sydneysiege")}


def test_fdu_mtl(clone, monkeypatch):
    for product in ("MR", "camera_photo"):
        write(clone / f"data/fdu-mtl/{product}.task.train", f"1\ta café\x85 {product}\n0\t \n".encode("latin-1"))
        write(clone / f"data/fdu-mtl/{product}.task.test", f"0\tso naïve {product}\n")
    folder, counts = downloaded("fdu-mtl", clone, monkeypatch)
    assert counts == {name: {"negative": 1, "positive": 1} for name in ("camera_photo", "MR")}
    assert texts_in(folder / "MR.csv") == ["a café\x85 MR", "so naïve MR"]


def test_tweet_languages(clone, monkeypatch):
    for language in ("arabic", "hindi"):
        for part, labels in {"train": "0\n1", "val": "2\n2", "test": "1\n2\n"}.items():
            write(clone / f"data/sentiment/{language}/{part}_text.txt", f"a\u2028{language} {part}\n{part} {language}")
            write(clone / f"data/sentiment/{language}/{part}_labels.txt", labels)
    _, counts = downloaded("tweet-languages", clone, monkeypatch)
    assert counts == {name: {"negative": 1, "neutral": 2, "positive": 3} for name in ("arabic", "hindi")}


class MakesAFile:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize("name", ["pheme", "uci-har"])
def test_a_pickle_runs_no_code_even_if_it_is_pinned(name, clone, monkeypatch):
    if name == "pheme":
        write(clone / "data/rumor_data/ferguson/test", pickle.dumps(MakesAFile()))
    else:
        write(clone / "data/HAR/train_1.pt", old_torch_file(MakesAFile()))
    pin(name, clone, monkeypatch, domains=False)
    with pytest.raises(mudabench.MudabenchError, match="open, which is not allowed"):
        mudabench.import_data(clone, name=name)
    assert not Path("ran").exists()


def test_every_converter_that_a_record_names_has_a_test():
    origins = [benchmark.download for benchmark in BENCHMARKS.values() if isinstance(benchmark.download, GitHubFiles)]
    assert {f"test_{origin.converter}" for origin in origins if origin.converter} <= globals().keys()
