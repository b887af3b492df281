"""Each kind of addition, made here on the spot, breaks neither a user's plug-in nor a stored run."""

import ast
import dataclasses
import json
import shlex
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from pydantic import Field, create_model

import mudabench
from making import cli, mentions
from mudabench.core.names import TRACKS, TRAINS_BACKBONE
from mudabench.execution.job import Execution
from mudabench.execution.saved_model import ModelCard
from mudabench.interface import registry
from mudabench.interface.schedule import SourceBatch, TargetBatch
from mudabench.methods.dan import DAN
from mudabench.modalities import recipes
from mudabench.planning import settings as planning_settings
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.planning.suites import load_suite
from mudabench.store import formats
from mudabench.store.formats import Stored, Versioned
from mudabench.store.record import Curves, RunRecord
from mudabench.store.results import read_results
from mudabench.store.spec import Recipe, RunSpec
from mudabench.training import configs
from mudabench.training.tensor_files import encode_tensors, read_tensors
from reading import leaderboard

pytestmark = pytest.mark.usefixtures("own_registry", "users_folder")

RELEASE = Path(__file__).with_name("format1")
REPORT = (
    pd.read_csv(RELEASE / "report.csv").drop_duplicates("run_id").query("status == 'done' and dataset == 'features'")
)
SHOT_ID, DAN_ID = (
    REPORT.query(f"method == '{m}' and protocol == 'source-combine'").run_id.item() for m in ("shot", "dan")
)
RUN = shlex.split("run --dataset features --protocol source-combine --target c --seed 0 --steps 8 --device cpu")
RUN += ["--set", "normalize=backbone"]  # as the stored runs have it
THEIR_RUN = [*RUN, "--plugin", "plugin.py", "--method", "shot", "--set", "warmup=3"]


@pytest.fixture
def users_folder():
    shutil.copytree(RELEASE / "features", "features")
    shutil.copy(RELEASE / "plugin.py", "plugin.py")


def run_ids():
    return {path.name for path in Path("results").glob("runs/*")}


def add_built_in(name):
    registry._built_ins.pop(name, None)
    mudabench.register(name)(type("Later", (DAN,), {"__module__": DAN.__module__, "title": "Later"}))


def test_a_plugin_keeps_a_name_that_a_built_in_method_takes_later():
    add_built_in("shot")
    assert cli(*RUN, "--method", "shot", "--protocol", "multi-source", "--save-model").exit_code == 0
    [built_in] = run_ids()

    result = cli(*THEIR_RUN, "--seed", 0)
    assert result.stderr.count("Warning") == result.stderr.count("The plug-in is used") == 1
    assert run_ids() == {built_in, SHOT_ID}
    codes = mudabench.load_results().groupby("run_id").code.first()
    assert codes[built_in] == "built-in v1"
    assert set(leaderboard()) == {"Later (built-in)", f"SHOT (warmup=3, {codes[SHOT_ID]})"}
    folder = Path("results/runs", built_in)
    assert mudabench.predict(folder, "features/c.npz", plugins=["plugin.py"]).equals(mudabench.predict(folder))


def test_a_plugins_model_is_not_given_to_its_built_in_namesake():
    add_built_in("shot")
    assert "Load it with --plugin" in cli("predict", RELEASE / "results/runs" / SHOT_ID, "features/c.npz").stderr


@pytest.mark.parametrize("name", ["bn-only", "DANN", "coral", "source-only"])
def test_a_plugin_cannot_take_the_name_of_a_control_or_an_alias(name):
    with pytest.raises(mudabench.MudabenchError, match=r"already used.*built-in"):
        mudabench.register(name)(type("Mine", (mudabench.DeepMethod,), {}))


def test_a_plugin_may_take_the_name_of_any_other_built_in_method():
    mine = mudabench.register("dan")(type("Mine", (DAN,), {}))
    assert registry.find_method("dan").method is mine
    assert "The plug-in is used" in registry.find_method("dan").warnings[0]


