"""Which network `--backbone` gives, against timm itself, and which weights are refused."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

import mudabench
from making import cli, mentions
from mudabench.data.load import load_dataset
from mudabench.modalities import backbones
from mudabench.modalities.choices import toy_inputs
from mudabench.modalities.images.inputs import resolve_backbone
from mudabench.modalities.images.samples import resized_pixels

SMALL = {"resize": 36, "crop": 32}
PLUGIN = """
import torch
from mudabench import register
from mudabench.nn import Backbone, Features

@register("Mine")
class Mine(Backbone):
    side, mean, std = 16, (0.5, 0.5, 0.5), (0.2, 0.2, 0.2)

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(3, 6, 4, stride=4)

    def forward(self, x):
        x = self.layer(x).relu()
        return Features(map=x, pooled=x.mean(dim=(2, 3)))
"""


def weights(name, **arguments):
    torch.manual_seed(0)
    return timm.create_model(name, **arguments).state_dict()


def saved(state, name="weights.safetensors"):
    save_file(state, name)
    return name


def run(tree, backbone, **options):
    options = {"protocol": "source-combine", "method": "dan", "target": "dslr", "seed": 0, "steps": 2} | options
    runs = mudabench.run(dataset=tree, backbone=backbone, quiet=True, **options)
    assert set(runs.status) == {"done"}, runs.error[0]
    return Path("results/runs", runs.run_id[0])


def features_and_pixels(tree, backbone, settings):
    """The frozen track's features, and the pixels that they came from, scaled from 0 to 1."""
    inputs = toy_inputs("frozen", settings, torch.device("cpu"), backbone)
    samples, start = load_dataset(tree).domains[0].train.samples, (settings["resize"] - settings["crop"]) // 2
    crops = resized_pixels(samples, settings["resize"])[:, start:-start, start:-start]
    return torch.tensor(inputs.prediction_array(samples)), torch.tensor(crops).permute(0, 3, 1, 2) / 255


def timms_features(network, pixels):
    config = network.pretrained_cfg
    with torch.no_grad():
        return network.eval()(torchvision.transforms.Normalize(config["mean"], config["std"])(pixels))


def assert_model_stands_alone(folder, tree, **options):
    stored, fresh = mudabench.predict(folder), mudabench.predict(folder, tree / "dslr", **options)
    np.testing.assert_allclose(fresh.confidence, stored.confidence, atol=1e-5)


def test_a_transformer_at_another_size_gives_timms_features(tree):
    file = saved(state := weights("test_vit"))
    ours, pixels = features_and_pixels(tree, f"test_vit={file}", SMALL)
    theirs = timm.create_model("test_vit", dynamic_img_size=True)
    theirs.load_state_dict(state)
    theirs.reset_classifier(0)
    torch.testing.assert_close(ours, timms_features(theirs, pixels), rtol=0, atol=1e-4)


@pytest.mark.parametrize("track", ["full", "frozen"])
def test_a_transformer_at_another_size_trains_and_is_saved(tree, track):
    file = saved(weights("test_vit"))
    folder = run(tree, f"test_vit={file}", track=track, settings=SMALL, save_model=True)
    Path(file).unlink()
    assert_model_stands_alone(folder, tree)


@pytest.mark.slow
@pytest.mark.parametrize(
    "backbone", ["vit_small_patch14_dinov2.lvd142m", "hf-hub:timm/vit_small_patch14_dinov2.lvd142m"]
)
def test_dinov2_at_224_gives_timms_features(tree, backbone):
    ours, pixels = features_and_pixels(tree, backbone, {"resize": 256, "crop": 224})
    theirs = timm.create_model(backbone, pretrained=True, num_classes=0, dynamic_img_size=True)
    torch.testing.assert_close(ours, timms_features(theirs, pixels), rtol=0, atol=1e-4)


def test_a_size_that_the_network_cannot_take_is_refused_and_a_narrow_crop_pointed_out(tree, results):
    command = ["run", "--dataset", tree, "--protocol", "source-combine", "--method", "dan", "--steps", 1, "--seeds", 1]
    command += ["--backbone", f"test_vit={saved(weights('test_vit'))}", "--track", "frozen"]
    refused = cli(*command, "--set", "crop=8")
    assert (refused.exit_code, results.exists()) == (2, False)
    assert mentions(refused.stderr, "test_vit", "8 pixels")
    assert "add --set resize=37" in cli(*command, "--set", "crop=32").stderr


