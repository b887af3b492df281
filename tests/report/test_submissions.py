"""`verify --submission` and `bundle --method`."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import mudabench
from making import cli, store_row, store_run
from mudabench.interface.registry import find_method
from mudabench.plugins.file_digest import plugin_digests
from mudabench.plugins.loading import load_plugins
from mudabench.store import results as reading

CODE = b"raise SystemExit('verify ran the plug-in')\n"
MINE = {"source_digest": hashlib.sha256(CODE).hexdigest()}
SEEDS = [70, 71, 72]
TWO = ["amazon", "dslr"]


@pytest.fixture(scope="module")
def leaderboard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaderboard")
    store_row(folder / "runs", "dan", SEEDS, TWO)
    store_row(folder / "runs", "theirs", SEEDS, TWO, source_digest="b" * 64)
    mudabench.write_bundle(folder / "published/all.zip", results_dir=folder / "runs")
    return folder / "published"


@pytest.fixture(autouse=True)
def checkout(leaderboard, empty_working_folder, monkeypatch):
    monkeypatch.setattr(reading, "PUBLISHED", Path(shutil.copytree(leaderboard, "published")))
    Path("methods").mkdir()
    Path("methods/mine.py").write_bytes(CODE)


def verdict(*bundle_options, file="mine.zip"):
    assert cli("bundle", "-o", file, *bundle_options).exit_code == 0
    result = cli("verify", file, "--submission")
    errors = [line for line in result.stdout.splitlines() if line.startswith("error")]
    assert result.exit_code == bool(errors) and ("ok: " in result.stdout) != bool(errors)
    return errors


def test_a_whole_row_with_its_code_passes_wherever_the_bundle_lies(results):
    store_row(results, "mine", SEEDS, TWO, **MINE)
    store_run(results, "mine", seed=2, target="dslr", status="diverged", **MINE)
    assert verdict() == verdict(file="published/mine.zip") == []
    Path("methods/mine.py").write_bytes(CODE + b"# edited\n")
    [error] = verdict(file="published/mine.zip")
    assert "is not in methods" in error
    assert cli("verify", "mine.zip").exit_code == 0


@pytest.mark.parametrize(
    ("method", "seeds", "targets", "options", "cause"),
    [
        ("mine", SEEDS[:2], TWO, MINE, "has 2 seeds"),
        ("mine", SEEDS, TWO[:1], MINE, "lacks tasks of toy, frozen track, pixels: A,W→D"),
        ("mine", SEEDS, [*TWO, "webcam"], MINE, "has tasks that"),
        ("mine", SEEDS, TWO, MINE | {"steps": 200}, "with steps 100 (here 200)"),
        ("mine", SEEDS, TWO, MINE | {"label_shift": "tail"}, "with conditions none (here label shift tail)"),
        ("mine", SEEDS, TWO, MINE | {"dataset": "new", "data": "e" * 64}, "The leaderboard has toy"),
        ("mine", SEEDS, TWO, MINE | {"labels": np.zeros(100, int)}, "scored on other labels"),
        ("theirs", SEEDS, TWO, MINE | {"protocol": "source-combine"}, "already published for other code"),
        ("dan", [*SEEDS, 90, 91], TWO, {}, "multi-source/dan is already published"),
    ],
)
def test_each_broken_rule_is_named_alone(results, method, seeds, targets, options, cause):
    store_row(results, method, seeds, targets, **options)
    errors = verdict()
    assert errors and all(cause in error for error in errors), errors


def test_a_seed_that_is_left_out_or_crashed_is_named(results):
    store_row(results, "mine", SEEDS, TWO, **MINE)
    store_run(results, "mine", seed=4, target="amazon", **MINE)
    store_run(results, "mine", seed=1, target="amazon", status="crashed", **MINE)
    skipped, *unfinished = verdict()
    assert "the seeds 0, 1, 2, 4" in skipped
    assert "seed 4 on A,W→D" in " ".join(unfinished) and "seed 1 on D,W→A" in " ".join(unfinished)


def test_bundle_method_leaves_out_rivals_and_earlier_versions(results):
    store_row(results, "mine", SEEDS, TWO, **MINE)
    store_row(results, "mine", SEEDS, TWO, source_digest="a" * 64)
    store_row(results, "dan", SEEDS, TWO)
    assert any("already published" in error for error in verdict())
    assert ["2 versions" in error for error in verdict("--method", "mine")] == [True, False]
    assert verdict("--method", f"mine@{MINE['source_digest'][:8]}") == []
    assert mudabench.write_bundle("two.zip", method="mine@aaaaaaaa, DAN") == 12
    assert "Did you mean 'mine'" in cli("bundle", "-o", "none.zip", "--method", "dan,mien").stderr


@pytest.mark.parametrize("plugin", ["methods/with_helpers.py", "submitted_package.inner"])
def test_the_hash_of_the_files_is_the_one_that_runs_record(own_registry, monkeypatch, plugin):
    method = "import json, torch, mudabench\n@mudabench.register('mine')\nclass Mine(mudabench.ShallowMethod): ...\n"
    for name, text in {
        "with_helpers.py": f"from first_helper import value\r\n{method}",
        "first_helper.py": "import submitted_package.leaf\nvalue = 1\n",
        "submitted_package/__init__.py": "# top\n",
        "submitted_package/leaf.py": "# leaf\n",
        "submitted_package/inner.py": f"from . import leaf\n{method}",
        "json.py": "# it hides nothing\n",
        "broken.py": "def (\n",
    }.items():
        Path("methods", name).parent.mkdir(exist_ok=True)
        Path("methods", name).write_bytes(text.encode())
        os.utime(Path("methods", name), (1e9, 1e9))  # written before the process began, as for a command
    monkeypatch.syspath_prepend(Path("methods").resolve())
    load_plugins([plugin])
    digest = find_method("mine").source_digest
    assert plugin_digests(Path("methods"))[digest].stem in plugin
    Path("methods/submitted_package/leaf.py").write_text("# edited\n")
    assert digest not in plugin_digests(Path("methods"))