@pytest.mark.parametrize("key", ["weight_decay", "recipe.weight_decay"])
def test_a_search_leaves_alone_the_recipes_setting_only_if_the_name_reaches_the_recipe(key):
    config = create_model("Config", __base__=DAN.Config, weight_decay=(float, 0.0))
    mudabench.register("mine")(type("Mine", (DAN,), {"Config": config}))
    options = {"dataset": "features", "protocol": "source-combine", "search": 2, "settings": {key: 0.1}}
    for method, reaches_recipe in (("dan", True), ("mine", key != "weight_decay")):
        spec = make_plan([Request.parse(options | {"method": method})], Execution(), torch.device("cpu")).jobs[-1].spec
        assert (spec.recipe.weight_decay == 0.1) == reaches_recipe
        assert ("recipe.weight_decay" in spec.trial.ranges) != reaches_recipe


@pytest.fixture
def recipe_with_warmup(monkeypatch):
    later = create_model("Recipe", __base__=Recipe, warmup=(int, 0))
    for module in (planning_settings, recipes, configs):
        monkeypatch.setattr(module, "Recipe", later)


@pytest.mark.usefixtures("recipe_with_warmup")
@pytest.mark.parametrize(
    ("methods", "settings", "of_plugin", "of_recipe"),
    [
        ("shot", "warmup = 3", 3, 0),
        ("dan,shot", "warmup = 3", 3, 0),
        ("dan,shot", "recipe.warmup = 5", 2, 5),
        ("shot", '"recipe.warmup" = 5, warmup = 3', 3, 5),
        ("dan", "warmup = 5", None, 5),
    ],
)
def test_a_plugin_keeps_a_setting_that_the_recipe_takes_later(methods, settings, of_plugin, of_recipe):
    shared = 'dataset = "features"\nprotocol = "source-combine"\ntarget = "c"\nseed = 0\nsteps = 8'
    Path("suite.toml").write_text(
        f'{shared}\nmethod = "{methods}"\nsettings = {{ {settings}, normalize = "backbone" }}'
    )
    jobs = make_plan(load_suite("suite.toml").requests, Execution(plugins=["plugin.py"]), torch.device("cpu")).jobs
    assert {job.spec.recipe.warmup for job in jobs} == {of_recipe}
    assert jobs[-1].spec.method.config.get("warmup") == of_plugin
    if of_recipe:
        key = "recipe.warmup" if "shot" in methods else "warmup"
        assert all(f"--set {key}=5" in job.description.command for job in jobs)
    else:
        assert {job.run_id for job in jobs} <= {SHOT_ID, DAN_ID}


def test_a_recipe_setting_means_the_same_with_and_without_its_prefix():
    assert cli(*RUN, "--method", "dan", "--set", "recipe.lr=0.02").exit_code == 0
    assert "already stored" in cli(*RUN, "--method", "dan", "--set", "lr=0.02").stderr
    assert "set twice" in cli(*RUN, "--method", "dan", "--set", "lr=0.02", "--set", "recipe.lr=0.03").stderr
    assert "Unknown recipe setting 'weight'" in cli(*RUN, "--method", "dan", "--set", "recipe.weight=1").stderr


def test_a_setting_added_to_a_built_in_method_renames_no_run_at_its_default(monkeypatch):
    added = Field(default=5, exclude_if=lambda value: value == 5)
    monkeypatch.setattr(DAN, "Config", create_model("Config", __base__=DAN.Config, kernels=(int, added)))
    assert cli(*RUN, "--method", "dan", "--set", "kernels=5,7", "--save-model").exit_code == 0
    assert len(run_ids() - {DAN_ID}) == len(run_ids()) - 1 == 1
    assert set(leaderboard()) == {"DAN", "DAN (kernels=7)"}
    [later] = run_ids() - {DAN_ID}
    monkeypatch.setattr(DAN, "Config", DAN.Config.__base__)
    assert "newer dan" in cli("predict", Path("results/runs", later), "features/c.npz").stderr


def test_no_built_in_method_shares_a_setting_with_the_recipe():
    for settings in mudabench.list_methods().settings:
        assert not set(settings) & set(Recipe.model_fields)