@pytest.mark.parametrize(
    ("name", "state", "cause"),
    [
        (
            "resnet10t",
            lambda: {"junk": torch.ones(3)},
            r"lacks \d+ of the network's \d+ tensors: conv1.0.weight.*it has junk",
        ),
        ("resnet10t", lambda: {f"encoder.{k}": v for k, v in weights("resnet10t").items()}, "it has encoder."),
        (
            "resnet10t",
            lambda: {k: v for k, v in weights("resnet10t").items() if k != "bn1.bias"},
            "lacks 1 .*: bn1.bias",
        ),
        ("test_vit", lambda: weights("test_resnet"), "lacks .*cls_token"),
        ("test_vit", lambda: weights("test_vit", depth=8), "larger network.*blocks.6"),
        ("test_vit", lambda: weights("test_vit", mlp_ratio=2), "other shapes: blocks.0.mlp.fc1.weight"),
        ("test_vit", lambda: weights("test_vit") | {"norm.bias": torch.full((64,), torch.nan)}, "NaN, in norm.bias"),
        ("test_vit", lambda: weights("test_vit", patch_size=8), "patches are 8 pixels wide, not 16"),
        ("alexnet", lambda: weights("test_resnet"), "lacks 14 .*features.0.weight"),
    ],
    ids=["junk", "prefixed", "partial", "other family", "deeper", "narrower", "nan", "other patches", "alexnet"],
)
def test_weights_that_do_not_fit_are_refused_before_training(results, name, state, cause):
    result = cli("run", "--protocol", "source-combine", "--method", "dan", "--backbone", f"{name}={saved(state())}")
    assert (result.exit_code, results.exists()) == (1, False)
    assert re.search(cause, result.stderr)


def test_the_classifier_may_differ_or_be_absent_and_a_foreign_part_gets_a_warning(caplog):
    whole = weights("test_resnet")
    bare = {key: tensor for key, tensor in whole.items() if not key.startswith("fc.")}
    files = [whole, bare, bare | {"fc.weight": torch.ones(7, 96), "fc.bias": torch.ones(7)}]
    digests = {
        resolve_backbone(f"test_resnet={saved(state, f'{i}.safetensors')}", "").digest for i, state in enumerate(files)
    }
    assert (len(digests), caplog.messages) == (1, [])
    assert resolve_backbone(f"test_resnet={saved(bare | {'decoder.bias': torch.ones(2)})}", "").digest in digests
    assert "not used: decoder.bias" in caplog.text


def test_published_weights_are_not_loaded_for_stored_runs_and_a_change_in_them_is_noticed(tree, tmp_path, monkeypatch):
    def new_process(state):
        backbones._network.cache_clear()
        backbones._digest.cache_clear()
        monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", lambda *_, **__: dict(state))

    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "own cache"))
    new_process(state := weights("test_resnet"))
    first = run(tree, "test_resnet", settings=SMALL)
    new_process(None)
    assert run(tree, "test_resnet", settings=SMALL) == first

    new_process(state | {"bn1.bias": state["bn1.bias"] + 1})
    with pytest.raises(AssertionError, match=r"changed.*planned"):
        run(tree, "test_resnet", settings=SMALL, seed=1)
    assert run(tree, "test_resnet", settings=SMALL) != first


@pytest.fixture
def hub_cache():
    """A model as the hub's client leaves it: links to blobs that have no suffix."""

    def make(config, state):
        root = Path("models--me--mine")
        shutil.rmtree(root, ignore_errors=True)
        for folder in ("blobs", "refs", "snapshots/abc"):
            (root / folder).mkdir(parents=True)
        (root / "refs/main").write_text("abc")
        (root / "blobs/1").write_text(json.dumps(config))
        saved(state, root / "blobs/2")
        for blob, name in enumerate(("config.json", "model.safetensors"), 1):
            (root / "snapshots/abc" / name).symlink_to(f"../../blobs/{blob}")
        return root

    return make


