"""A registered backbone takes any modality, with or without pretrained weights."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import mudabench
from making import mentions
from mudabench.core.errors import MudabenchError

pytestmark = pytest.mark.usefixtures("own_registry")

PLUGIN = """
import math
from torch import nn
from mudabench import register
from mudabench.nn import Backbone, Features

@register("mine")
class Mine(Backbone):
    modality = "{modality}"
    pretrained = {pretrained}
    side = 6

    def __init__(self, {arguments}):
        super().__init__()
        self.layer = nn.Linear({width}, 16)

    def forward(self, x):
        return Features.of(self.layer(x.flatten(1)).relu())
"""
SHAPES = {"features": (24,), "signals": (2, 12), "images": (6, 6)}
Y = np.arange(16) % 2


def sites(modality):
    random = np.random.default_rng(0)
    shape = (len(Y), *SHAPES[modality])
    levels = 40 + 150 * Y.reshape(-1, *[1] * (len(shape) - 1))
    return {site: ((levels + random.integers(30, size=shape)).astype(np.uint8), Y) for site in "abc"}


def run(data_modality, modality, pretrained, arguments=None, **options):
    if arguments is None:
        arguments = "" if pretrained else "input_shape"
    width = "math.prod(input_shape)" if arguments else 24
    plugin = PLUGIN.format(modality=modality, pretrained=pretrained, arguments=arguments, width=width)
    Path("mine.py").write_text(plugin)
    data = {"dataset": sites(data_modality), "data_settings": {"arrays": data_modality}, "target": "c"}
    task = {"protocol": "source-combine", "method": "source-only", "seeds": 1, "steps": 15, "quiet": True}
    runs = mudabench.run(**data, **task | options, backbone="mine", plugins=["mine.py"], save_model=True)
    assert set(runs.status) == {"done"}, runs.error[0]
    return [Path("results/runs", run_id) for run_id in runs.run_id.unique()]


@pytest.mark.parametrize(
    ("modality", "pretrained", "track"),
    [
        ("signals", False, None),
        ("features", False, None),
        ("images", False, None),
        ("signals", True, "frozen"),
        ("features", True, "frozen"),
        ("signals", True, "full"),
    ],
)
def test_it_trains_and_its_model_predicts(modality, pretrained, track):
    [folder] = run(modality, modality, pretrained, track=track, settings={"lr": 0.01})
    stored = mudabench.predict(folder)
    assert list(stored.predicted) == list(map(str, Y))
    again = mudabench.predict(folder, sites(modality)["c"][0], plugins=["mine.py"])
    np.testing.assert_allclose(again.confidence, stored.confidence, atol=1e-4)
    assert any(name.endswith("layer.weight") for name in load_file(folder / "model.safetensors"))


@pytest.mark.parametrize("pretrained", [False, True])
def test_only_a_pretrained_network_starts_alike_for_every_seed(pretrained):
    options = {"seeds": 2, "steps": 1, "track": "full", "settings": {"backbone_lr_scale": 0}}
    folders = run("signals", "signals", pretrained, **options)
    first, second = (load_file(each / "model.safetensors")["method.backbone.layer.weight"] for each in folders)
    assert np.array_equal(first, second) == pretrained


@pytest.mark.parametrize("modality", SHAPES)
def test_a_method_can_be_checked_on_it(modality):
    plugin = PLUGIN.format(modality=modality, pretrained=False, arguments="input_shape", width="math.prod(input_shape)")
    Path("mine.py").write_text(plugin)
    checks = mudabench.check_method("source-only", plugins=["mine.py"], backbone="mine")
    assert "full track, meta device" in set(checks.check)


def test_other_code_is_another_run_and_cannot_load_the_model():
    [before] = run("features", "features", False)
    [after] = run("features", "features", False, arguments="input_shape, unused=1")
    assert before != after
    with pytest.raises(MudabenchError, match="has changed"):
        mudabench.load_model(before, plugins=["mine.py"])


@pytest.mark.parametrize(
    ("arguments", "options", "facts"),
    [
        (("signals", "features", False), {}, ["mine", "features", "signals"]),
        (("signals", "signals", False), {"track": "frozen"}, ["mine", "--track full"]),
        (("signals", "signals", True, "input_shape"), {}, ["Mine", "pretrained = False"]),
    ],
)
def test_a_backbone_that_does_not_fit_is_refused(arguments, options, facts):
    with pytest.raises(MudabenchError) as refusal:
        run(*arguments, **options)
    assert mentions(str(refusal.value), *facts)
