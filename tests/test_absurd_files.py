"""A small file that describes something enormous is refused, with its name."""

import copy
import json
import struct
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import mudabench
from mudabench.data.settings import read_settings
from mudabench.execution.allocation import AllocationLimit
from mudabench.planning.suites import load_suite

NESTED = {
    "arrays": "description = " + "[" * 5000 + "]" * 5000,
    "tables": "description = " + "{a = " * 5000 + "1" + "}" * 5000,
    "key": "description" + ".a" * 5000 + " = 1",
    "quoted key": "description" + ' . "a"' * 5000 + " = 1",
    "heading": "[description" + ".a" * 5000 + "]",
    "both": "description = " + ("{a" + ".a" * 25 + " = ") * 200 + "1" + "}" * 200,
}


@pytest.mark.parametrize("form", NESTED)
def test_toml_that_is_nested_too_deep(form):
    Path("dataset.toml").write_text(NESTED[form])
    for read in (lambda: read_settings(Path()), lambda: load_suite("dataset.toml")):
        with pytest.raises(mudabench.MudabenchError, match=r"dataset\.toml .* nested more than 32 deep"):
            read()


@pytest.fixture(scope="module", params=["source-only", "nearest-neighbor"])
def model(request, features, tmp_path_factory):
    root = tmp_path_factory.mktemp("model")
    options = {"dataset": features, "target": "a", "seed": 0, "steps": 2, "save_model": True, "quiet": True}
    mudabench.run(protocol="source-combine", method=request.param, results_dir=root, **options)
    return next(root.glob("runs/*/model.safetensors"))


def rewritten(model, **changes):
    """With no checksum, as format 1 allows."""
    with safe_open(model, "pt") as file:
        card = json.loads(file.metadata()["mudabench"])
    save_file(load_file(model), "changed.safetensors", {"mudabench": json.dumps(card | changes)})
    return "changed.safetensors"


@pytest.mark.parametrize(
    "changes",
    [
        *({"input_shape": shape} for shape in ([], [0], [-1], [13], [10**12], [10**30], [3, 10**6, 10**6])),
        *({"source_classes": owned} for owned in ([], [[0, 10**9]], [[-1]])),
        {"classes": []},
        {"classes": list("abcdefg")},
        {"classes": ["a"] * 5000, "source_classes": [[0]] * 5000},
        {"origin": "[" * 5000},
        {"origin": json.dumps({"name": "a", "blueprint": {"name": "a", "config": {"input_size": [3, 4000, 4000]}}})},
    ],
    ids=lambda changes: str(changes)[:40],
)
def test_a_card_with_impossible_sizes(model, changes):
    assert mudabench.load_model(rewritten(model), device="cpu").classes
    with pytest.raises(mudabench.MudabenchError, match=r"changed\.safetensors is damaged"):
        mudabench.load_model(rewritten(model, **changes), device="cpu")


def test_a_size_that_would_fit_in_memory_is_refused_before_it_is_made(model):
    with pytest.raises(mudabench.MudabenchError, match="far larger model than it holds"):
        mudabench.load_model(rewritten(model, input_shape=[10**8]), device="cpu")


def test_the_limit_counts_many_small_layers_and_copies():
    layer = torch.nn.Linear(100, 100)
    for make in (lambda: torch.nn.Linear(1, 1), lambda: copy.deepcopy(layer)):
        with pytest.raises(MemoryError), AllocationLimit(10**5):
            [make() for _ in range(100)]


@pytest.mark.parametrize("shape", [[2**40, 2**40], [2**63, 0], [2**62, 2**62, 0]])
def test_a_tensor_with_an_impossible_shape(shape):
    header = json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()
    Path("model").write_bytes(struct.pack("<Q", len(header)) + header)
    with pytest.raises(mudabench.MudabenchError, match="model is damaged"):
        mudabench.load_model("model", device="cpu")
