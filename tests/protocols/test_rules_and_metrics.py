"""Rules and metrics of one's own, and the built-in ones that are made the same way."""

import importlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy, hmean
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, f1_score, recall_score

import mudabench
from making import cli, feature_files, mentions, store_run, stored_predictions
from mudabench.plugins.rules import rule_digests
from mudabench.protocols.clustering import adjusted_mutual_information, k_means
from mudabench.protocols.metrics import METRICS
from mudabench.protocols.rules import RULES
from mudabench.store.folder import RunFolder
from mudabench.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("own_registry")
MANUAL = (Path(__file__).parents[2] / "docs/statistics.md").read_text(encoding="utf-8")
SND, WORST_CLASS = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
SMALL = {"protocol": "source-combine", "target": "c", "steps": 40, "seeds": 2, "quiet": True}


def answers(seed, classes, size=60):
    random = np.random.default_rng(seed)
    labels = random.choice(classes, size, p=random.dirichlet(np.ones(classes)))
    return labels, np.where(random.random(size) < random.random(), labels, random.integers(classes, size=size))


def table_of(**options):
    tables = json.loads(mudabench.write_report(format="json", **options))["tables"]
    return next(table for table in tables if table["kind"] == "leaderboard")


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_the_scores_agree_with_scikit_learn(seed, classes):
    labels, predicted = answers(seed, classes)
    assert METRICS["macro-f1"].measure(labels, predicted) == pytest.approx(
        100 * f1_score(labels, predicted, average="macro")
    )
    if len(present := np.unique(labels)) > 1:
        *known, unknown = recall_score(labels, predicted, labels=present, average=None)
        assert METRICS["h-score"].measure(labels, predicted) == pytest.approx(100 * hmean([np.mean(known), unknown]))
        expected = adjusted_mutual_info_score(labels, predicted)
        assert adjusted_mutual_information(labels, predicted) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("clusters", [2, 7, 31])
def test_k_means_is_about_as_tight_as_scikit_learns(clusters):
    random = np.random.default_rng(clusters)
    points = 3 * random.standard_normal((clusters, 20))[np.arange(400) % clusters] + random.standard_normal((400, 20))
    found = k_means(points.astype(np.float32), clusters)
    inertia = sum(((points[found == each] - points[found == each].mean(axis=0)) ** 2).sum() for each in set(found))
    assert inertia <= 1.2 * KMeans(clusters, n_init=1, random_state=0).fit(points).inertia_
    assert len(set(k_means(np.ones((9, 3), np.float32), clusters))) == 1


def test_cluster_and_snd_are_what_their_formulas_give(features, results):
    Path("snd.py").write_text(SND)
    seen = []
    mudabench.register_rule("spy")(lambda view: seen.append((view.probabilities.numpy(), view.features.numpy())))
    table = mudabench.run(dataset=features, method="dan", plugins=["snd.py"], **SMALL | {"seeds": 1})
    assert "spy" not in set(table.selection)
    points = RunFolder.of(results, table.run_id[0]).curves().checkpoints
    for point, (p, embedded) in zip(points, seen, strict=True):
        assert (p.shape, embedded.shape) == ((50, 4), (50, 256))
        assert point.scores["cluster"] == pytest.approx(adjusted_mutual_info_score(p.argmax(1), k_means(embedded, 4)))
        unit = p / np.linalg.norm(p, axis=1, keepdims=True)
        density = [entropy(softmax(np.delete(unit, i, axis=0) @ unit[i] / 0.05)) for i in range(len(unit))]
        assert point.scores["snd"] == pytest.approx(np.mean(density), rel=1e-4)


def test_a_rule_picks_a_searchs_trial_and_only_the_oracle_follows_the_labels(tmp_path):
    Path("snd.py").write_text(SND)
    picks = {}
    for name in ("true", "permuted"):
        data = feature_files(tmp_path / name)
        if name == "permuted":
            target = dict(np.load(data / "c.npz"))
            np.savez(data / "c.npz", x=target["x"], y=np.random.default_rng(0).permutation(target["y"]))
        options = SMALL | {"seeds": 1, "steps": 100, "settings": {"holdout": 0.1}, "results_dir": f"{name}-runs"}
        table = mudabench.run(dataset=data, method="mcc", search=4, plugins=["snd.py"], **options)
        records = [RunFolder.of(Path(f"{name}-runs"), run).record() for run in table.run_id.unique()]
        picks[name] = {
            rule: [(each.selections[rule].step, each.selections[rule].scores.get(rule)) for each in records]
            for rule in records[0].selections
        }
        best = max(records, key=lambda each: each.selections["snd"].scores["snd"])
        cells = [line[2]["value"] for line in table_of(results_dir=f"{name}-runs", selection="snd")["rows"]]
        assert cells == [records[0].selections["snd"].accuracy, best.selections["snd"].accuracy]
    assert picks["true"].keys() == {"last", "entropy", "im", "bnm", "source-val", "cluster", "snd", "oracle"}
    assert [rule for rule in picks["true"] if picks["true"][rule] != picks["permuted"][rule]] == ["oracle"]


