"""In one process: plug-ins that are edited, and methods that are given as classes."""

import hashlib
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mudabench
from mudabench.interface.registry import find_method
from mudabench.plugins.loading import load_plugins
from mudabench.protocols.rules import RULES

pytestmark = pytest.mark.usefixtures("own_registry")

UNREGISTERED = """
import numpy as np
from mudabench import ShallowMethod, register
{top}
class Mine(ShallowMethod):
    def fit(self, sources, target):
        pass

    def predict(self, x):
        {inside}
        return np.eye(self.context.num_classes)[np.full(len(x), {answer})]
"""
REGISTERED = UNREGISTERED.replace("class Mine", '@register("mine")\nclass Mine')
ACCURACY = {0: 26, 3: 24}  # of the target's 50 rows, 13 are of class 0 and 12 of class 3


@pytest.fixture(autouse=True)
def importable(monkeypatch, own_registry, empty_working_folder):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def write(answer, template=REGISTERED, top="", inside="", file="mine.py"):
    Path(file).write_text(template.format(answer=answer, top=top, inside=inside))
    importlib.invalidate_caches()


def code_on_disk(*files):
    return hashlib.sha256(b"\0".join(sorted(Path(file).read_bytes() for file in files))).hexdigest()[:8]


@pytest.fixture
def run(features):
    def rows(method="mine", **options):
        task = {"protocol": "source-combine", "dataset": features, "target": "c", "seed": 0, "quiet": True}
        return mudabench.run(method=method, **task, **options).query("selection == 'last'")

    return rows


def outcome(rows):
    return rows.accuracy.item(), rows.code.item()


@pytest.mark.parametrize("way", ["file", "module", "named once", "import", "reload", "class", "unregistered class"])
def test_each_edit_runs_under_the_hash_of_its_text(run, way):
    template = UNREGISTERED if way == "unregistered class" else REGISTERED
    write(0, template)
    options = {"file": {"plugins": ["mine.py"]}, "module": {"plugins": ["mine"]}}.get(way, {})
    if way == "named once":
        load_plugins(["mine.py"])
    elif not options:
        module = importlib.import_module("mine")
        options = {"method": module.Mine} if "class" in way else {}
    for answer in (3, 0, 3):
        write(answer, template)
        if way == "reload":
            importlib.reload(module)
        assert outcome(run(**options)) == (ACCURACY[answer], code_on_disk("mine.py"))
    assert mudabench.load_results().run_id.nunique() == 2


@pytest.mark.parametrize(
    ("helper", "use"),
    [
        ("helper.py", {"top": "from helper import K"}),
        ("helper.py", {"inside": "from helper import K"}),
        ("tools/helper.py", {"top": "from tools import helper; K = helper.K"}),
    ],
)
def test_an_edited_helper_is_read_again_even_if_it_was_imported_first(run, helper, use):
    Path("tools").mkdir()
    Path("tools/__init__.py").touch()
    Path(helper).write_text("K = 0")
    write("K", **use)
    importlib.import_module(helper.removesuffix(".py").replace("/", "."))
    files = {"mine.py", helper, *(["tools/__init__.py"] if "/" in helper else [])}
    for answer in (3, 0):
        Path(helper).write_text(f"K = {answer}")
        assert outcome(run(plugins=["mine.py"])) == (ACCURACY[answer], code_on_disk(*files))


def test_a_plugin_may_need_what_was_added_to_a_helper_since_its_import(run):
    Path("helper.py").write_text("")
    write("K", top="from helper import K")
    importlib.import_module("helper")
    Path("helper.py").write_text("K = 3")
    assert run(plugins=["mine.py"]).accuracy.item() == 24


def test_a_broken_edit_is_reported_until_it_is_mended_and_a_removed_name_is_gone(run):
    write(0)
    load_plugins(["mine.py"])
    write(3, REGISTERED + "\n1 / 0")
    for _ in range(2):
        with pytest.raises(mudabench.MudabenchError, match=r"mine.py, line \d+\): ZeroDivisionError"):
            run()
    write(3, REGISTERED.replace('"mine"', '"renamed"'))
    assert run("renamed").accuracy.item() == 24
    with pytest.raises(mudabench.UsageError, match="Unknown method"):
        run()


