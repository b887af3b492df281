"""A checkout that pip never installed has no metadata."""

import importlib.metadata
import json

import pytest

import mudabench
from making import cli
from mudabench.execution import provenance
from mudabench.modalities import backbones


@pytest.fixture(autouse=True)
def no_metadata(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.metadata.Distribution, "discover", lambda **_: iter(()))
    monkeypatch.setattr(mudabench, "__file__", str(tmp_path / "mudabench/__init__.py"))  # nor is there a .git
    for name in ("_versions", "_commit"):
        monkeypatch.setattr(provenance, name, getattr(provenance, name).__wrapped__)


def test_a_run_records_the_version_that_the_command_prints(features, results):
    printed = cli("--version")
    assert printed.exit_code == 0
    mudabench.run(protocol="source-combine", method="source-only", dataset=features, steps=1, seed=0, quiet=True)
    environment = json.loads(next(results.glob("runs/*/run.json")).read_bytes())["environment"]
    assert environment["versions"]["mudabench"] == printed.stdout.split()[-1] != "unknown"
    assert environment["commit"] is None


def test_a_published_backbone_is_looked_up(monkeypatch):
    monkeypatch.setattr(backbones, "_choice", lambda origin: backbones.BackboneChoice(name=origin.name, side=224))
    assert backbones.resolve_pretrained("resnet50.tv_in1k").name == "resnet50.tv_in1k"
