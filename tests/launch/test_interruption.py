"""Kills, Ctrl-C, rivals and failures cost no result and change none."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import mudabench
from making import COMMAND, cli, cli_process, feature_files, mentions, stored_predictions
from mudabench.execution import provenance
from mudabench.launch import estimate
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from mudabench.training.history import History
from mudabench.training.trainer import Trainer
from trainers import small_trainer

ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
TROUBLE = """
import os, signal, torch
from mudabench import MethodConfig, register
from mudabench.methods.dan import DAN

@register("trouble")
class Trouble(DAN):
    class Config(DAN.Config):
        kind: str = "none"

    def loss(self, batch):
        if self.config.kind == "die" and not os.path.exists("mended"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.config.kind == "memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        if batch.progress == 1:
            with open("finished", "a") as log:
                print(torch.initial_seed(), file=log)
        factor = float("nan") if self.config.kind == "nan" else 1
        return {name: factor * term for name, term in super().loss(batch).items()}
"""


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True, env=os.environ | ONE_THREAD
    )


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def suite(features, steps):
    Path("suite.toml").write_text(
        f'dataset = "{features}"\nprotocol = "multi-source"\nmethod = ["dctn", "mfsan", "revgrad"]\n'
        f'target = "c"\nseeds = 2\nsteps = {steps}\n'
    )
    return "sweep", "suite.toml", "--device", "cpu"


@pytest.fixture
def trouble(features, own_registry):
    Path("trouble.py").write_text(TROUBLE)
    task = "--protocol source-combine --method trouble --plugin trouble.py --target c --device cpu"
    return "run", "--dataset", features, *task.split()


@pytest.mark.parametrize("name", ["dctn", "dctn-released"])
def test_dctn_resumes_from_every_step_of_every_phase(name, tmp_path):
    def trainer():
        return small_trainer(name, [range(3), range(1, 4)], steps=14, rounds=2, threshold=0.4)

    unbroken = trainer()
    unbroken.train(lambda: save_checkpoint(unbroken, tmp_path / str(unbroken.history.steps)))
    assert len(unbroken.phases) == 4
    for step in range(1, 14):
        resumed = trainer()
        restore_checkpoint(resumed, tmp_path / str(step))
        resumed.train()
        torch.testing.assert_close(resumed.method.state_dict(), unbroken.method.state_dict(), rtol=0, atol=0)
        assert resumed.history.losses == unbroken.history.losses
        np.testing.assert_equal(resumed.history.pseudo_labels, unbroken.history.pseudo_labels)


@pytest.mark.slow
def test_a_sweep_killed_ten_times_ends_as_an_unbroken_one(features, results):
    command = suite(features, steps=500)
    assert cli_process(*command, "--results-dir", "unbroken", env=os.environ | ONE_THREAD).returncode == 0

    def files():
        return {(entry.path, entry.inode()) for folder in results.glob("runs/*") for entry in os.scandir(folder)}

    moments = random.Random(0)
    for workers in (1, 2) * 5:
        before = files()
        with start(*command, "--workers", workers, "--checkpoint-every", 0.05) as process:
            wait_for(lambda before=before: files() != before, process)  # past the imports, and training
            time.sleep(moments.uniform(0, 0.3))
            assert process.poll() is None
            process.kill()
    assert cli_process(*command, env=os.environ | ONE_THREAD).returncode == 0
    assert len(stored_predictions(results)) == 6
    assert stored_predictions(results) == stored_predictions(Path("unbroken"))
    assert not list(results.glob("runs/*/.*"))


@pytest.fixture
def as_in_a_terminal():
    """A shell's background job ignores SIGINT, and would hand that on to the command under test."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("as_in_a_terminal")
@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_and_says_how_to_go_on(features, results, workers):
    with start(*suite(features, steps=10**6), "--workers", workers, "--checkpoint-every", 0) as process:
        try:
            wait_for(lambda: any(results.glob("runs/*/checkpoint.safetensors")), process)
            assert "running" in set(mudabench.status().state)
            process.send_signal(signal.SIGINT)
            message = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 1
    assert "repeat the command" in message
    assert "Traceback" not in message
    states = mudabench.status("suite.toml", device="cpu")
    assert set(states.state) == {"missing"}
    assert states.reason.str.contains("resumes from its checkpoint").any()


@pytest.mark.slow
def test_two_commands_on_one_folder_train_each_run_once(trouble, results):
    processes = [start(*trouble, "--seeds", 8, "--steps", 200) for _ in range(2)]
    for process in processes:
        assert "8 run(s) done" in process.communicate(timeout=120)[1]
    finished = Path("finished").read_text().split()
    assert len(finished) == len(set(finished)) == len(stored_predictions(results)) == 8


def test_a_divergence_is_recorded_and_not_retried_while_the_rest_finish(trouble):
    command = (*trouble, "--seeds", 1, "--steps", 5, "--set", "kind=nan,none")
    first = cli(*command)
    assert first.exit_code == 1
    assert mudabench.load_results().groupby("variant").status.first().to_dict() == {"": "done", "kind=nan": "diverged"}
    assert "stopped being finite" in cli("status").output
    assert "1 failed" in cli("report", "--format", "markdown").output
    again = cli(*command)
    assert again.exit_code == 1
    assert mentions(again.stderr, "2 of 2", "stored")


@pytest.mark.slow
def test_a_workers_death_costs_one_run_which_is_retried(trouble):
    command = (*trouble, "--seeds", 1, "--steps", 5, "--set", "kind=die,none,other")
    assert cli(*command, "--workers", 2).exit_code == 1
    states = mudabench.status()
    assert sorted(states.state) == ["done", "done", "failed"]
    assert states.reason.str.contains("killed by signal 9").sum() == 1
    Path("mended").touch()
    assert cli(*command).exit_code == 0
    assert len(Path("finished").read_text().split()) == 3


def test_running_out_of_memory_gets_advice(trouble):
    result = cli(*trouble, "--seeds", 1, "--set", "kind=memory")
    assert result.exit_code == 1
    assert mentions(result.stderr, "out of memory", "batch_size", "fewer rows")


def test_a_dry_run_lists_and_estimates_but_trains_nothing(features, results):
    command = suite(features, steps=5)
    assert cli(*command, "--shard", "1/3").exit_code == 0
    shown = cli(*command, "--dry-run").output
    assert "In all: 2 done, 4 missing." in shown
    assert "Left to train: roughly" in shown
    assert len(stored_predictions(results)) == 2


def test_a_dry_run_scales_a_shallow_methods_time_to_the_data(tmp_path, monkeypatch):
    def quadratic(method, problem, seed):
        return History(seconds=1e-6 * (len(problem.target.training) + len(problem.sources[0].training)) ** 2)

    monkeypatch.setattr(estimate, "fit_shallow", quadratic)
    data = feature_files(tmp_path / "large", sizes=(3000, 5000, 2000))
    states = mudabench.run(protocol="single-best", method="tca", dataset=data, target="c", seed=0, dry_run=True)
    assert list(states.seconds) == pytest.approx([5000**2 * 1e-6, 7000**2 * 1e-6])


@pytest.mark.parametrize("change", [None, "threads", "compile"])
@pytest.mark.parametrize("what", [{"protocol": "multi-source", "method": "dan"}, {"protocol": "ceiling"}])
def test_a_run_that_goes_on_at_another_pace_names_no_machine_for_its_seconds(features, monkeypatch, what, change):
    def two_steps(trainer):
        if trainer.history.steps == 2:
            raise KeyboardInterrupt
        step(trainer)

    step, options = Trainer.step, what | {"dataset": features, "target": "c", "steps": 4, "seeds": 1, "quiet": True}
    monkeypatch.setattr(provenance, "_processor", lambda: "Z80")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2 if change == "threads" else 1)
    monkeypatch.setattr("mudabench.training.trainer.call_compiled", lambda loss, batch: loss(batch))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", two_steps)
        mudabench.run(device="cpu", checkpoint_every=0, compile=change == "compile", **options)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    machines = mudabench.run(device="cpu", **options).machine
    assert set(machines.fillna("none")) == {"none" if change else "Z80, 1 thread, fp32"}
