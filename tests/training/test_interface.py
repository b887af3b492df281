"""What the trainer promises a method: hooks, modes, logged values, and ways to watch a run."""

import copy
import json
import re
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mudabench
from making import cli, cli_process, feature_files, mentions
from mudabench import Logged, Optimizer, Phase, Update, register
from mudabench.launch import progress
from mudabench.methods.dan import DAN
from mudabench.methods.mfsan import MFSAN
from mudabench.report.composition import compose
from mudabench.store.results import read_results
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from mudabench.training.trainer import Trainer
from trainers import small_trainer

pytestmark = pytest.mark.usefixtures("own_registry")

EXAMPLE = (Path(__file__).parents[2] / "methods/entropy_minimization.py").read_text(encoding="utf-8")
TASK = {"protocol": "source-combine", "target": "c", "seed": 0, "steps": 4}


def command(features, method="min-entropy"):
    return "run", "--dataset", features, "--method", method, *(f"--{name}={value}" for name, value in TASK.items())


def plugin(line):
    Path("mine.py").write_text(EXAMPLE.replace("        return {\n", f"        {line}\n        return {{\n"))
    return "--plugin", "mine.py"


@pytest.mark.parametrize("named", [True, False])
def test_parameters_that_a_hook_unfreezes_are_trained_also_after_a_resume(named, tmp_path):
    @register("probe-first")
    class ProbeFirst(DAN):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.backbone.requires_grad_(False)

        def phases(self):
            updates = [Update(loss=self.loss, trains=[self] if named else None)]
            own = [Optimizer(kind="adamw", trains=[self])] * named
            thaw = Phase(steps=3, updates=updates, optimizers=own, before=lambda _: self.backbone.requires_grad_(True))
            return [Phase(steps=3, updates=updates), thaw]

    unbroken, resumed = small_trainer("probe-first"), small_trainer("probe-first")
    weights = [unbroken.method.backbone.layers[0].weight.clone()]

    def watch():
        weights.append(unbroken.method.backbone.layers[0].weight.detach().clone())
        save_checkpoint(unbroken, tmp_path / str(unbroken.history.steps))

    unbroken.train(watch)
    assert [not before.equal(after) for before, after in pairwise(weights)] == [False] * 3 + [True] * 3
    restore_checkpoint(resumed, tmp_path / "4")
    resumed.train()
    torch.testing.assert_close(resumed.method.state_dict(), unbroken.method.state_dict(), rtol=0, atol=0)


def test_each_sources_teacher_stays_in_eval_mode_and_is_the_moving_average_of_its_student():
    modes = set()

    @register("teacher")
    class Teacher(DAN):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.teacher = copy.deepcopy(self).requires_grad_(False).eval()

        def follow(self):
            self.teacher.head.bias.lerp_(self.head.bias, 0.25)

        def loss(self, batch):
            modes.add((self.backbone.training, any(module.training for module in self.teacher.modules())))
            return super().loss(batch)

        def phases(self):
            return [Phase(steps=30, updates=[Update(loss=self.loss)], before=lambda _: None, after_step=self.follow)]

    trainer = small_trainer("teacher", [range(4)] * 2, steps=30)
    models = trainer.method.models
    averages = [model.head.bias.detach().clone() for model in models]

    def average():
        averages[:] = [0.75 * mean + 0.25 * model.head.bias for mean, model in zip(averages, models, strict=True)]

    trainer.train(average)
    assert len(trainer.history.snapshots) == 2
    assert modes == {(True, False)}
    torch.testing.assert_close([model.teacher.head.bias for model in models], averages)


@pytest.mark.parametrize(
    ("in_init", "in_hook", "expected"),
    [
        (lambda self: self.backbone.eval(), lambda self: None, (True, True)),
        (lambda self: self.eval(), lambda self: (self.eval(), self.backbone.eval()), (True, True)),
        (lambda self: self.teacher.eval(), lambda self: None, (True, False)),
        (lambda self: None, lambda self: self.teacher.requires_grad_(False).eval(), (True, False)),
        (lambda self: None, lambda self: self.backbone.requires_grad_(False), (True, True)),
        (lambda self: self.teacher.eval(), lambda self: self.teacher.train(), (True, True)),
        (lambda self: None, lambda self: setattr(self, "teacher", copy.deepcopy(self.backbone)), (True, False)),
    ],
    ids=["shapes tried", "habit", "teacher", "teacher by hook", "only frozen", "back to training", "new teacher"],
)
def test_eval_mode_lasts_where_it_is_meant_and_not_where_it_was_left_behind(in_init, in_hook, expected):
    modes = set()

    @register("modes")
    class Modes(DAN):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.teacher = copy.deepcopy(self.backbone)
            in_init(self)

        def loss(self, batch):
            modes.add((self.backbone.layers[1].training, self.teacher.layers[1].training))
            return super().loss(batch)

        def phases(self):
            return [Phase(steps=22, updates=[Update(loss=self.loss)], before=lambda _: in_hook(self))]

    trainer = small_trainer("modes", steps=22)
    trainer.train()
    assert modes == {expected}
    assert not any("eval" in vars(module) for module in trainer.method.modules())


