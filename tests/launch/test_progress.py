"""What the user is told of the time left, by a clock that the test moves."""

from types import SimpleNamespace

import pytest

from mudabench.launch import progress

STOPPED = SimpleNamespace(status="failed", error="", environment=SimpleNamespace(execution="eager"), model_holds=None)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def job(label="run", *, device="cpu", fine_tunes=True):
    return SimpleNamespace(label=label, execution=SimpleNamespace(device=device), fine_tunes=fine_tunes)


def train(display, clock, job, steps, *, seconds_a_step):
    """Of a budget of 100. A run first reports the step that it starts from."""
    display.step(job, steps.start, 100, None)
    for step in steps:
        clock.now += seconds_a_step
        display.step(job, step + 1, 100, 1.0)


@pytest.mark.parametrize("resumed_at", [0, 50, 90])
def test_the_time_left_for_all_runs_is_the_same_after_a_resumed_one(clock, capsys, resumed_at):
    display = progress.ProgressDisplay(quiet=False)
    display.begin(3)
    train(display, clock, job(), range(resumed_at, 100), seconds_a_step=3)
    display.finish(job(), STOPPED)
    assert capsys.readouterr().err.endswith("(about 10 min left)\n")  # two runs of 300 seconds


def test_steps_that_a_later_fold_restores_do_not_quicken_the_pace(clock, capsys):
    display = progress.ProgressDisplay(quiet=False)
    display.begin(2)
    train(display, clock, job(), range(19, 20), seconds_a_step=30)
    train(display, clock, job(), range(39, 100), seconds_a_step=30)
    display.finish(job(), STOPPED)
    said = capsys.readouterr().err
    assert "about 30 min more" in said  # at step 40
    assert said.endswith("(about 50 min left)\n")


@pytest.mark.parametrize(
    ("details", "seconds_a_step", "warned"),
    [({}, 30, True), ({}, 3, False), ({"device": "cuda"}, 30, False), ({"fine_tunes": False}, 30, False)],
)
def test_long_fine_tuning_on_a_cpu_is_pointed_out_once(clock, capsys, details, seconds_a_step, warned):
    display = progress.ProgressDisplay(quiet=False)
    display.begin(1)
    train(display, clock, job(**details), range(10), seconds_a_step=seconds_a_step)
    warnings = [line for line in capsys.readouterr().err.splitlines() if "--track frozen" in line]
    assert ["about 49 min more" in line for line in warnings] == [True] * warned  # 98 steps are left
