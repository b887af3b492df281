"""`benchmarks.gpu`, with quick commands in place of its parts."""

import os
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

import mudabench
from benchmarks import gpu, precision
from benchmarks.measuring import take_turns
from benchmarks.slices import work_through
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


def test_the_short_table_follows_the_step_and_the_tests_and_precedes_every_longer_run():
    timing, tests, table, *_ = gpu.list_parts(Path("out"), [], [], []).values()
    assert (timing[1], tests[1]) == ("benchmarks.one_timing", "pytest")
    assert table[2:4] == ["sweep", "leaderboard-office31-full"]
    assert not any(argument.startswith(("--steps", "--target")) for argument in table)


def test_a_trial_on_the_cpu_leaves_nothing_that_a_gpu_would_take_as_its_own(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(gpu, "_workers_on", lambda _: 1)
    paths = []

    def note_paths(parts, logs, _seconds):
        named = (argument.rpartition("=")[2] for arguments in parts.values() for argument in arguments)
        paths.append({logs.resolve(), *(Path(name) for name in named if name.startswith(str(Path.cwd())))})
        return {}

    monkeypatch.setattr(gpu, "work_through", note_paths)
    for device in ("cpu", "cuda"):
        assert CliRunner().invoke(gpu.main, [f"--device={device}"]).exit_code == 0
    trial, real = paths
    assert Path("results/gpu/precision").resolve() in real
    assert not trial & real


def test_runs_that_fell_back_to_eager_are_not_reported_as_compiled(features, results, monkeypatch):
    def no_compiler(*_):
        raise RuntimeError("no compiler")

    run = mudabench.run
    small = {"dataset": features, "steps": 1, "seeds": 1, "device": "cpu"}
    monkeypatch.setattr(mudabench, "run", lambda **options: run(**options | small))
    monkeypatch.setattr(trainer, "call_compiled", no_compiler)
    with pytest.raises(SystemExit, match=r"not compiled.*no compiler"):
        precision.precision(results)