def test_a_rule_changes_neither_training_nor_another_rule(features):
    class Dropped(mudabench.DeepMethod):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.head = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(256, context.num_classes))

        def loss(self, batch):
            source = batch.sources[0]
            return {"fit": torch.nn.functional.cross_entropy(self.head(self.backbone(source.x).pooled), source.y)}

        def predict(self, x):
            return self.head(self.backbone(x).pooled).softmax(dim=1)

        def embed(self, x):
            raise NotImplementedError

    mudabench.register("dropped")(Dropped)
    plain = mudabench.run(dataset=features, method="dropped", results_dir="plain", **SMALL)
    assert set(plain.status) == {"done"} and "cluster" not in set(plain.selection)
    mudabench.register_rule("wild")(lambda view: view.probabilities.mul_(0).sum() + torch.rand(()))
    mudabench.register_rule("total")(lambda view: view.probabilities.sum())
    mudabench.run(dataset=features, method="dropped", results_dir="wild", **SMALL)
    for run in plain.run_id.unique():
        before, after = (RunFolder.of(Path(name), run) for name in ("plain", "wild"))
        assert np.array_equal(before.confidences()["last"], after.confidences()["last"])
        assert after.record().selections["last"].scores["total"] == pytest.approx(50)


def test_a_run_that_lacks_a_rule_is_named_with_a_command_that_mends_it(features, results, caplog):
    mudabench.run(dataset=features, method="source-only,dan", **SMALL)
    before = stored_predictions(results)
    Path("snd.py").write_text(SND)
    assert "--plugin FILE" in cli("table", "dan", "--selection", "snd").stderr
    run = f"run --dataset {features} --protocol source-combine --target c --steps 40 --seeds 2 --plugin snd.py"
    assert mentions(cli(*run.split(), "--method", "dan").stderr, "2", "lack", "snd")
    assert stored_predictions(results) == before

    for lacking in ("dan", "source-only"):
        refused = cli("compare", "dan", "--against", "source-only", "--selection", "snd", "--plugin", "snd.py")
        command = next(line for line in refused.stderr.splitlines() if f"--method {lacking}" in line)
        assert refused.exit_code == 2 and cli(*shlex.split(command)[1:]).exit_code == 0
        notes = " ".join(table_of(selection="snd")["notes"])
        assert ("--method source-only" in notes) == (lacking == "dan")
        caplog.clear()
        mudabench.write_table("dan", selection="snd")  # its test needs the baseline, which it does not name
        assert ("--method source-only" in caplog.text) == (lacking == "dan")
    cli("bundle", "-o", "runs.zip")
    del RULES["snd"]
    assert cli("verify", "runs.zip").exit_code == 0
    assert (
        "selection snd"
        in cli(
            *["compare", "dan", "--against", "source-only", "--selection", "snd", "--results-dir", "runs.zip"]
        ).stdout
    )
    assert "snd" in mudabench.write_report(results_dir="runs.zip")


def test_two_versions_of_a_rule_never_share_a_table(features, results):
    for method, sign, finished in (("source-only", 1, "2001"), ("dan", -1, "2002")):
        mudabench.register_rule("mine")(lambda view, sign=sign: sign * view.mean_entropy)
        for run in mudabench.run(dataset=features, method=method, **SMALL).run_id.unique():
            file = results / "runs" / run / "run.json"
            file.write_text(re.sub(r'"finished": "\d{4}', f'"finished": "{finished}', file.read_text()))
    table = table_of(selection="mine", metric="macro-f1")
    assert [line[2]["text"] == "not recorded" for line in table["rows"]] == [True, False]
    assert mentions(" ".join(table["notes"]), "newest version", "mine")
    assert set(mudabench.load_results().query("selection == 'mine'").method) == {"dan"}


@pytest.mark.parametrize(
    "rule",
    [
        "SETTINGS = {'weights': [1]}\ndef rule(view): return SETTINGS['weights'][0]",
        "def rule(view): return view.num_classes in {1, 3, 5}",
        "import functools\nrule = functools.partial(lambda view, weight: weight, weight=1)",
        "class Rule:\n    def __call__(self, view): return 1\nrule = Rule()",
        "import types\nhelp = types.ModuleType('help')\nhelp.f = lambda: 1\ndef rule(view): return help.f()",
    ],
)
def test_a_rules_version_follows_all_that_it_uses(rule):
    def version(text):
        exec(text, names := {"__name__": "mine"})
        mudabench.register_rule("mine")(names["rule"])
        return rule_digests()["mine"]

    assert version(rule) == version(f"UNUSED = 1\n{rule}") != version(rule.replace("1", "2"))


