"""`benchmarks.gpu`, with quick commands in place of its parts."""

import itertools
import json
import os
import signal
import tarfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import mudabench
from benchmarks import baseline_mfsan, gpu, gpu_runs, precision
from benchmarks.measuring import take_turns
from benchmarks.slices import read_passed, work_through
from mudabench.training import trainer


def test_a_result_is_printed_before_the_next_part_starts_and_again_in_the_next_slice(tmp_path, capsys):
    parts = {"timing": ["-c", "print('warming up'); print(6 * 7, 'ms')"], "next": ["-c", ""]}
    work_through(parts, tmp_path, 600)
    assert "timing: passed. 42 ms\nnext: running" in capsys.readouterr().out
    work_through(parts, tmp_path, 0)
    assert "timing: passed earlier. 42 ms" in capsys.readouterr().out


def test_a_contestants_figure_is_printed_before_the_next_one_starts(capsys):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        take_turns("Title", {"first": lambda: {"seconds": 2}, "second": interrupted}, rounds=1)
    assert "first: 2 seconds" in capsys.readouterr().err


def test_only_the_tests_that_have_not_passed_run_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(gpu.__file__).parents[1]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Path("test_two.py").write_text(
        "import os\n"
        "def test_first(): print('first', file=open('ran', 'a'), flush=True)\n"
        "def test_second(): print('second', file=open('ran', 'a'), flush=True); assert os.path.exists('mended')\n"
    )
    parts = {"tests": ["-m", "pytest", "-p", "benchmarks.resuming_pytest", f"--passed-in={tmp_path / 'passed'}"]}
    assert work_through(parts, tmp_path, 600) == {"tests": "failed"}
    Path("mended").touch()
    assert work_through(parts, tmp_path, 600) == {"tests": "passed"}
    assert Path("ran").read_text().split() == ["first", "second", "second"]


