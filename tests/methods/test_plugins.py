import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mudabench
from making import cli, cli_process, mentions

pytestmark = pytest.mark.usefixtures("own_registry")

EXAMPLES = Path(__file__).parents[2] / "methods"
EXAMPLE = (EXAMPLES / "entropy_minimization.py").read_text(encoding="utf-8")
BUILT_IN = """source-only bn-only adabn dan d-coral ddc revgrad rtn drcn cdan mcc mcd mdan m3sda mfsan mfsan-mmd
mfsan-disc mfsan-released dctn dctn-released nearest-neighbor tca gfk sgf shot decision aad fixmatch dael iwdan iwcdan
mdd graph-ridge ovanet sframe logistic forest committee monge codats v-rex""".split()  # noqa: SIM905


def plugin(old="", new="", name="mine.py"):
    assert old in EXAMPLE
    Path(name).write_text(EXAMPLE.replace(old, new), encoding="utf-8")
    return name


def quick_run(features, method):
    return "run", "--dataset", features, "--protocol", "source-combine", "--method", method, "--steps", 3, "--seeds", 1


def test_the_listing_has_every_method_with_its_settings_and_citation():
    assert set(mudabench.list_methods().name) == set(BUILT_IN)
    shown = cli("list", "methods").output
    assert "temperature=2.5" in shown
    assert "Long et al., 2015" in shown


@pytest.mark.parametrize("name", [*(pytest.param(name, marks=pytest.mark.slow) for name in BUILT_IN), "min-entropy"])
def test_every_method_passes_its_check(name):
    checks = mudabench.check_method(name, plugins=[EXAMPLES])
    assert checks.passed.all()
    assert any("determinism" in check for check in checks.check)


def test_the_harness_names_no_method():
    packages = [
        Path(mudabench.__file__).with_name(name)
        for name in ("modalities", "training", "execution", "checking", "planning", "launch")
    ]
    files = [list(package.rglob("*.py")) for package in packages]
    assert all(files)
    text = "".join(file.read_text(encoding="utf-8").lower() for found in files for file in found)
    assert [name for name in BUILT_IN if f'"{name}"' in text or f"methods.{name} " in text] == []


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        (".softmax(dim=-1)", ".softmax(dim=-1)[:, 1:]", "must return shape"),
        (".softmax(dim=-1)", "", "apply softmax"),
        (".softmax(dim=-1)", ".sigmoid()", "must sum to 1"),
        (".mean(),", ",", "must be a scalar"),
        ("ramp(batch.progress)", "ramp(batch.progress).item()", "must not read a tensor's value"),
        ("ramp(batch.progress)", "__import__('random').random()", "one seed gave two results"),
        ("(x).softmax", "(x).mm(__import__('torch').eye(self.head.out_features)).softmax", "would fail on a GPU"),
        ("ramp(batch.progress)", "nn.BCELoss()(batch.progress, batch.progress)", "unsafe to autocast"),
        ("ramp(batch.progress)", "float('nan')", "stopped being finite"),
        ("ramp(batch.progress)", "len(vars(self).setdefault('seen', []).__iadd__([1]))", "register_buffer"),
    ],
)
def test_the_check_says_what_to_change(old, new, advice):
    result = cli("check-method", "min-entropy", "--plugin", plugin(old, new))
    assert result.exit_code == 1
    assert advice in result.stderr
    assert "mine.py" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("from torch import Tensor", "from nowhere import Tensor", "No module named 'nowhere'"),
        ("def logits(self", "def logits self", "SyntaxError"),
        ('"min-entropy")', '"DANN")', "already used by a built-in method"),
        (".softmax(dim=-1)", ".softmax(dim=-1).T", "must return shape"),
    ],
)
def test_a_broken_plugin_is_named_with_the_cause(features, old, new, cause):
    result = cli(*quick_run(features, "min-entropy"), "--plugin", plugin(old, new))
    assert result.exit_code == 1
    assert "mine.py" in result.stderr
    assert cause in result.stderr


@pytest.mark.slow
def test_an_installed_package_reaches_workers_and_an_edit_reruns_only_its_own_runs(features, tmp_path, results):
    site = tmp_path / "site"
    (metadata := site / "mine-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[mudabench.methods]\nmine = mine\n")
    plugin(name=site / "mine.py")
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    first = cli_process(*quick_run(features, "min-entropy,dan"), "--workers", 2, **installed)
    assert first.returncode == 0, first.stderr
    assert "MinEnt" in cli("report", "--format", "markdown").output  # without the package

    plugin("weight * ramp", "weight * 2 * ramp", name=site / "mine.py")
    assert mentions(cli_process(*quick_run(features, "min-entropy,dan"), **installed).stderr, "3 of 6", "stored")
    runs = mudabench.load_results(results).drop_duplicates("run_id")
    assert runs.method.value_counts().to_dict() == {"min-entropy": 6, "dan": 3}


@pytest.mark.parametrize(
    ("phase", "advice"),
    [
        ("updates=[Update(loss=self.loss, trains=self.head)]", "trains takes a list"),
        ("updates=[Update(loss=self.loss, trains=[nn.Linear(1, 1)])]", "reaches nothing that it trains"),
        ("updates=[Update(loss=self.loss)], optimizers=[Optimizer(kind='Adam', trains=[self])]", '"sgd" or "adam"'),
        ("updates=[Update(loss=self.loss)], before=lambda d: d.report_pseudo_labels(self.head.bias)", "every image"),
    ],
)
def test_a_mistake_in_a_schedule_gets_advice(phase, advice):
    phases = f"""def phases(self):
        from mudabench import Optimizer, Phase, Update
        return [Phase(steps=self.context.steps, {phase})]

    def predict"""
    assert advice in cli("check-method", "min-entropy", "--plugin", plugin("def predict", phases)).stderr


def test_the_manuals_examples_pass_and_a_model_that_could_not_be_loaded_is_not_saved(features):
    page = (EXAMPLES.parent / "docs/adding-a-method.md").read_text(encoding="utf-8")
    deep, _, teacher, shallow = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    lossy = shallow.replace('"centroids"', '"lossy"').replace("self.centres = ", "self.scale, self.centres = 2.0, ")
    Path("mine.py").write_text(
        "\n".join([deep, teacher, shallow, lossy.replace("/ 2,", "/ self.scale,")]), encoding="utf-8"
    )
    for name in ("mine", "teacher", "centroids"):
        assert mudabench.check_method(name, plugins=["mine.py"]).passed.all()
    assert "NumPy array attributes" in cli(*quick_run(features, "lossy"), "--save-model").stderr


def test_a_dry_run_names_the_line_of_a_faulty_plug_in(features):
    result = cli(*quick_run(features, "min-entropy"), "--dry-run", "--plugin", plugin("weight * ramp", "wieght * ramp"))
    assert result.exit_code == 1
    assert re.search(r"mine.py, line \d+: AttributeError", result.stderr)


@pytest.mark.slow
def test_workers_are_refused_a_method_that_only_the_calling_script_has(results):
    call = "import mudabench; mudabench.run(protocol='source-combine', method='min-entropy', workers=2)"
    script = subprocess.run([sys.executable, "-c", f"{EXAMPLE}\n{call}"], capture_output=True, text=True)
    assert "file of its own" in script.stderr
    assert not results.exists()
