"""A finished run outlives a failed redo, and damage is noticed."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from safetensors.torch import save_file

import mudabench
from making import cli, mentions, store_run, stored_predictions
from mudabench.methods.dan import DAN
from mudabench.store.folder import MODEL, RunFolder
from mudabench.store.results import read_results
from mudabench.training.checkpoint import restore_checkpoint
from mudabench.training.tensor_files import DamagedFile, read_tensors
from mudabench.training.trainer import Trainer


class Killed(BaseException):
    """No handler for errors gets this one."""


@pytest.fixture
def run(features):
    options = {"dataset": features, "target": "c", "seed": 0, "steps": 4, "quiet": True}
    return lambda **more: mudabench.run(protocol="source-combine", method="dan", **options | more)


@contextmanager
def failing(results, position, error, *, from_then_on):
    """Fail the n-th change under the results' runs: an opening for writing, a flush, a rename or a new folder."""
    changes = []

    def guarded(real, is_change):
        def call(*args, **kwargs):
            if is_change(*args, **kwargs):
                changes.append(args[0])
                if len(changes) == position + 1 or (from_then_on and len(changes) > position):
                    raise error
            return real(*args, **kwargs)

        return call

    def in_a_run(path, *_, **__):
        return results / "runs" in path.absolute().parents[1:]

    with pytest.MonkeyPatch.context() as patch:
        writes = lambda path, mode="r", *_, **__: in_a_run(path) and "w" in mode  # noqa: E731
        patch.setattr(Path, "open", guarded(Path.open, writes))
        patch.setattr(os, "fsync", guarded(os.fsync, lambda _: True))
        for name in ("replace", "mkdir", "rmdir"):
            patch.setattr(Path, name, guarded(getattr(Path, name), in_a_run))
        yield changes


@pytest.mark.parametrize(
    ("first", "redo", "error", "from_then_on"),
    [
        ({"save_model": True, "save_embeddings": True}, {"force": True}, OSError(errno.ENOSPC, "No space"), False),
        ({}, {"save_model": True}, OSError(errno.ENOSPC, "No space"), True),
        ({"save_model": True}, {"force": True}, Killed(), True),
    ],
    ids=["force, one failure", "save-model, full disk", "force, killed"],
)
def test_a_redo_that_fails_at_any_write_leaves_one_whole_run(
    run, features, results, monkeypatch, first, redo, error, from_then_on
):
    folder = RunFolder.of(results, run(**first).run_id[0])
    shutil.copytree(results, "earlier")

    def outcome():
        [stored] = read_results(results).runs
        assert stored.done
        assert stored.find_damage() == []
        table = mudabench.predict(folder.path)
        if folder.has(MODEL):
            assert mudabench.predict(folder.path, features / "c.npz").equals(table)
        return stored.record.selections, stored.curves, table.to_csv()

    old = outcome()
    # The redo ends elsewhere, as it would on another machine, so that a mixture of the two would show.
    monkeypatch.setattr(DAN, "discrepancy", lambda self, source, target: 100 * source.square().mean())
    run(**redo)
    new, files = outcome(), sorted(folder.path.iterdir())
    assert all(was != now for was, now in zip(old, new, strict=True))

    survivors = []
    for position in itertools.count():
        shutil.rmtree(results)
        shutil.copytree("earlier", results)
        with failing(results, position, error, from_then_on=from_then_on) as changes, suppress(Killed):
            run(**redo)
        if len(changes) <= position:
            break
        survivors.append([old, new].index(outcome()))
        if position % 5 == 0:
            run(**redo)
            assert (outcome(), sorted(folder.path.iterdir())) == (new, files)
    # The earlier run stands while any file is being written, and the new one once only renames are left.
    assert survivors == sorted(survivors)
    assert survivors.count(0) > 2 * len(files)
    assert survivors.count(1) == len(files) + 1


