"""What saving says of the data in a model."""

import re
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from making import cli, feature_files

pytestmark = pytest.mark.usefixtures("own_registry")

SOURCE, TARGET = "each source sample", "each target sample"


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return feature_files(tmp_path_factory.mktemp("data") / "sites", sizes=(41, 37, 53), width=44)


def save(sites, method, protocol, *options):
    task = ("--dataset", sites, "--target", "c", "--seeds", 2, "--steps", 6, "--save-model")
    result = cli("run", "--method", method, "--protocol", protocol, *task, *options)
    assert result.exit_code == 0
    [line] = [line for line in result.stderr.splitlines() if line.startswith("A saved model of")]
    return line


@pytest.mark.parametrize(
    ("method", "protocol", "holds"),
    [
        *((name, "source-combine", {SOURCE}) for name in ("nearest-neighbor", "gfk", "tca")),
        ("sgf", "multi-source", {SOURCE}),
        *((name, "multi-source", {TARGET}) for name in ("graph-ridge", "aad", "decision", "dctn", "shot")),
        ("source-only", "multi-source", set()),
    ],
)
def test_every_tensor_with_an_entry_for_each_sample_is_named(sites, results, method, protocol, holds):
    line = save(sites, method, protocol)
    assert {words for words in (SOURCE, TARGET) if words in line} == holds
    tensors = load_file(next(results.glob("runs/*/model.safetensors")))
    per_sample = {name.split(".")[-1] for name, tensor in tensors.items() if {41, 37, 78, 53} & set(tensor.shape)}
    assert {name for names in re.findall(r"sample \((.*?)\)", line) for name in names.split(", ")} == per_sample


def test_a_plugin_declares_nothing_and_all_its_arrays_are_named(sites):
    Path("mine.py").write_text("""
import numpy as np
from mudabench import ShallowMethod, register

@register("mine")
class Mine(ShallowMethod):
    def fit(self, sources, target):
        self.columns, self.few = np.vstack([sources[0].x, target]).T, target[:5]

    def predict(self, x):
        return np.full((len(x), 4), 0.25)
""")
    line = save(sites, "mine", "source-combine", "--plugin", "mine.py")
    assert "each source and target sample (columns)" in line
    assert "may hold samples: few" in line


def test_a_layer_as_wide_as_the_target_is_long_is_not_taken_for_data(tmp_path):
    sites = feature_files(tmp_path / "sites", sizes=(41, 37, 44), width=44)
    assert TARGET not in save(sites, "dan", "source-combine")
