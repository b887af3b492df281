"""What the commands print: nothing that acts on the terminal, and nothing many times over."""

import logging
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

import mudabench
from making import cli, cli_process
from mudabench.cli import printing
from mudabench.core.outputs import claim_output
from mudabench.core.terminal import fold_warnings, harmless

RETITLE = "\x1b]0;title\x07\x9b2J"  # not of the form that click strips by itself
SPELT_OUT = r"\x1b]0;title\x07\x9b2J"
RUN = ("run", "--protocol", "source-combine", "--method", "logistic", "--dataset", "sites")


def write_sites(names, change=lambda table: table, rows=30):
    Path("sites").mkdir()
    for seed, name in enumerate(names):
        y = np.arange(rows) % 2
        x = np.random.default_rng(seed).normal(size=(rows, 2)) + y[:, None]
        table = pd.DataFrame(x, columns=["width", "depth"]).assign(label=np.where(y, "yes", "no"))
        change(table).to_csv(f"sites/{name}.csv", index=False)


@pytest.fixture
def no_logging_set_up(monkeypatch):
    """As in a user's process. pytest listens at the root logger."""
    monkeypatch.setattr(logging.getLogger("mudabench"), "parent", None)


def test_duplicates_are_counted_and_a_few_are_shown():
    write_sites("ab", lambda table: pd.concat([table, table, *[table[:1]] * 100]), rows=200)
    printed = cli("data", "check", "sites").stdout
    assert "600 sample(s) duplicate another" in printed
    assert "and 397 more groups" in printed
    assert len(printed.splitlines()) <= 24
    assert len(printed) < 24 * 80
    assert len(mudabench.check_data("sites").duplicates) == 400


def test_a_contact_sheet_is_advised_only_where_it_can_be_drawn(tree, features):
    assert "--contact-sheet" not in cli("data", "check", features).stdout
    advice = re.search(r"add (--contact-sheet) (\S+)\.", cli("data", "check", tree).stdout)
    assert cli("data", "check", tree, *advice.groups()).exit_code == 0
    assert Path(advice[2]).is_file()


def test_no_command_prints_a_names_escape_codes(no_logging_set_up):
    def with_odd_names(table):
        return table.replace("no", f"no{RETITLE}").assign(**{f"kind{RETITLE}": ["u", "u", "v"] * 10})

    write_sites(["a", "b", f"c{RETITLE}"], with_odd_names)
    pd.read_csv("sites/a.csv").replace("u", f"w{RETITLE}").to_csv("new.csv", index=False)
    outcomes = [
        cli("data", "check", "sites"),
        cli(*RUN, "--target", "a", "--seeds", 1, "--save-model"),
        cli(*RUN, "--target", "absent"),
        cli("predict", *Path("results/runs").iterdir(), "new.csv", "-o", "answers.csv"),
        cli("status", RETITLE),
        cli("status", "suite", RETITLE),
    ]
    for outcome in outcomes:
        assert SPELT_OUT in outcome.output
        assert not set("\x1b\x07\x9b") & set(outcome.output)
    assert f"no{RETITLE}" in set(pd.read_csv("answers.csv").predicted)


def test_commands_print_only_through_the_two_functions():
    files = Path(printing.__file__).parent.glob("*.py")
    printers = {file.name for file in files if re.search(r"\b(s?echo|print)\(", file.read_text(encoding="utf-8"))}
    assert printers == {"printing.py", "progress.py"}  # the second moves the cursor, and spells out its messages


def test_a_result_is_exact_in_a_pipe(capsysbinary):
    printing.print_result(RETITLE)
    assert capsysbinary.readouterr().out == RETITLE.encode()


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_result_is_harmless_on_a_terminal(monkeypatch):
    screen, device = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(device, "w") as terminal:
        monkeypatch.setattr("sys.stdout", terminal)
        printing.print_result(RETITLE)
        assert shown.read(100).decode() == SPELT_OUT
        claim_output(os.ttyname(device), "table", inputs=(), force=False).write(RETITLE.encode())
        assert shown.read(100).decode() == SPELT_OUT


def test_lines_and_the_spaces_of_other_scripts_are_left_alone():
    text = "東京\u3000病院\tسلام\u200cها\n10.00\u202fAM"
    assert harmless(text) == text


@pytest.mark.parametrize("command", [("data", "check", "sites"), (*RUN, "--target", "site0", "--seeds", 1)])
def test_a_warning_that_thirty_sites_share_is_given_once(command):
    counts = iter([1, 2, 5] * 10)

    def with_twins(table):
        return pd.concat([table, table[: next(counts)].replace({"yes": "no", "no": "yes"})])

    write_sites(names := [f"site{number}" for number in range(30)], with_twins)
    [warning] = [line for line in cli(*command).output.splitlines() if "twice with different labels" in line]
    assert set(re.findall(r"site\d+", warning)) == set(names)


@pytest.mark.parametrize("form", ["{} is odd in x{}.", "{} is odd in column {}.", "All of {} has the class '{}'."])
def test_warnings_on_other_columns_or_classes_stay_apart(form):
    warnings = [form.format(site, number) for number, site in enumerate("abcde")]
    assert fold_warnings(warnings, "abcde") == warnings


@pytest.fixture
def runs_on_weights_with_a_spare_tensor(tree):
    save_file(timm.create_model("test_resnet").state_dict() | {"decoder.bias": torch.ones(2)}, "w.safetensors")
    return (
        *("run", "--protocol", "source-combine", "--method", "source-only", "--dataset", tree, "--target", "dslr"),
        *("--backbone", "test_resnet=w.safetensors", "--track", "full", "--steps", 1, "--seeds", 3),
        *("--set", "resize=36", "--set", "crop=32", "--set", "batch_size=2"),
    )


def test_a_warning_that_is_logged_at_each_load_is_shown_once(no_logging_set_up, runs_on_weights_with_a_spare_tensor):
    outcome = cli(*runs_on_weights_with_a_spare_tensor)
    assert (outcome.exit_code, outcome.stderr.count("not used: decoder.bias")) == (0, 1), outcome.stderr


@pytest.mark.slow
def test_a_warning_that_every_worker_logs_is_shown_once(runs_on_weights_with_a_spare_tensor):
    outcome = cli_process(*runs_on_weights_with_a_spare_tensor, "--workers", 2)
    assert (outcome.returncode, outcome.stderr.count("not used: decoder.bias")) == (0, 1), outcome.stderr