@pytest.fixture
def checkpoint(run, results):
    """That of a run that was interrupted after two steps."""
    step = Trainer.step

    def two_steps(trainer):
        if trainer.history.steps == 2:
            raise Killed
        step(trainer)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Trainer, "step", two_steps)
        run(checkpoint_every=0)
    return next(results.glob("runs/*/checkpoint.safetensors"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"cut short",
        lambda whole: whole[:-9000] + bytes(2000) + whole[-7000:],
        lambda whole: whole.replace(b'steps\\": 2', b'steps\\": 3'),
    ],
    ids=["cut short", "tensors", "counters"],
)
def test_a_damaged_checkpoint_is_named_and_costs_only_its_steps(run, checkpoint, results, caplog, damage):
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert set(run().status) == {"done"}
    assert "checkpoint.safetensors is damaged" in caplog.text
    run(results_dir="unbroken")
    assert stored_predictions(results) == stored_predictions(Path("unbroken"))


def test_a_checkpoint_with_no_checksum_is_not_resumed(checkpoint):
    """One written beside format 1 also lacks a part of the trainer's state."""
    tensors, text = read_tensors(checkpoint, "state")
    save_file(tensors, checkpoint, {"state": text})
    with pytest.raises(DamagedFile, match="no checksum"):
        restore_checkpoint(None, checkpoint)


def test_no_changed_byte_changes_what_a_tensor_file_gives(checkpoint):
    def content():
        tensors, text = read_tensors(checkpoint, "state")
        return {name: (tensor.dtype, tensor.tolist()) for name, tensor in tensors.items()}, text

    whole, expected = checkpoint.read_bytes(), content()
    for position in (*range(0, 2000, 13), *range(2000, len(whole), 997)):
        checkpoint.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with suppress(DamagedFile):
            assert content() == expected


def test_a_model_with_a_changed_byte_is_refused(run, features, results):
    model = results / "runs" / run(save_model=True).run_id[0] / MODEL
    model.write_bytes(model.read_bytes()[:-3000] + b"\1" + model.read_bytes()[-2999:])
    assert "is damaged" in cli("predict", model, features / "c.npz").stderr


def test_a_model_of_another_version_of_its_method_is_not_used_in_silence(run, features, results, monkeypatch, caplog):
    monkeypatch.setattr(DAN, "version", 2)
    folder = results / "runs" / run(save_model=True).run_id[0]
    assert mudabench.predict(folder, features / "c.npz").equals(mudabench.predict(folder))
    assert caplog.messages == []
    monkeypatch.setattr(DAN, "version", 3)
    assert len(mudabench.predict(folder, features / "c.npz")) == 50
    assert mentions(caplog.text, "version 2", "dan")
    monkeypatch.setattr(DAN, "version", 1)
    assert "newer dan" in cli("predict", folder, features / "c.npz").stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_status_reads_a_folder_that_it_may_not_write_and_still_sees_what_is_running(results):
    done, running = (store_run(results, seed=seed) for seed in range(2))
    with done.lock():
        pass
    with running.lock():
        expected = mudabench.status()  # and all is imported, which another user might not be allowed to do
        for path in (Path(), results, *results.rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        user = os.geteuid()
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with pytest.raises(PermissionError):
                Path("results/locks/new").touch()
            found = mudabench.status()
        finally:
            os.seteuid(user)
    assert list(found.state) == ["done", "running"]
    assert found.equals(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc is tuned")
@pytest.mark.slow
def test_the_command_tunes_its_own_allocator_and_the_python_call_leaves_its_callers_alone(features):
    script = f"""
import mudabench, numpy
from mudabench.cli import main

def returns_memory():
    pages = lambda: int(open("/proc/self/statm").read().split()[1])
    block = numpy.ones(2**24)
    held = pages()
    del block
    return held - pages() > 2**14

mudabench.run(protocol="source-combine", method="dan", dataset={str(features)!r}, seed=0, steps=1, device="cpu")
print(returns_memory())
command = "run --protocol source-combine --method dan --seed 1 --steps 1 --dataset".split()
main([*command, {str(features)!r}], standalone_mode=False)
print(returns_memory())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split() == [b"True", b"False"]
