import errno
import subprocess
import sys

import numpy as np
import pytest

import mudabench
from making import picture
from mudabench.data.cache import cache_dir, cached_array
from mudabench.data.load import load_dataset
from mudabench.modalities.images.samples import resized_pixels

WRITER = """
import os, sys, time, numpy as np
from mudabench.data.cache import cached_array
def fill():
    print("filling", flush=True)
    yield np.ones((1, 10_000))
    os.kill(os.getpid(), 9) if "die" in sys.argv else time.sleep(1)
    yield np.ones((1, 10_000))
print(cached_array("key", (2, 10_000), np.uint8, fill).sum())
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "cache"))


def sevens():
    return cached_array("key", (2, 10_000), np.uint8, lambda: [np.full((2, 10_000), 7)])


def test_two_processes_at_once_fill_it_once():
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(writer.communicate()[0] for writer in writers) == ["20000\n", "filling\n20000\n"]


def test_a_kill_leaves_nothing_that_is_trusted_or_kept():
    assert subprocess.run([sys.executable, "-c", WRITER, "die"]).returncode == -9
    assert (sevens() == 7).all()
    assert not list(cache_dir().glob(".*"))


def test_a_full_disk_gets_a_message_and_leaves_nothing():
    def fill():
        yield np.ones((1, 10_000))
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(mudabench.MudabenchError, match=r"No space left on device.*MUDABENCH_CACHE"):
        cached_array("key", (2, 10_000), np.uint8, fill)
    assert not list(cache_dir().glob("*.bin*"))
    assert (sevens() == 7).all()


@pytest.mark.parametrize(
    "damage",
    [lambda whole: whole[:100], lambda whole: b"\6" + whole[1:], lambda whole: bytes(len(whole))],
    ids=["cut short", "one bit", "zeroed"],
)
def test_a_damaged_file_is_named_and_made_again(damage, caplog):
    sevens()
    file = next(cache_dir().glob("*.bin"))
    file.write_bytes(damage(file.read_bytes()))
    assert (sevens() == 7).all()
    assert (sevens() == 7).all()
    assert caplog.messages == [f"Warning: the cache's {file} is damaged. Making it again."]


def test_a_file_with_no_checksum_is_made_again(caplog):
    sevens()
    next(cache_dir().glob("*.bin")).write_bytes(bytes(20_000))
    assert (sevens() == 7).all()
    assert len(caplog.messages) == 1


def test_an_image_edited_after_hashing_does_not_enter_the_cache(tree):
    samples = load_dataset(tree).domains[0].train.samples
    picture(tree / "amazon/mug/frame 0.png", seed=5)
    with pytest.raises(mudabench.MudabenchError, match=r"frame 0\.png changed"):
        resized_pixels(samples, 8)