def test_a_hook_repeats_from_its_phases_start():
    calls = []

    @register("rounds")
    class Rounds(DAN):
        def phases(self):
            updates = [Update(loss=self.loss)]
            repeated = Phase(
                steps=7, updates=updates, before=lambda _: calls.append(trainer.history.steps), before_every=3
            )
            return [Phase(steps=2, updates=updates), repeated]

    trainer = small_trainer("rounds")
    trainer.train()
    assert calls == [2, 5, 8]


def test_a_logged_value_is_stored_apart_and_changes_no_result(features, results, monkeypatch):
    def outcome():
        mudabench.run(method="dan", dataset=features, force=True, **TASK)
        [run] = read_results(results).runs
        return run.record, run.curves

    def with_logged(self, batch, loss=DAN.loss):
        undefined = torch.where(batch.progress < 1, torch.nan, 7)
        return loss(self, batch) | {"size": Logged(100 * self.head.weight.abs().sum()), "late": Logged(undefined)}

    plain, plain_curves = outcome()
    monkeypatch.setattr(DAN, "loss", with_logged)
    logging, curves = outcome()
    assert (logging.selections, curves.losses) == (plain.selections, plain_curves.losses)
    assert (len(curves.logged["size"]), curves.logged["late"]) == (4, [(4, 7)])


@pytest.mark.parametrize(
    ("parent", "protocol", "expected"),
    [
        (MFSAN, "multi-source", {"a": 3, "b": 2}),
        (DAN, "multi-source", {"a": 3, "b": 2}),  # a model for each source, whose vector has one value
        (DAN, "source-combine", {"a+b": 4}),
    ],
)
def test_a_logged_vector_is_stored_and_drawn_by_the_sources_names(tmp_path, results, parent, protocol, expected):
    class Counting(parent):
        def __init__(self, config, context):
            super().__init__(config, context)
            self.register_buffer("counts", torch.tensor([len(owned) for owned in context.source_classes]))

        def logging(self, loss, batch):
            return {**loss(batch), "classes": Logged(self.counts), "half": Logged(batch.progress / 2)}

        def phases(self):
            [phase] = super().phases()
            updates = [replace(update, loss=partial(self.logging, update.loss)) for update in phase.updates]
            return [replace(phase, updates=updates)]

    data = feature_files(tmp_path / "data")
    for name, labels in {"a": "wxyw", "b": "yzzz", "c": "wxyz"}.items():
        np.savez(data / f"{name}.npz", x=np.load(data / f"{name}.npz")["x"][:4], y=list(labels))
    mudabench.run(method=Counting, dataset=data, tensorboard="curves", **TASK | {"protocol": protocol})
    stored = read_results(results)
    curves = {source: [(step, count) for step in (1, 2, 3, 4)] for source, count in expected.items()}
    assert stored.runs[0].curves.logged_by_source == {"classes": curves}

    events = EventAccumulator(str(next(Path("curves").iterdir()))).Reload()
    for source, points in curves.items():
        assert [(event.step, event.value) for event in events.Scalars(f"logged/classes/{source}")] == points

    [section] = compose(stored, "last", every_rule=False, with_figures=True).sections
    panels = [figure.panels[0] for figure in section.figures if figure.kind == "losses"]
    drawn = {panel.y_label: {series.label: series.y[-1] for series in panel.series} for panel in panels}
    assert set(drawn.pop("loss")) == set(stored.runs[0].curves.losses)
    assert drawn == {"classes": expected, "half": {"half": 0.5}}


@pytest.mark.parametrize("protocol", ["source-combine", "multi-source"])
def test_a_logged_vector_of_another_length_is_refused(features, protocol):
    class Long(DAN):
        def loss(self, batch):
            return super().loss(batch) | {"pair": Logged(self.head.bias[:2])}

    runs = mudabench.run(method=Long, dataset=features, **TASK | {"protocol": protocol})
    assert mentions(runs.error[0], "'pair'", "scalar", "(1,)")


