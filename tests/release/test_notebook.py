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


@pytest.mark.slow
def test_it_reaches_a_table_and_only_an_edit_of_the_class_trains_again(monkeypatch, tmp_path):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # no settings or kernels of the user's
        monkeypatch.setenv(variable, str(tmp_path / variable))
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
