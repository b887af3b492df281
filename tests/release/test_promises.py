"""A command keeps its run id, a method its hashed settings, and reading results needs no torch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import mudabench
import mudabench.nn
from mudabench.execution.job import Execution
from mudabench.interface.registry import registered_methods
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format1"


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


def test_built_in_methods_hash_the_settings_that_their_stored_runs_did():
    """A setting that is added later stays out of the hash at its default, by `Field(exclude_if=...)`."""
    hashed = {entry.name: entry.method.Config().model_dump().keys() for entry in registered_methods()}
    for name, settings in json.loads((HERE / "format2/settings.json").read_bytes()).items():
        assert hashed[name] == set(settings.split())


def test_every_public_name_loads():
    for module in (mudabench, mudabench.nn):
        assert all(hasattr(module, name) for name in module.__all__)


def test_help_and_the_commands_that_read_results_never_import_torch():
    stored = ["--results-dir", str(FORMAT_1 / "results")]
    commands = [
        ["--help"],
        ["run", "--help"],
        ["report", "--format", "html", "--no-figures", *stored],
        ["compare", "dctn", "--against", "source-only", "--dataset", "digits-mini", *stored],
        ["table", "dctn", "source-only", "--dataset", "digits-mini", *stored],
        ["bundle", "-o", "runs.zip", *stored],
        ["verify", "runs.zip"],
    ]
    script = (
        "import sys; from mudabench.cli import main\n"
        f"for command in {commands}: main(command, standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
