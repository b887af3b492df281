"""Classes that are typed into a notebook, where no file can be hashed."""

import hashlib
import importlib
import sys
import types
from pathlib import Path

import pytest

import mudabench
from mudabench.interface.registry import find_backbone, find_method

pytestmark = pytest.mark.usefixtures("own_registry")

IMPORTS = """
import dataclasses, functools, threading, numpy as np, torch, mudabench
from mudabench import MethodConfig, ShallowMethod, register
"""
METHOD = """
@register("mine")
class Mine(Base):
    class Config(MethodConfig):
        weight: float = 1.0
    def fit(self, sources, target):
        self.x = sources[0].x
    def predict(self, x):
        return np.eye(4)[np.full(len(x), answer())]
"""


@pytest.fixture
def cell(monkeypatch):
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)

    def enter(text):
        exec(compile(text, "<cell>", "exec"), vars(main))

    enter(f"{IMPORTS}\nclass Base(ShallowMethod): pass\ndef answer(): return 0\n{METHOD}")
    return enter


@pytest.fixture
def run(features):
    task = {"protocol": "source-combine", "dataset": features, "target": "c", "quiet": True}
    return lambda **options: mudabench.run(method="mine", **task, **options).query("selection == 'last'")


@pytest.mark.parametrize(
    ("setup", "definition"),
    [
        ("", "def answer(): return N"),
        ("def answer(): return [outer() for _ in 'a'][0]\ndef outer(): return inner()", "def inner(): return N"),
        ("def answer(): return K", "K = N"),
        ("K = {'a': [0]}\ndef answer(): return K['a'][0]", "K['a'][0] = N"),
        ("def answer(): return K[5000]", "K = np.zeros(9999); K[5000] = N"),
        ("def answer(): return K[5000]", "K = torch.zeros(9999, dtype=torch.bfloat16); K[5000] = N"),
        ("K = torch.nn.Linear(1, 1)\ndef answer(): return K.bias", "K.bias.data.fill_(N)"),
        ("", "def answer(k=N): return k"),
        ("", "def answer(*, k=N): return k"),
        ("def make(k): return lambda: k", "answer = make(N)"),
        ("", "answer = functools.partial(int, N)"),
        ("", "@functools.cache\ndef answer(): return N"),
        ("", "@torch.no_grad()\ndef answer(): return N"),
        ("def answer(): return answer.k", "answer.k = N"),
        ("def answer(): return Helper().k", "class Helper:\n @property\n def k(self): return N"),
        ("def answer(): return Helper().k", "class Helper:\n @functools.cached_property\n def k(self): return N"),
        ("def answer(): return Helper.k()", "class Helper:\n @staticmethod\n def k(): return N"),
        ("def answer(): return Helper().k", "@dataclasses.dataclass\nclass Helper:\n k: int = N"),
        ("def answer(): return Helper().k", "class Helper(MethodConfig):\n k: int = N"),
        ("class Helper:\n def get(self): return self.k\nh = Helper(); answer = h.get", "h.k = N"),
        ("lock = threading.Lock()\ndef answer(): return lock and answer and K", "K = N"),
        ("", "Base.k = N"),
        ("", "Mine.fit = lambda self, sources, target: N"),
        ("", METHOD.replace("answer()", "N")),
    ],
)
def test_the_hash_follows_all_that_the_class_reaches_and_nothing_else(cell, setup, definition):
    cell(setup)
    digests = []
    for value in "121":
        cell(f"x = fit = {len(digests)}" + "\n" * (1 + len(digests)) + definition.replace("N", value))
        digests.append(find_method("mine").source_digest)
    assert digests[0] == digests[2] != digests[1]


def test_it_follows_a_function_that_is_looked_up_by_a_computed_name(cell):
    cell("def answer(): return globals()['in' + 'ner']()\ndef inner(): return 1")
    before = find_method("mine").source_digest
    cell("def inner(): return 2")
    assert find_method("mine").source_digest != before