def test_a_field_added_to_a_public_record_is_optional_and_keyword_only():
    required = {
        mudabench.Batch: "sources target_batch progress",
        mudabench.Context: "num_classes source_classes target_size input_shape steps batch_size new_backbone",
        mudabench.Optimizer: "kind trains",
        mudabench.Phase: "steps updates",
        mudabench.SourceFeatures: "x y",
        mudabench.TrainingData: "target_batches source_batches report_pseudo_labels",
        mudabench.Update: "loss",
        SourceBatch: "x y",
        TargetBatch: "x index",
    }
    for record, names in required.items():
        assert all(field.kw_only for field in dataclasses.fields(record))
        record(**dict.fromkeys(names.split()))


def stored_classes(model):
    names = {model.__name__, *model.model_json_schema()["$defs"]}
    return [each for each in (*Stored.__subclasses__(), *Versioned.__subclasses__()) if each.__name__ in names]


def test_all_that_was_added_to_format_1_has_a_default_and_no_choice_was_taken_away():
    released = json.loads((RELEASE / "fields.json").read_bytes())
    models = {model for top in (RunRecord, Curves, ModelCard) for model in stored_classes(top)}
    assert len(models) >= len(released)
    for model in models:
        if (first := released.get(model.__name__.replace("EvalPoint", "Checkpoint"))) is None:
            continue  # it is reached through an added field
        assert {name for name, field in model.model_fields.items() if field.is_required()} == set(first)
        properties = model.model_json_schema()["properties"]
        for name, choices in first.items():
            if name != "shift":
                assert set(properties[name].get("enum", ())) >= set(choices or ())
    spec = json.loads((RELEASE / "results/runs" / DAN_ID / "run.json").read_bytes())["spec"]
    for shift in released["RunSpec"]["shift"]:  # a condition checks its own values
        assert RunSpec.model_validate(spec | {"shift": shift}).shift == shift


def test_runs_bundles_and_models_are_written_in_the_newest_format():
    assert cli(*THEIR_RUN, "--save-model").exit_code == 0
    folder = Path("results/runs", SHOT_ID)
    texts = (folder / "run.json").read_bytes(), read_tensors(folder / "model.safetensors", "mudabench")[1]
    assert [json.loads(text)["schema_version"] for text in texts] == [formats.NEWEST_FORMAT] * 2
    mudabench.write_bundle("now.zip", results_dir=RELEASE / "results")
    with zipfile.ZipFile("now.zip") as archive:
        assert json.loads(archive.read("manifest.json"))["format"] == formats.NEWEST_FORMAT


def test_a_newer_file_is_called_newer_and_is_not_overwritten(caplog):
    def newer(text, number="schema_version"):
        return json.dumps(json.loads(text) | {number: formats.NEWEST_FORMAT + 1, "unheard_of": True})

    folder = shutil.copytree(RELEASE / "results", "results") / Path("runs", DAN_ID)
    (folder / "run.json").write_text(record := newer((folder / "run.json").read_bytes()))
    tensors, card = read_tensors(folder / "model.safetensors", "mudabench", needs_checksum=False)
    (folder / "model.safetensors").write_bytes(encode_tensors(tensors, "mudabench", newer(card)))
    with zipfile.ZipFile(RELEASE / "bundle.zip") as old, zipfile.ZipFile("newer.zip", "w") as new:
        new.writestr("manifest.json", newer(old.read("manifest.json"), "format"))

    commands = [["status"], ["predict", folder], ["predict", folder, "features/c.npz"], ["verify", "newer.zip"]]
    messages = [cli(*command).output for command in (*commands, [*RUN, "--method", "dan"])]
    for message in (*messages, *read_results("results").left_out):
        assert mentions(message, "newer", "mudabench")
        assert "damaged" not in message
    assert "Left out" in caplog.text
    assert (folder / "run.json").read_text() == record


def test_a_track_decides_only_whether_the_backbone_trains_and_no_code_asks_for_its_name():
    assert tuple(TRAINS_BACKBONE) == TRACKS
    package = Path(mudabench.__file__).parent

    def names_a_track(path):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        return any(isinstance(node, ast.Constant) and node.value in TRACKS for node in nodes)

    naming = filter(names_a_track, package.rglob("*.py"))
    places = {path.relative_to(package).as_posix() for path in naming}
    declaring = ("methods/", "interface/base.py")  # a method lists its tracks
    assert {place for place in places if not place.startswith(declaring)} == {"core/names.py"}