def test_an_edited_metric_is_used_and_a_rule_that_left_its_file_is_no_longer_scored(run):
    scoring = "import mudabench\nmudabench.register_metric('fixed')(lambda labels, predicted: {})\n"
    Path("scoring.py").write_text(scoring.format(11) + "mudabench.register_rule('own')(lambda view: 0.0)")
    run("nearest-neighbor", plugins=["scoring.py"])
    assert "11.0" in mudabench.write_table("nearest-neighbor", format="markdown", metric="fixed")
    assert "own" in RULES
    Path("scoring.py").write_text(scoring.format(22))
    assert "22.0" in mudabench.write_table("nearest-neighbor", format="markdown", metric="fixed")
    assert "own" not in RULES


def test_an_edit_during_a_call_waits_for_the_next(features):
    write(0, inside="open(__file__, 'a').write('(')")
    before = code_on_disk("mine.py")
    runs = mudabench.run(protocol="source-combine", method="mine", dataset=features, plugins=["mine.py"], quiet=True)
    assert (set(runs.status), set(runs.code)) == ({"done"}, {before})


def test_an_unchanged_plugin_is_not_imported_again():
    Path("helper.py").write_text("K = 0")
    write("K", top="from helper import K")
    load_plugins(["mine.py"])
    first = find_method("mine").method
    load_plugins(["mine.py", "mine"])
    assert find_method("mine").method is first


def test_two_classes_of_one_file_cannot_share_a_name():
    write(0, REGISTERED + '@register("mine")\nclass Other(Mine): pass')
    with pytest.raises(mudabench.MudabenchError, match="already used"):
        load_plugins(["mine.py"])


def always(answer):
    class Constant(mudabench.ShallowMethod):
        def fit(self, sources, target):
            pass

        def predict(self, x):
            return np.eye(self.context.num_classes)[np.full(len(x), answer)]

    return Constant


def test_classes_and_names_mix_and_classes_that_one_text_makes_are_told_apart(run):
    built_in = find_method("tca").method
    first = run([always(0), "nearest-neighbor", built_in])
    assert list(first.method) == ["constant", "nearest-neighbor", "tca"]
    assert first.accuracy.iloc[0] == 26
    assert run(always(3)).accuracy.item() == 24
    assert mudabench.check_method(always(0)).passed.all()


def test_a_constant_that_is_set_on_a_files_class_gives_new_runs(run):
    write("self.K", REGISTERED + "    K = 0")
    method = importlib.import_module("mine").Mine
    assert run(method).accuracy.item() == 26
    method.K = 3
    assert run(method).accuracy.item() == 24


def test_a_suite_takes_a_class(features):
    Path("suite.toml").write_text('[[rows]]\nprotocol = "source-combine"\nmethod = "tca"\n')
    states = mudabench.status("suite.toml", method=always(0), dataset=features)
    assert set(states.method) == {"constant"}


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (dict, {}, "not the class dict"),
        (["tca", 3], {}, "not an object of type int"),
        ([always(0), always(3)], {}, "Two classes are called constant"),
        (always(0), {"workers": 2}, "Other processes cannot find Constant"),
    ],
)
def test_what_cannot_run_is_refused(run, results, method, options, message):
    with pytest.raises(mudabench.UsageError, match=message):
        run(method, **options)
    assert not results.exists()


@pytest.mark.slow
def test_workers_find_a_registered_class(run):
    write(3)
    assert outcome(run(importlib.import_module("mine").Mine, workers=2)) == (24, code_on_disk("mine.py"))


def test_a_plugin_that_registers_only_a_rule_loads_without_torch():
    Path("mine.py").write_text("import mudabench; mudabench.register_rule('own')(lambda view: 0); print('loaded')")
    code = "import sys, mudabench.plugins.loading as p; p.load_plugins(['mine.py']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["loaded", "False"]
