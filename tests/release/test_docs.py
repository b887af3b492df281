"""The manual's Python and plug-in examples, run as they are printed, and its commands, parsed."""

import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
import torch

import mudabench
from data_making import reviews
from mudabench.cli import main

pytestmark = pytest.mark.usefixtures("own_registry")

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/**/*.md"))]

PHASED = """
@register("phased")
class Phased(Mine):
    phases = phases

    def __init__(self, config, context):
        super().__init__(config, context)
        self.critic = nn.Linear(self.backbone.width, 1)

    def critic_loss(self, batch):
        return {"critic": self.critic(self.backbone(batch.target.x).pooled).square().mean()}

    def source_loss(self, batch):
        return {"classification": cross_entropy(self.head(self.backbone(batch.source.x).pooled), batch.source.y)}

    feature_loss = Mine.loss

    def relabel(self, data):
        data.report_pseudo_labels(torch.cat([self.predict(x).argmax(dim=1) for x in data.target_batches()]))
"""


def blocks(page, language="python"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def run_plugin(*parts, **options):
    Path("mine.py").write_text("\n".join(parts), encoding="utf-8")
    quick = {"protocol": "source-combine", "seed": 0, "steps": 4, "device": "cpu", "quiet": True}
    runs = mudabench.run(plugins=["mine.py"], **quick, **options)
    assert set(runs.status) == {"done"}, set(runs.error)
    return runs


def test_no_python_example_goes_untried():
    counts = {page.name: len(blocks(page)) for page in PAGES if blocks(page)}
    assert counts.pop("statistics.md") == 2  # tests/protocols/test_rules_and_metrics.py runs these
    assert counts.pop("signals.md") == 1
    assert counts.pop("text.md") == 1
    assert counts == {"adding-a-method.md": 4, "backbones.md": 2, "python.md": 1, "search.md": 1, "unlabelled.md": 1}


def test_the_methods_run():
    names = ["mine", "phased", "teacher", "centroids"]
    parts = "import torch", *blocks("adding-a-method.md"), PHASED
    deep = run_plugin(*parts, method=names[:-1], target="mfeat")
    shallow = run_plugin(*parts, method=names[-1], target="mfeat", track="frozen")
    assert {*deep.method, *shallow.method} == set(names)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mine", "teacher", "centroids"])
def test_the_methods_pass_the_check(name):
    Path("mine.py").write_text("\n".join(blocks("adding-a-method.md")), encoding="utf-8")
    assert mudabench.check_method(name, plugins=["mine.py"]).passed.all()


def test_the_ranges_are_searched(features):
    parts = blocks("adding-a-method.md")[0], *blocks("search.md"), "Mine.Config = Config"
    assert run_plugin(*parts, method="mine", dataset=features, search=2).groupby("target").run_id.nunique().min() == 2


def test_the_backbone_runs(tree, monkeypatch):
    class Tiny(torch.nn.Conv2d):
        def forward(self, pixel_values):
            return SimpleNamespace(pooler_output=super().forward(pixel_values).mean(dim=(2, 3)))

    library = SimpleNamespace(AutoModel=SimpleNamespace(from_pretrained=lambda name: Tiny(3, 8, 14, stride=14)))
    monkeypatch.setitem(sys.modules, "transformers", library)  # the real one would download its weights
    runs = run_plugin(blocks("backbones.md")[0], method="source-only", dataset=tree, track="frozen", backbone="dino")
    assert set(runs.backbone) == {"dino"}


def test_the_examples_on_signals():
    x_anna, x_ben, x_new = torch.randn(3, 12, 2, 9, generator=torch.Generator().manual_seed(0)).numpy()
    y = [0, 1] * 6
    names = {"mudabench": mudabench, "x_anna": x_anna, "x_ben": x_ben, "x_new": x_new, "y_anna": y, "y_ben": y}
    exec(*blocks("signals.md"), names)
    assert len(names["answer"].predictions) == 12
    runs = run_plugin(blocks("backbones.md")[1], method="dan", dataset=names["sites"], backbone="gru")
    assert (*set(runs.backbone), *set(runs.track)) == ("gru", "full")


@pytest.mark.slow
def test_the_example_on_text(capsys):
    names = {"mudabench": mudabench}
    for site in ("north", "south", "new"):
        names |= {f"{site}_texts": list(reviews(site).text), f"{site}_labels": reviews(site).label}
    exec(*blocks("text.md"), names)
    assert "good" in capsys.readouterr().out.splitlines()[-1]


def test_the_first_calls(monkeypatch, capsys):
    monkeypatch.setitem(vars(mudabench), "run", partial(mudabench.run, steps=2, target="optdigits", device="cpu"))
    exec(*blocks("python.md"), {})
    assert "weight=0.1" in capsys.readouterr().out


def test_predicting_with_a_loaded_model(tree, capsys):
    options = {"protocol": "source-combine", "method": "source-only", "track": "frozen", "backbone": "pixels"}
    runs = mudabench.run(dataset=tree, seed=0, steps=2, save_model=True, quiet=True, **options)
    Path("more-images").mkdir()
    shutil.copy(next(tree.rglob("*.png")), "more-images/0001.jpg")
    example = blocks("unlabelled.md")[0].replace("out/model.safetensors", "results/runs/RUN_ID")
    exec(example.replace("RUN_ID", runs.run_id[0]), {})
    printed = capsys.readouterr().out
    assert "0001.jpg" in printed
    assert "p(mug)" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_have_only_options_that_exist(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.strip().startswith("mudabench "):
            command, words = main, shlex.split(line, comments=True)[1:]
            while isinstance(command, click.Group):
                command = command.commands[words.pop(0)]
            command.make_parser(click.Context(command)).parse_args(words)
