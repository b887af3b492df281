"""Format 3 stored a committee as flat arrays. `format3/findings.json` has what version 0.3.0 read from each model."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

from mudabench.execution.saved_model import restore_model
from mudabench.training.shallow import restore_from_tensors, state_tensors

STORED = Path(__file__).with_name("format3")
FINDINGS = json.loads((STORED / "findings.json").read_text(encoding="utf-8"))


def stored_committee(run_id):
    return restore_model(STORED / f"results/runs/{run_id}/model.safetensors", torch.device("cpu")).method


@pytest.mark.parametrize("run_id", FINDINGS)
def test_it_has_the_findings_that_it_had(run_id):
    findings = stored_committee(run_id).findings()
    assert {
        "members": [asdict(member) for member in findings.members],
        "held_out": [asdict(source) for source in findings.held_out],
        "sources": [asdict(source) | {"used": source.used} for source in findings.sources],
        "target_distance": findings.target_distance,
    } == FINDINGS[run_id]


@pytest.mark.parametrize("run_id", FINDINGS)
def test_it_is_saved_again_as_a_nested_state_alone_and_answers_alike(run_id):
    migrated = stored_committee(run_id)
    assert migrated.saved_state().keys() == {"committee"}
    again = type(migrated)(migrated.config, migrated.context)
    restore_from_tensors(again, state_tensors(migrated))
    x = np.random.default_rng(0).normal(size=(20, *migrated.context.input_shape))
    np.testing.assert_array_equal(again.predict(x), migrated.predict(x))
    assert again.findings() == migrated.findings()