@pytest.mark.parametrize("inner", ["", "snapshots/abc", "snapshots/abc/model.safetensors"])
def test_a_models_folder_is_read_with_its_own_config(tree, hub_cache, inner):
    own = {"tag": "ours", "input_size": [3, 32, 32], "mean": [0.1, 0.2, 0.3], "std": [0.9, 0.8, 0.7]}
    config = {"architecture": "test_vit", "model_args": {"depth": 2}, "pretrained_cfg": own}
    root = hub_cache(config, state := weights("test_vit", depth=2, img_size=32))
    assert resolve_backbone(str(root / inner), "").side == 32
    ours, pixels = features_and_pixels(tree, root / inner, SMALL)
    theirs = timm.create_model("test_vit", depth=2, img_size=32, pretrained_cfg_overlay=own)
    theirs.load_state_dict(state)
    theirs.reset_classifier(0)
    torch.testing.assert_close(ours, timms_features(theirs, pixels), rtol=0, atol=1e-4)

    folder = run(tree, root / inner, save_model=True)
    assert run(tree, hub_cache(config | {"pretrained_cfg": own | {"mean": [0, 0, 0]}}, state) / inner) != folder
    shutil.rmtree(root)
    assert_model_stands_alone(folder, tree)


def test_a_folder_with_timms_own_config_names_the_same_runs_as_its_weights_alone(hub_cache):
    usual, state = timm.get_pretrained_cfg("test_resnet").to_dict(), weights("test_resnet")
    by_folder = resolve_backbone(str(hub_cache({"architecture": "test_resnet", "pretrained_cfg": usual}, state)), "")
    by_file = resolve_backbone(f"test_resnet.{usual['tag']}={saved(state)}", "")
    assert (by_folder.name, by_folder.digest) == (by_file.name, by_file.digest)


@pytest.mark.usefixtures("own_registry")
@pytest.mark.slow
def test_a_plugins_backbone_reaches_workers_models_and_the_stored_command(tree):
    Path("mine.py").write_text(PLUGIN)
    options = {"protocol": "multi-source", "method": "mfsan", "plugins": ["mine.py"]}
    folder = run(tree, "mine", workers=2, save_model=True, **options)
    assert_model_stands_alone(folder, tree)
    assert_model_stands_alone(run(tree, "MINE", track="frozen", save_model=True, **options), tree)
    command = json.loads((folder / "run.json").read_bytes())["description"]["command"]
    assert "--plugin mine.py" in command
    assert "already stored" in cli(*shlex.split(command)[1:]).stderr
    assert mudabench.check_method("mfsan", backbone="mine").passed.all()


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("side, mean, std = 16,", "mean, std =", "must declare side"),
        ("Features(map=x, pooled=x.mean(dim=(2, 3)))", "x", "must return Features"),
        ('"Mine"', '"pixels"', "already used by a built-in backbone"),
    ],
)
def test_a_broken_backbone_is_named_with_the_cause(old, new, cause):
    Path("mine.py").write_text(PLUGIN.replace(old, new))
    result = cli("check-method", "dan", "--plugin", "mine.py", "--backbone", "mine")
    assert result.exit_code == 1
    assert re.search(f"mine.py.*{cause}", result.stderr)


@pytest.mark.usefixtures("own_registry")
def test_the_check_runs_on_the_backbone_that_is_named():
    example = (Path(__file__).parents[2] / "methods/entropy_minimization.py").read_text(encoding="utf-8")
    Path("mine.py").write_text(example.replace("self.backbone(x).pooled", "self.backbone(x).map.flatten(1)"))
    command = ("check-method", "min-entropy", "--plugin", "mine.py")
    assert cli(*command).exit_code == 0
    failed = cli(*command, "--backbone", f"test_resnet={saved(weights('test_resnet'))}", "--set", "crop=64")
    assert re.search("full track, 1 source.*cannot be multiplied", failed.stderr)


@pytest.mark.slow
@pytest.mark.usefixtures("own_registry")
def test_the_manuals_transformers_backbone_runs_on_both_tracks(tree):
    pytest.importorskip("transformers")
    page = (Path(__file__).parents[2] / "docs/backbones.md").read_text(encoding="utf-8")
    Path("dino.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    for track in ("frozen", "full"):
        folder = run(tree, "dino", track=track, plugins=["dino.py"], settings={"batch_size": 2}, save_model=True)
        assert_model_stands_alone(folder, tree, plugins=["dino.py"])


class MakesAFile:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize("architecture", ["resnet18", "alexnet"])
def test_a_file_of_weights_cannot_run_code(architecture):
    torch.save({"state_dict": {}, "extra": MakesAFile()}, "weights.pth")
    with pytest.raises(mudabench.MudabenchError, match="does not hold weights"):
        resolve_backbone(f"{architecture}=weights.pth", "sites")
    assert not Path("ran").exists()