def test_a_slice_that_finishes_no_run_is_no_failure(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    result = CliRunner().invoke(gpu.main, ["--minutes=0", "--device=cpu"])
    assert (result.exit_code, "No run has finished yet" in result.stdout) == (0, True)


@pytest.fixture
def parts_given(monkeypatch):
    """The folder and the parts of each call that would have started processes."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(gpu, "_announce_device", lambda _: None)
    monkeypatch.setattr(gpu, "PUBLISHED_CHECKS", Path("published.json"))
    calls = []

    def note(parts, logs, _seconds):
        logs.mkdir(parents=True, exist_ok=True)
        calls.extend((logs, name, arguments) for name, arguments in parts.items())
        return {}

    monkeypatch.setattr(gpu, "work_through", note)
    return calls


def test_a_trial_on_the_cpu_leaves_nothing_that_a_gpu_would_take_as_its_own(parts_given):
    paths = []
    for device in ("cpu", "cuda"):
        parts_given.clear()
        assert CliRunner().invoke(gpu.main, [f"--device={device}"]).exit_code == 0
        named = [argument.rpartition("=")[2] for _, _, arguments in parts_given for argument in arguments]
        paths.append({str(parts_given[0][0]), *(name for name in named if name.startswith("results"))})
    trial, real = paths
    assert {"results/gpu", "results/gpu/precision", "results/gpu/logs"} <= real
    assert not trial & real


def test_published_checks_are_skipped_and_their_timings_let_the_runs_compile(parts_given):
    results = {
        "tests": "67 passed",
        "tests-compiled": "2 passed",
        "step-eager": json.dumps({"ms a step": 40}),
        "step-compiled": json.dumps({"ms a step": 16, "seconds to warm up": 150}),
    }
    Path("published.json").write_text(json.dumps({name: {"result": line} for name, line in results.items()}))
    CliRunner().invoke(gpu.main, [])
    parts = {name: arguments for _, name, arguments in parts_given}
    assert list(parts) == ["baseline-1-worker", "baseline-8-workers", "runs", "precision"]
    assert parts["runs"][-3:] == ["--compilation", "2.5", "150"]
    del results["tests-compiled"]
    assert gpu.compilation_option({name: {"result": line} for name, line in results.items()}) == []


def test_an_interrupted_slice_still_hands_back_a_bundle_and_the_logs(features, parts_given, monkeypatch):
    mudabench.run(protocol="multi-source", method="dan", dataset=features, seeds=1, steps=1, results_dir="out")
    Path("out/logs").mkdir()
    Path("out/logs/runs.log").write_text("so far")
    monkeypatch.setattr(gpu, "work_through", mock.Mock(side_effect=KeyboardInterrupt))
    assert CliRunner().invoke(gpu.main, ["-o", "out"]).exit_code == 1
    assert mudabench.load_results("out/office31-gpu.zip").run_id.nunique() == 3
    with tarfile.open("out/office31-gpu-logs.tar.gz") as archive:
        assert archive.extractfile("logs/runs.log").read() == b"so far"


@pytest.fixture
def office(tmp_path):
    """The options that put the suites on a tiny copy of Office-31's domains."""
    random = np.random.default_rng(0)
    for domain in ("amazon", "dslr", "webcam"):
        np.savez(tmp_path / domain, x=random.integers(0, 256, (12, 16, 16), np.uint8), y=np.arange(12) % 6)
    return {"dataset": tmp_path, "backbone": "cnn-mini"}


def test_the_runs_come_in_order_of_value_and_without_the_published_ones(office, monkeypatch):
    def wanted():
        return [job for row in gpu_runs.wanted_rows(office, torch.device("cpu"), {}) for job in row]

    monkeypatch.setattr(gpu_runs, "published_runs", lambda but: [])
    jobs = wanted()
    stretches = itertools.groupby(
        (job.spec.recipe.steps, job.spec.protocol == "single-best", job.spec.shift, job.seed) for job in jobs[:57]
    )
    assert [(key, len(list(runs))) for key, runs in stretches] == [
        ((20_000, False, "none", 0), 3),
        *(((4000, False, "none", seed), 18) for seed in range(3)),
    ]
    assert [job.label.split()[1] for job in jobs[:3]] == ["W,D→A", "D,A→W", "W,A→D"]
    assert {job.spec.protocol for job in jobs[57:129]} == {"single-best"}
    assert jobs[129].spec.shift == "overlap"
    assert len({job.run_id for job in jobs}) == len(jobs)

    monkeypatch.setattr(gpu_runs, "published_runs", lambda but: [SimpleNamespace(record=job) for job in jobs[:2]])
    assert [job.run_id for job in wanted()] == [job.run_id for job in jobs[2:]]


@pytest.mark.parametrize(
    ("seconds_left", "compilation", "slowness", "started"),
    [
        (690, None, 1, []),
        (1400, None, 1, [False, False]),
        (2400, None, 2, [False]),  # the first run shows that the estimate was too low
        (1400, (2.5, 180), 1, [True, True, True]),
        (1400, (1.05, 180), 1, [False, False]),  # compiling would cost more than it saves
        (710, (2.5, 500), 1, [False]),  # it would pay for the row, but only an eager run has time
    ],
)
def test_no_run_starts_that_cannot_end_in_time(office, monkeypatch, seconds_left, compilation, slowness, started):
    """Each of three runs is estimated at 610 seconds when eager."""
    now, compiled = [0.0], []

    def run(_queue, job):
        compiled.append(job.execution.compile)
        seconds = slowness * 610 / (compilation[0] if job.execution.compile else 1)
        now[0] += seconds + (compilation[1] if compiled == [True] else 0)
        return seconds

    monkeypatch.setattr(gpu_runs, "time", SimpleNamespace(time=lambda: now[0]))
    monkeypatch.setattr(gpu_runs, "published_runs", lambda but: [])
    monkeypatch.setattr(gpu_runs, "estimate_seconds", lambda jobs, *_: [610] * len(jobs))
    monkeypatch.setattr(gpu_runs.Queue, "_run", run)
    queue = gpu_runs.Queue(
        torch.device("cpu"),
        gpu_runs.TimeLeft(seconds_left, seconds_left),
        compilation and gpu_runs.Compilation(*compilation),
    )
    queue.run_row(next(gpu_runs.wanted_rows(office, queue.device, queue.datasets)))
    assert compiled == started
    assert len(queue.passed_over) == 3 - len(started)
    assert now[0] <= seconds_left


def test_a_run_that_outlasts_the_slice_needs_time_to_resume(monkeypatch):
    monkeypatch.setattr(gpu_runs, "time", SimpleNamespace(time=lambda: 0))
    assert [gpu_runs.TimeLeft(540, 600).allows(seconds) for seconds in (540, 570)] == [True, False]
    assert gpu_runs.TimeLeft(540, 1200).allows(900)


def test_a_check_that_has_failed_is_tried_again_only_after_the_runs(parts_given):
    assert work_through({"tests": ["-c", "1 / 0"]}, Path("results/gpu/logs"), 600) == {"tests": "failed"}
    CliRunner().invoke(gpu.main, ["--skip=timings", "--skip=compilation"])
    assert [name for _, name, _ in parts_given] == ["runs", "tests", "precision"]


def test_a_warning_at_exit_is_not_taken_for_a_timings_result(tmp_path):
    work_through({"timing": ["-c", """print('{"ms": 3}'); print('leaked semaphore')"""]}, tmp_path, 600)
    assert read_passed(tmp_path / "passed.json")["timing"]["result"] == '{"ms": 3}'


def test_the_baseline_says_when_its_convolutions_are_in_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert baseline_mfsan.precision() == "fp32"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: True)
    assert baseline_mfsan.precision() == "fp32 with TF32 convolutions"


def test_runs_that_fell_back_to_eager_are_not_reported_as_compiled(features, results, monkeypatch):
    def no_compiler(*_):
        raise RuntimeError("no compiler")

    run = mudabench.run
    small = {"dataset": features, "steps": 1, "seeds": 1, "device": "cpu"}
    monkeypatch.setattr(mudabench, "run", lambda **options: run(**options | small))
    monkeypatch.setattr(trainer, "call_compiled", no_compiler)
    with pytest.raises(SystemExit, match=r"not compiled.*no compiler"):
        precision.precision(results)