@pytest.mark.parametrize("use", ["import helper\ndef answer(): return helper.k()", "def answer():\n import helper"])
def test_it_follows_a_module_of_ones_own_that_is_reloaded(cell, use, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("helper.py").write_text("def k(): return 1")
    cell(use)
    before = find_method("mine").source_digest
    Path("helper.py").write_text("def k(): return 1 + 1")
    importlib.reload(sys.modules["helper"])
    assert find_method("mine").source_digest != before


def test_a_redefinition_gives_new_runs_and_no_table_averages_two_programs(cell, run, results):
    first = run(seeds=1, save_model=True)
    assert set(first.run_id) < set(run(seeds=2).run_id)
    cell("def answer(): return 3")
    assert list(run(seeds=3).accuracy) == [24] * 3
    assert "24.0 ± 0.0" in mudabench.write_table("mine", format="markdown")
    with pytest.raises(mudabench.MudabenchError, match=r"has changed.*model"):
        mudabench.load_model(results / "runs" / first.run_id.item())


def test_a_method_may_change_a_global_while_its_runs_go_on(cell, run):
    cell("calls = []\ndef answer(): return calls.append(1) or 0")
    assert list(run(seeds=2).status) == ["done"] * 2


def test_a_backbone_is_followed_too(cell):
    cell("@register('net')\nclass Net(mudabench.nn.Backbone):\n def forward(self, x): return answer()")
    before = find_backbone("net").source_digest
    cell("def answer(): return 1")
    assert find_backbone("net").source_digest != before


def test_a_files_class_that_is_patched_in_a_notebook_is_other_code_and_stays_in_this_process(cell, features):
    Path("filed.py").write_text(IMPORTS + METHOD.replace("Base", "ShallowMethod").replace('"mine"', '"filed"'))
    mudabench.list_methods(plugins=["filed.py"])
    before = find_method("filed").source_digest
    cell("import filed\nfiled.Mine.fit = lambda self, sources, target: None")
    assert find_method("filed").source_digest != before
    with pytest.raises(mudabench.MudabenchError, match="other processes cannot import"):
        mudabench.run(protocol="source-combine", method="filed", dataset=features, workers=2)


FILED = f"{IMPORTS}\nclass Base(ShallowMethod): pass\nCLASS = 0\ndef answer(): return CLASS\n{METHOD}"


def test_a_function_that_a_notebook_puts_into_a_plugins_module_gives_new_runs(cell, monkeypatch):
    Path("filed.py").write_text(FILED.replace('"mine"', '"filed"'))
    monkeypatch.syspath_prepend(Path.cwd())
    cell("import filed")
    before = find_method("filed").source_digest
    cell("filed.answer = lambda: 1")
    assert find_method("filed").source_digest != before


@pytest.mark.parametrize(
    ("rest", "programs"),
    [
        ("look()\ndef answer(): return 1\nlook()", 2),
        ("look()\nCLASS = 1\nlook()", 2),
        ("for CLASS in (1, 2, 3): look()", 3),
        ("for seed in (1, 2): look()", 1),
        ("CLASS = 2\nlook()\nnp.ma.unused = 1\ndel np.ma.unused\nlook()", 1),
        ("def answer():\n global CLASS\n CLASS += 1\n return CLASS\nlook()\nanswer()\nlook()", 1),
    ],
)
def test_a_script_that_rebinds_what_its_class_uses_gets_new_runs(monkeypatch, rest, programs):
    main, digests = types.ModuleType("__main__"), set()
    main.__file__, main.look = "script.py", lambda: digests.add(find_method("mine").source_digest)
    monkeypatch.setitem(sys.modules, "__main__", main)
    Path("script.py").write_text(text := FILED + rest)
    exec(compile(text, "script.py", "exec"), vars(main))
    assert len(digests) == programs
    assert (digests == {hashlib.sha256(text.encode()).hexdigest()}) == (programs == 1)


def test_a_plugins_file_may_be_half_typed_while_its_runs_go_on():
    Path("filed.py").write_text(FILED)
    mudabench.list_methods(plugins=["filed.py"])
    before = find_method("mine").source_digest
    Path("filed.py").write_text(FILED + "def idea(:")
    assert find_method("mine").source_digest == before
