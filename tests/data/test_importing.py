import bz2
import functools
import gzip
import hashlib
import http.server
import shutil
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import mudabench
from making import cli, image_tree
from mudabench.data.load import load_dataset


@pytest.fixture
def home(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def archive_of(tree, kind):
    return Path(shutil.make_archive("download", kind, tree.parent, tree.name))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "folder"])
def test_an_import_is_recognised_and_gives_the_same_data(tree, home, kind):
    place = mudabench.import_data(tree if kind == "folder" else archive_of(tree, kind), data_dir=home)
    assert list(home.iterdir()) == [place] == [home / "office31"]
    assert load_dataset("office31", data_dir=home).fingerprint == load_dataset(tree).fingerprint


def test_own_data_is_found_by_its_name_and_never_overwritten(tmp_path):
    archive = archive_of(image_tree(tmp_path / "clinics", ["north", "south"]), "zip")
    assert cli("data", "import", archive, "--name", "clinics").exit_code == 0
    assert load_dataset("clinics").targets == ("north", "south")
    assert "already exists" in cli("data", "import", archive, "--name", "clinics").stderr


@pytest.mark.parametrize(("kind", "cut"), [("zip", 5000), ("gztar", 5000), ("tar", 5000), ("tar", None), ("zip", 0)])
def test_half_an_archive_is_refused_with_nothing_left(tree, home, kind, cut):
    archive = archive_of(tree, kind)
    if cut is None:
        with tarfile.open(archive) as opened:
            cut = opened.getmembers()[-1].offset  # between two entries, which tarfile takes for the end
    archive.write_bytes(archive.read_bytes()[:cut])
    with pytest.raises(mudabench.MudabenchError, match="zip or tar"):
        mudabench.import_data(archive, data_dir=home)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("name", ["../../out.png", "a/../../../out.png", "..\\..\\out.png", "{home}/out.png"])
def test_an_entry_that_points_outside_is_refused(tree, home, name):
    with zipfile.ZipFile(archive := archive_of(tree, "zip"), "a") as opened:
        opened.writestr(name.format(home=home), "x")
    with pytest.raises(mudabench.MudabenchError, match="points outside the folder"):
        mudabench.import_data(archive, data_dir=home)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"type": tarfile.SYMTYPE, "linkname": ".."}, "is a link"), ({"size": 2**40}, "limit of 100 GB")],
)
def test_a_link_or_an_enormous_entry_is_refused_by_its_header(home, fields, message):
    entry = tarfile.TarInfo("entry")
    for field, value in fields.items():
        setattr(entry, field, value)
    Path("odd.tar").write_bytes(entry.tobuf() + bytes(1024))
    with pytest.raises(mudabench.MudabenchError, match=message):
        mudabench.import_data("odd.tar", data_dir=home)
    assert list(home.iterdir()) == []


def test_an_archive_with_no_data_set_is_not_kept(home):
    with zipfile.ZipFile("notes.zip", "w") as opened:
        opened.writestr("notes.txt", "nothing")
    with pytest.raises(mudabench.MudabenchError, match=r"notes\.zip.*no data set"):
        mudabench.import_data("notes.zip", data_dir=home)
    assert list(home.iterdir()) == []


@pytest.fixture
def server(monkeypatch):
    """Serves the working folder on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}/"
        served.shutdown()


def test_a_download_is_checked_and_imported(tree, home, server):
    archive = archive_of(tree, "zip")
    download = functools.partial(mudabench.download_data, "office31", data_dir=home)
    for url, sha256, cause in ((archive.name, "0" * 64, "does not match"), ("gone.zip", None, "404")):
        with pytest.raises(mudabench.MudabenchError, match=cause):
            download(url=server + url, sha256=sha256)
        assert list(home.iterdir()) == []
    place = download(url=server + archive.name, sha256=hashlib.sha256(archive.read_bytes()).hexdigest())
    assert load_dataset(place).fingerprint == load_dataset(tree).fingerprint


def test_without_a_link_the_message_says_where_to_get_it_and_where_it_goes(home):
    result = cli("data", "download", "imageclef", "--data-dir", home)
    assert result.exit_code == 1
    assert all(part in result.stderr for part in ("imageclef.org", "mudabench data import", str(home / "imageclef")))


def test_digits3_comes_through_torchvision(home, server, monkeypatch):
    from torchvision.datasets import MNIST, SVHN, USPS

    def link(name):
        return [server + name, name, hashlib.md5(Path(name).read_bytes()).hexdigest()]

    random, digits = np.random.default_rng(0), np.arange(10, dtype=np.uint8)
    for part in ("train", "t10k"):
        pixels = struct.pack(">4i", 2051, 10, 28, 28) + random.bytes(10 * 28 * 28)
        Path(f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
        Path(f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2i", 2049, 10) + digits.tobytes()))
    for part in ("train", "test"):
        savemat(
            f"{part}.mat", {"X": random.integers(256, size=(32, 32, 3, 10), dtype=np.uint8), "y": digits[:, None] + 1}
        )
        lines = [f"{d + 1} " + " ".join(f"{i}:{random.uniform(-1, 1)}" for i in range(1, 257)) for d in digits]
        Path(f"{part}.bz2").write_bytes(bz2.compress("\n".join(lines).encode()))
    monkeypatch.setattr(MNIST, "mirrors", [server])
    monkeypatch.setattr(MNIST, "resources", [link(name)[1:] for name, _ in MNIST.resources])
    monkeypatch.setattr(SVHN, "split_list", {part: link(f"{part}.mat") for part in ("train", "test")})
    monkeypatch.setattr(USPS, "split_list", {part: link(f"{part}.bz2") for part in ("train", "test")})

    mudabench.download_data("digits3", data_dir=home)
    dataset = load_dataset("digits3", data_dir=home)
    assert (dataset.targets, dataset.classes) == (("mnist", "svhn", "usps"), tuple("0123456789"))
    assert [len(split.samples) for domain in dataset.domains for split in domain.splits] == [10] * 6
