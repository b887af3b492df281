"""What a bundle keeps of a record's free text."""

import json
import zipfile

import pandas as pd
import pytest

import mudabench
from data_making import reviews, ward, wards
from making import store_run
from mudabench.store.results import read_results


def bundled(results, status="done", **changes):
    file = store_run(results, status=status).path / "run.json"
    record = json.loads(file.read_text())
    for name, value in changes.items():
        next(part for part in (record, record["environment"], record["description"]) if name in part)[name] = value
    file.write_text(json.dumps(record))
    mudabench.write_bundle("runs.zip")
    with zipfile.ZipFile("runs.zip") as archive:
        assert not any(b"alice" in archive.read(name) for name in archive.namelist())
    [run] = read_results("runs.zip").runs
    return run.record


@pytest.mark.parametrize(
    ("status", "error", "kept"),
    [
        ("crashed", "/home/alice/mine.py, line 3: KeyError: 'alice.png'", "KeyError"),
        (
            "crashed",
            "Cannot read ward 3: aliceError: alice smith.png",
            "for the reason, run mudabench status on its folder",
        ),
        ("crashed", "out of memory. Use fewer --workers", "out of memory"),
        ("crashed", "Slurm task 7 ended without a result; see /home/alice/7.err", "its process ended without a result"),
        ("diverged", "the term alice is not finite", "the loss stopped being finite"),
    ],
)
def test_of_an_error_only_its_kind_is_kept(results, status, error, kept):
    assert bundled(results, status, error=error).error == kept
    mudabench.write_bundle("again.zip", results_dir="runs.zip")
    assert read_results("again.zip").runs[0].record.error == kept


def test_the_compilers_message_is_left_out(results):
    assert bundled(results, execution="eager: no g++ in /home/alice/bin").environment.execution.startswith("eager: ")


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("--dataset '/home/alice/my sites' --plugin /home/alice/a.py", "--dataset 'my sites' --plugin a.py"),
        ("--data-dir ../alice/data --backbone resnet50=/home/alice/w.pt", "--data-dir data --backbone resnet50=w.pt"),
        (r"--dataset 'C:\Users\alice\sites' --backbone /home/alice/lr=1/net", "--dataset sites --backbone net"),
        ("--dataset ./data/sites --backbone hf-hub:timm/x", "--dataset ./data/sites --backbone hf-hub:timm/x"),
    ],
)
def test_a_commands_paths_outside_the_working_folder_keep_only_their_last_part(results, typed, kept):
    assert bundled(results, command=f"mudabench run {typed}").description.command == f"mudabench run {kept}"


def test_a_bundle_of_adapts_runs_names_no_folder_outside_the_working_one(tmp_path, results):
    home = tmp_path / "alice"
    home.mkdir()
    sites = wards(home / "sites")
    options = {"target": "west", "results_dir": results, "quiet": True}
    mudabench.adapt(sites, output=home / "out", **options)
    sheet = pd.read_csv(home / "out/labels.csv")
    sheet.assign(label=ward("west").label.iloc[: len(sheet)].values).to_csv(home / "done.csv", index=False)
    mudabench.adapt(sites, output=home / "out", labels=[home / "done.csv"], trust_labels=True, **options)
    mudabench.write_bundle("runs.zip")
    commands = [run.record.command for run in read_results("runs.zip").runs]
    assert any(command.startswith("mudabench adapt sites -o out") and "done.csv" in command for command in commands)
    with zipfile.ZipFile("runs.zip") as archive:
        assert not any(b"alice" in archive.read(name) for name in archive.namelist())


def test_a_bundle_holds_no_text_id_or_name_of_a_sample(tmp_path, results):
    for site in ("north", "south"):
        frame = reviews(site)
        ids = [f"alice-{site}-{row}" for row in range(len(frame))]
        frame.assign(text=frame.text + " said alice", id=ids).to_csv(tmp_path / f"{site}.csv", index=False)
    options = {"protocol": "source-combine", "method": "source-only", "backbone": "words", "target": "south"}
    runs = mudabench.run(dataset=tmp_path, steps=2, seed=0, save_model=True, quiet=True, **options)
    assert set(runs.status) == {"done"}
    mudabench.write_bundle(results / "runs.zip")
    with zipfile.ZipFile(results / "runs.zip") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist() if not name.endswith(".xz"))
    assert b"south" in content
    assert b"alice" not in content
    assert b"south.csv" not in content
