"""The example notebook, in a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import mudabench

NOTEBOOK = Path(__file__).parents[2] / "examples/from-arrays-to-a-table.ipynb"


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_it_stores_no_output():
    assert {(len(cell.outputs), cell.execution_count) for cell in code_cells(nbformat.read(NOTEBOOK, 4))} == {(0, None)}


@pytest.fixture(autouse=True)
def no_settings_or_kernels_of_the_users(monkeypatch, tmp_path):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))


@pytest.mark.slow
def test_a_script_may_be_run_again_and_a_file_may_be_autoreloaded(features):
    method = """import numpy as np, mudabench
@mudabench.register("{0}")
class Mine(mudabench.ShallowMethod):
    def fit(self, sources, target): pass
    def predict(self, x): return np.eye(4)[np.full(len(x), {1})]"""
    task = f"protocol='source-combine', dataset={str(features)!r}, target='c', seed=0, quiet=True"
    cells = ["%load_ext autoreload\n%autoreload 2\nimport mudabench\nfound = []"]
    for name, load in {"script": "%run script.py", "filed": "from filed import Mine"}.items():
        for answer in (0, 3):
            run = f"found.append(int(mudabench.run(method=Mine, {task}).accuracy[0]))"
            cells += [f"%%writefile {name}.py\n{method.format(name, answer)}", load, run]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text) for text in (*cells, "print(found)")])
    NotebookClient(notebook, timeout=600).execute()
    assert notebook.cells[-1].outputs[-1].text.strip() == "[26, 24, 26, 24]"  # the shares of classes 0 and 3


@pytest.mark.slow
def test_it_reaches_a_table_and_only_an_edit_of_the_class_trains_again():
    notebook = nbformat.read(NOTEBOOK, 4)
    _, method, run, table = (cell.source for cell in code_cells(notebook))
    definition = method.replace("mudabench.check_method(Confident)", "")
    edited = definition.replace("softmax(dim=-1)\n", "softmax(dim=-1).roll(1, dims=1)\n")
    notebook.cells += [nbformat.v4.new_code_cell(text) for text in (definition, run, edited, run, table)]
    NotebookClient(notebook, timeout=600).execute()

    shown = [output.get("data", {}).get("text/markdown") for cell in code_cells(notebook) for output in cell.outputs]
    before, after = (float(re.search(r"Ours \| \W*([\d.]+)", text)[1]) for text in shown if text)
    assert after < 25 < before  # chance is 25, and the edit names the wrong class
    runs = mudabench.load_results().drop_duplicates("run_id")
    assert runs.method.value_counts().to_dict() == {"source-only": 3, "bn-only": 3, "confident": 6}