def test_a_rules_notes_are_no_new_version():
    notes = []
    mudabench.register_rule("mine")(lambda view: notes.append(view))
    before = rule_digests()
    notes.append(1)
    assert rule_digests() == before


def test_a_rule_that_is_edited_during_an_interruption_does_not_mix_its_scores(features, monkeypatch):
    def two_steps(trainer):
        if trainer.history.steps == 2:
            raise KeyboardInterrupt
        step(trainer)

    step, options = Trainer.step, SMALL | {"dataset": features, "method": "dan", "steps": 4, "seeds": 1}
    options["settings"] = {"eval_points": 4}
    mudabench.register_rule("kept")(lambda view: view.mean_entropy)
    mudabench.register_rule("mine")(lambda view: 100 + view.mean_entropy)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", two_steps)
        mudabench.run(checkpoint_every=0, **options)
    mudabench.register_rule("mine")(lambda view: -view.mean_entropy)
    assert {"kept", "mine"} & set(mudabench.run(**options).selection) == {"kept"}
    assert "--force" in cli("table", "dan", "--selection", "mine").stderr


def test_a_rule_that_gave_no_score_is_not_sent_to_be_run_again(features):
    mudabench.register_rule("mute")(lambda view: np.nan)
    mudabench.run(dataset=features, method="dan", **SMALL | {"steps": 2})
    said = cli("table", "dan", "--selection", "mute").stderr
    assert mentions(said, "no evaluation point", "finite score") and "--force" not in said


def test_the_command_finds_a_plugin_outside_the_working_folder(features, tmp_path):
    mudabench.run(dataset=features, method="dan", **SMALL | {"steps": 2})
    (file := tmp_path / "snd.py").write_text(SND)
    table = ("table", "dan", "--selection", "snd", "--plugin", file)
    assert cli(*shlex.split(cli(*table).stderr.splitlines()[-1])[1:]).exit_code == cli(*table).exit_code == 0


@pytest.mark.slow
def test_workers_record_a_rule_that_was_only_imported(features, monkeypatch):
    Path("my_snd.py").write_text(SND)
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.import_module("my_snd")
    assert "snd" in set(mudabench.run(dataset=features, method="dan", workers=2, **SMALL | {"seeds": 1}).selection)


def test_single_best_prefers_a_negative_score_to_none(results):
    for source, status in (("amazon", "done"), ("dslr", "diverged")):
        store_run(results, protocol="single-best", sources=[source], status=status)
    mudabench.register_metric("errors")(lambda labels, predicted: -np.sum(labels != predicted))
    assert table_of(metric="errors")["rows"][0][2]["value"] == -30


def test_a_metric_of_ones_own_is_in_tables_tests_and_the_csv(features, results):
    runs = mudabench.run(dataset=features, method="source-only,dan", **SMALL).query("selection == 'last'")
    Path("mine.py").write_text(WORST_CLASS + "mudabench.register_metric('seed')(lambda y, p: 200 + (y - 1).min())")
    assert "--plugin FILE" in cli("table", "dan", "--metric", "worst-class").stderr
    folders = [RunFolder.of(results, run) for run in runs.run_id]
    worst = [100 * recall_score(f.labels(), f.predictions()["last"][0], average=None).min() for f in folders]

    options = {"metric": "worst-class", "plugins": ["mine.py"]}
    gain = mudabench.compare("dan", against="source-only", **options).gain[0]
    assert gain == pytest.approx(np.mean(worst[2:]) - np.mean(worst[:2]))
    printed = mudabench.write_table("dan", **options)
    assert f"{np.mean(worst[2:]):.1f}" in printed and "the lowest accuracy of any class" in printed
    frame = mudabench.load_results().query("selection == 'last'").set_index("run_id").loc[runs.run_id]
    assert list(frame.worst_class) == pytest.approx(worst)
    assert list(frame.seed) == [0, 1, 0, 1] and set(frame.metric_seed) == {199}
    assert table_of(metric="seed")["rows"][0][2]["value"] == 199


def test_mistakes_in_a_rule_or_a_metric_are_named(features):
    for register, name in ((mudabench.register_rule, "oracle"), (mudabench.register_metric, "Macro-F1")):
        with pytest.raises(mudabench.MudabenchError, match="is a built-in"):
            register(name)(lambda *given: 0)
        with pytest.raises(mudabench.MudabenchError, match="needs a name"):
            register(lambda *given: 0)
    mudabench.run(dataset=features, method="dan", **SMALL)
    mudabench.register_rule("broken")(lambda view: view.labels)
    assert mentions(mudabench.run(dataset=features, method="mcc", **SMALL).error[0], "broken", "AttributeError")
    mudabench.register_metric("nan")(lambda labels, predicted: np.nan)
    assert mentions(cli("table", "dan", "--metric", "nan").stderr, "metric nan", "gave nan")
    assert mentions(cli("table", "dan", "--metric", "h-score").stderr, "needs", "--unknown")
