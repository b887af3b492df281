"""What a write leaves, and says, when it cannot finish."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import mudabench
from making import store_row, store_run
from mudabench.core.files import atomic_path, scratch_folder

resource = pytest.importorskip("resource")

KILLED_IMPORT = """
import os, sys, mudabench
from mudabench.data.origins import installing
installing.assemble = lambda *arguments, **options: os._exit(9)
mudabench.import_data(sys.argv[1], data_dir="home")
"""


@contextmanager
def no_room():
    """As on a full disk, a write fails with an error that names no file."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_the_next_import_clears_what_a_killed_one_left(tree):
    assert subprocess.run([sys.executable, "-c", KILLED_IMPORT, tree], check=False).returncode == 9
    assert list(Path("home").rglob("*.png"))
    Path("home/.mine.partial/data").mkdir(parents=True)
    mudabench.import_data(tree, data_dir="home")
    assert {path.name for path in Path("home").iterdir()} == {"office31", ".mine.partial"}


def test_an_import_leaves_the_scratch_of_a_living_one(tree):
    with scratch_folder(Path("home")) as living:
        mudabench.import_data(tree, data_dir="home")
        assert living.is_dir()


def test_a_full_disk_names_the_file_and_keeps_the_earlier_one(results, tree):
    store_row(results, "dan", [70])
    earlier = mudabench.write_report("report.csv", format="csv")

    def write_note():
        with atomic_path(Path("note")) as scratch:
            scratch.write_bytes(bytes(200))

    writers = {
        "'report.csv'": lambda: mudabench.write_report("report.csv", format="csv"),
        "'runs.zip'": lambda: mudabench.write_bundle("runs.zip"),
        "'home/sites'": lambda: mudabench.import_data(tree, data_dir="home"),
        "results/runs/": lambda: store_run(results, "mcc"),
        "'note'": write_note,
    }
    for name, write in writers.items():
        with pytest.raises(OSError, match=name), no_room():
            write()
    assert Path("report.csv").read_text() == earlier
    assert not list(Path().rglob("*.partial"))