def test_the_context_has_the_sources_class_names_and_shares_in_training_and_in_a_saved_model(tmp_path, results):
    seen = []

    @register("curious")
    class Curious(DAN):
        def __init__(self, config, context):
            super().__init__(config, context)
            seen.append((context.class_names, context.source_shares))

    data = feature_files(tmp_path / "data")
    for name, labels in {"a": "xxxy", "b": "yzzzzzzz", "c": "wxyz"}.items():
        np.savez(data / f"{name}.npz", x=np.load(data / f"{name}.npz")["x"][: len(labels)], y=list(labels))
    pooled = mudabench.run(method="curious", dataset=data, save_model=True, **TASK)
    mudabench.predict(results / "runs" / pooled.run_id[0], data / "c.npz")
    mudabench.run(method="curious", dataset=data, **TASK | {"protocol": "multi-source"})
    assert seen == [
        *[(("x", "y", "z"), ((3 / 12, 2 / 12, 7 / 12),))] * 2,
        (("x", "y"), ((0.75, 0.25),)),
        (("y", "z"), ((0.125, 0.875),)),
    ]


def test_features_have_no_strong_view():
    @register("strong")
    class Strong(DAN):
        def phases(self):
            return [Phase(steps=self.context.steps, updates=[Update(loss=self.loss, strong_target=True)])]

    assert re.search("frozen track.*features have no strong view", cli("check-method", "strong").stderr)


def test_the_progress_shows_the_mean_of_the_last_updates_sums(features, results, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", -1)
    shown = re.search(r"4/4, loss ([\d.]+)", cli(*command(features, "dan")).stderr)[1]
    losses = read_results(results).runs[0].curves.losses
    assert float(shown) == pytest.approx(sum(value for term in losses.values() for _, value in term) / 4, rel=0.01)


def test_tensorboard_gets_the_stored_curves_once_and_the_losses_before_the_run_ends(features, results, monkeypatch):
    def scalars():
        [folder] = Path("curves").iterdir()
        events = EventAccumulator(str(folder)).Reload()
        return {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}

    shared = "\n".join(f"{name} = {json.dumps(value)}" for name, value in TASK.items())
    Path("suite.toml").write_text(f'{shared}\ndataset = "{features}"\nmethod = "dan"\ntensorboard = "curves"')
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self, step=Trainer.step: 1 / (2 - self.history.steps) and step(self))
        assert cli("sweep", "suite.toml").exit_code == 1
    assert scalars()["loss/mmd"][0][0] == 1

    assert cli("sweep", "suite.toml").exit_code == 0
    curves = read_results(results).runs[0].curves
    expected = {f"loss/{name}": points for name, points in curves.losses.items()}
    expected |= {f"score/{rule}": [(4, score)] for rule, score in curves.checkpoints[0].scores.items()}
    expected["accuracy"] = [(4, curves.checkpoints[0].accuracy)]
    torch.testing.assert_close(scalars(), expected, rtol=1e-6, atol=0)


def test_debug_adds_the_traceback(features):
    broken = (*command(features), *plugin("1 / 0"))
    assert "Traceback" not in cli(*broken).stderr
    assert re.search(r'Traceback.*mine.py", line \d+, in loss', cli(*broken, "--debug").stderr, re.DOTALL)


@pytest.mark.slow
def test_a_breakpoint_answers_and_quitting_it_is_an_interruption(features, results):
    stopping = (*command(features), *plugin("breakpoint()"), "--workers", 2)
    result = cli_process(*stopping, "--debug", input="p tuple(batch.source.x.shape)\nq\ny\n")
    assert "(32, 12)" in result.stdout
    assert "Interrupted" in result.stderr
    assert "Traceback" not in result.stderr
    assert list(mudabench.status().state) == ["missing"]


@pytest.mark.slow
def test_a_breakpoint_in_a_worker_asks_for_debug(features):
    assert "run with --debug" in cli(*command(features), *plugin("breakpoint()"), "--workers", 2).stderr


def test_a_caption_names_the_recipes_optimiser_and_each_methods_own(features):
    settings = {"optimizer": "adamw", "lr": 0.001, "warmup": 2}
    mudabench.run(
        method="dan,dctn", dataset=features, settings=settings, **TASK | {"protocol": "multi-source", "steps": 40}
    )
    caption = json.loads(mudabench.write_report(format="json"))["tables"][0]["caption"]
    own = "except for what a method trains with its own optimiser (DCTN: adam lr="
    assert f"AdamW at learning rate 0.001 (warmup=2), {own}" in caption
