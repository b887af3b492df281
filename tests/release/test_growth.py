"""Each kind of addition, made here on the spot, breaks neither a released plug-in nor a stored run."""

import dataclasses
import json
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from pydantic import create_model

import mudabench
from making import cli
from mudabench.core.names import TRACKS
from mudabench.execution.job import Execution
from mudabench.execution.saved_model import ModelCard
from mudabench.inputs import TRACK_INPUTS, recipes
from mudabench.interface import registry
from mudabench.interface.released import FIRST_SETTINGS
from mudabench.interface.schedule import SourceBatch, TargetBatch
from mudabench.methods.dan import DAN
from mudabench.planning import settings as planning_settings
from mudabench.planning.plan import make_plan
from mudabench.planning.suites import load_suite
from mudabench.store import formats
from mudabench.store.formats import Stored, Versioned
from mudabench.store.record import Curves, RunRecord
from mudabench.store.results import read_results
from mudabench.store.spec import Recipe
from mudabench.training import configs
from mudabench.training.tensor_files import encode_tensors, read_tensors
from reading import leaderboard
from surface import RELEASED_AS

pytestmark = pytest.mark.usefixtures("own_registry", "users_folder")

RELEASE = Path(__file__).with_name("release1")
REPORT = pd.read_csv(RELEASE / "report.csv").drop_duplicates("run_id").query("status == 'done'")
SHOT_ID, DAN_ID = (
    REPORT.query(f"method == '{m}' and protocol == 'source-combine'").run_id.item() for m in ("shot", "dan")
)
RUN = shlex.split("run --dataset features --protocol source-combine --target c --seed 0 --steps 8 --device cpu")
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


@pytest.mark.parametrize("name", ["dan", "DANN", "coral", "source-only"])
def test_the_names_of_release_1_stay_reserved(name):
    with pytest.raises(mudabench.MudabenchError, match="already used by a built-in method"):
        mudabench.register(name)(type("Mine", (mudabench.DeepMethod,), {}))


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
    Path("suite.toml").write_text(f'{shared}\nmethod = "{methods}"\nsettings = {{ {settings} }}')
    jobs = make_plan(load_suite("suite.toml").requests, Execution(plugins=["plugin.py"]), torch.device("cpu")).jobs
    assert {job.spec.recipe.warmup for job in jobs} == {of_recipe}
    assert jobs[-1].spec.method.config.get("warmup") == of_plugin
    if of_recipe:
        assert all("--set recipe.warmup=5" in job.description.command for job in jobs)
    else:
        assert {job.run_id for job in jobs} <= {SHOT_ID, DAN_ID}


def test_the_prefix_reaches_the_recipes_first_settings_too():
    assert cli(*RUN, "--method", "dan", "--set", "recipe.lr=0.02").exit_code == 0
    assert "already stored" in cli(*RUN, "--method", "dan", "--set", "lr=0.02").stderr
    assert "set twice" in cli(*RUN, "--method", "dan", "--set", "lr=0.02", "--set", "recipe.lr=0.03").stderr
    assert "Unknown recipe setting 'weight'" in cli(*RUN, "--method", "dan", "--set", "recipe.weight=1").stderr


def test_a_setting_added_to_a_built_in_method_renames_no_run_at_its_default(monkeypatch):
    monkeypatch.setattr(DAN, "Config", create_model("Config", __base__=DAN.Config, kernels=(int, 5)))
    assert cli(*RUN, "--method", "dan", "--set", "kernels=5,7", "--save-model").exit_code == 0
    assert len(run_ids() - {DAN_ID}) == len(run_ids()) - 1 == 1
    assert set(leaderboard()) == {"DAN", "DAN (kernels=7)"}
    [later] = run_ids() - {DAN_ID}
    monkeypatch.setattr(DAN, "Config", DAN.Config.__base__)
    assert "made by a newer dan" in cli("predict", Path("results/runs", later), "features/c.npz").stderr


def test_every_built_in_method_has_its_first_settings_listed_and_shares_none_with_the_recipe():
    settings = dict(mudabench.list_methods()[["name", "settings"]].values)
    assert set(settings) == set(FIRST_SETTINGS)
    for name, own in settings.items():
        assert set(FIRST_SETTINGS[name]) <= set(own)
        assert not set(own) & set(Recipe.model_fields)


SHARED_NAMES = {"Config", "title", "citation", "version", "protocols", "tracks", "config", "context", "predict"}
DEEP_NAMES = {"multi_source", "joint_batch_norm", "backbone", "loss", "phases", "before_prediction", "embed"}


@pytest.mark.parametrize(("name", "released"), [("shot", DEEP_NAMES), ("graph-ridge", {"fit"})])
def test_the_harness_uses_no_name_on_a_method_that_release_1_did_not(name, released, monkeypatch):
    """So a plug-in may use any other name for its own ends. New hooks go on the keyword-only records."""
    mudabench.list_methods(plugins=["plugin.py"])
    method, used = registry.find_method(name).method, set()

    def watched(real):
        def call(self, attribute, *value):
            if sys._getframe(1).f_globals["__name__"].startswith("mudabench."):
                used.add(attribute)
            return real(self, attribute, *value)

        return call

    for hook in ("__getattribute__", "__setattr__"):
        monkeypatch.setattr(method, hook, watched(getattr(method, hook)), raising=False)
    extras = ("--save-model", "--save-embeddings", "--checkpoint-every", 0)
    assert cli(*RUN, "--plugin", "plugin.py", "--method", name, *extras).exit_code == 0
    assert {"predict", "context"} <= used
    used |= {key for base in method.__mro__ if base.__module__.startswith("mudabench.") for key in vars(base)}
    own = {key for key in used - set(dir(torch.nn.Module())) if not key.startswith("__")}
    assert own <= SHARED_NAMES | released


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
        if (first := released.get(RELEASED_AS.get(model.__name__, model.__name__))) is None:
            continue  # it is reached through an added field
        assert model.first_fields() == set(first)
        properties = model.model_json_schema()["properties"]
        for name, choices in first.items():
            assert set(properties[name].get("enum", ())) >= set(choices or ())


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
    tensors, card = read_tensors(folder / "model.safetensors", "mudabench")
    (folder / "model.safetensors").write_bytes(encode_tensors(tensors, "mudabench", newer(card)))
    with zipfile.ZipFile(RELEASE / "bundle.zip") as old, zipfile.ZipFile("newer.zip", "w") as new:
        new.writestr("manifest.json", newer(old.read("manifest.json"), "format"))

    commands = [["status"], ["predict", folder], ["predict", folder, "features/c.npz"], ["verify", "newer.zip"]]
    messages = [cli(*command).output for command in (*commands, [*RUN, "--method", "dan"])]
    for message in (*messages, *read_results("results").left_out):
        assert "is newer than this mudabench" in message
        assert "damaged" not in message
    assert "Left out" in caplog.text
    assert (folder / "run.json").read_text() == record


def test_a_track_is_one_class_and_no_other_code_asks_for_its_name():
    assert tuple(TRACK_INPUTS) == TRACKS
    package = Path(mudabench.__file__).parent
    naming = [path for path in package.rglob("*.py") if any(f'"{name}"' in path.read_text("utf-8") for name in TRACKS)]
    places = {path.relative_to(package).as_posix() for path in naming}
    assert {place for place in places if not place.startswith("methods/")} == {"names.py", "inputs/__init__.py"}
