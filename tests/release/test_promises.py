"""What a release made public keeps working, and what it stored keeps opening.

Never regenerate `format1/` or remove a line of `interface.txt`: they stand for what users already have.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mudabench
from mudabench.execution.job import Execution
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.store.results import read_results
from surface import surface

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format1"
MFEAT = Path(mudabench.__file__).parent / "data/digits_mini/mfeat.npz"


def test_the_public_interface():
    released, current = set((HERE / "interface.txt").read_text(encoding="utf-8").splitlines()), surface()
    assert released - current == set(), "these were released, and must keep working"
    assert current - released == set(), "if these are meant to be public for good, add them to interface.txt"


@pytest.mark.parametrize(
    ("options", "run_id"),
    [
        ({"protocol": "source-combine", "method": "dan"}, "4d7524e724e06dcc-0"),
        ({"protocol": "multi-source", "method": "dctn", "shift": "overlap"}, "d13f08b94577720b-0"),
        (
            {"protocol": "multi-source", "method": "mfsan", "settings": {"weight": "0.50", "lr": 0.1}},
            "e2dba6de68d05eb7-0",
        ),
        ({"protocol": "single-best", "method": "tca", "track": "frozen"}, "d488f6e7a3737fef-0"),
    ],
)
def test_a_command_keeps_its_run_id(options, run_id):
    assert make_plan([Request.parse(options)], Execution(), torch.device("cpu")).jobs[0].run_id == run_id


@pytest.mark.parametrize("stored", ["results", "bundle.zip"])
def test_format_1_opens_whole(stored):
    results = read_results(FORMAT_1 / stored)
    assert results.left_out == []
    assert [run.find_damage() for run in results.runs] == [[], [], []]
    expected = pd.read_csv(FORMAT_1 / "report.csv")
    columns = ["run_id", "method", "selection", "status", "accuracy"]
    pd.testing.assert_frame_equal(mudabench.load_results(FORMAT_1 / stored)[columns], expected[columns])
    assert "error" not in set(mudabench.verify_bundle(FORMAT_1 / "bundle.zip").level)


def test_a_format_1_model_predicts_as_it_did():
    [model] = FORMAT_1.glob("results/runs/*/model.safetensors")
    then, now = mudabench.predict(model.parent), mudabench.predict(model, MFEAT, device="cpu")
    assert list(now.path) == list(then.path)
    assert list(now.predicted) == list(then.predicted)
    np.testing.assert_allclose(now.confidence, then.confidence, atol=1e-4)
    assert any(run.embeddings for run in read_results(FORMAT_1 / "results").runs)


def test_help_and_the_commands_that_read_results_never_import_torch():
    stored = ["--results-dir", str(FORMAT_1 / "results")]
    commands = [
        ["--help"],
        ["run", "--help"],
        ["report", "--format", "html", "--no-figures", *stored],
        ["compare", "dctn", "--against", "source-only", *stored],
        ["table", "dctn", "source-only", *stored],
        ["bundle", "-o", "runs.zip", *stored],
        ["verify", "runs.zip"],
    ]
    script = (
        "import sys; from mudabench.cli import main\n"
        f"for command in {commands}: main(command, standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
