"""The reports as their readers meet them: through pdflatex, in a spreadsheet."""

import ast
import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import mudabench
from making import cli, store_row
from mudabench.data.tables.cells import UNSPACED_LETTERS
from mudabench.modalities.text.library import _TRIAL_TEXTS
from mudabench.report.formats import latex
from typesetting import typeset

ODD = ("<b>&_%", "=1+1", "a|b$x^\\{", "</script><img/src=x/onerror=alert(1)>")


@pytest.fixture
def odd_names(results):
    for name in ("source-only", *ODD):
        options = {"dataset": ODD[0], "domains": ODD[:3], "classes": ODD, "heads": True}
        store_row(results, name, [70, 72], targets=ODD[:1], **options)


def test_odd_names_stay_text_in_markdown_json_and_csv(odd_names):
    tokens = MarkdownIt("commonmark").enable("table").parse(mudabench.write_report(format="markdown"))
    plain = {"".join(part.content for part in t.children if part.type == "text") for t in tokens if t.children}
    assert set(ODD) <= plain
    assert set(ODD) < {run["method"] for run in json.loads(mudabench.write_report(format="json"))["runs"]}
    rows = list(csv.DictReader(io.StringIO(mudabench.write_report(format="csv"))))
    assert {ODD[0], "'=1+1"} < {row["method"] for row in rows}
    assert not any(value.startswith("=") for row in rows for value in row.values())


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_latex_compiles_with_odd_names(odd_names, results):
    store_row(results, "ünï 名", [60, 61], dataset="office31", data="e" * 64)
    assert cli("report", "--format", "latex", "-o", "report.tex").exit_code == 0
    log = subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], capture_output=True, stdin=subprocess.DEVNULL)
    assert log.returncode == 0, log.stdout[-1000:]
    text = subprocess.run(["pdftotext", "report.pdf", "-"], capture_output=True, text=True).stdout
    for name in (*ODD[:2], "71.0", "[U+540D]"):
        assert name in text


NO_SENTENCES = (UNSPACED_LETTERS, *_TRIAL_TEXTS)  # a class of characters, and texts to try an encoder on


def own_sentences():
    """Every string in the package's code, and the methods' summaries. Other docstrings reach no report."""
    for file in Path(mudabench.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
        yield from (value for value in constants if isinstance(value, str) and value not in NO_SENTENCES)
    yield from mudabench.list_methods().summary


def test_every_character_of_the_projects_own_sentences_is_typeset():
    characters = sorted({character for text in own_sentences() for character in text if character.isprintable()})
    assert {"“", "√", "β"} < set(characters)
    assert [character for character in characters if "U+" in latex.escape(character)] == []
    text = typeset(latex.escape(f"{' '.join(characters)} “from” 100/√n"))
    assert "“from”" in text
    assert "√" in text


@pytest.mark.slow
def test_every_kind_of_figure_is_saved_as_pdf_and_png(features):
    shared = {"protocol": "multi-source", "dataset": features, "target": "c", "seeds": 2, "steps": 40}
    mudabench.run(method="source-only,dctn", settings={"threshold": [0.5, 0.9]}, save_embeddings=True, **shared)
    assert cli("report", "--format", "markdown", "-o", "out/page.md", "--figures-dir", "out/figures").exit_code == 0
    kinds = ("gains", "convergence", "sensitivity", "accuracy-by-class", "heads", "pseudo-labels", "losses", "t-sne")
    for kind in kinds:
        picture = next(Path("out/figures").glob(f"*-{kind}*.png"))
        assert picture.read_bytes().startswith(b"\x89PNG")
        assert picture.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert f"](figures/{picture.name})" in Path("out/page.md").read_text(encoding="utf-8")


def test_the_page_shows_its_progress_on_stderr_and_the_other_formats_stay_quiet(results, monkeypatch):
    monkeypatch.setattr("mudabench.cli.progress._SECONDS_BETWEEN_LOG_LINES", 0)
    store_row(results, "dan", [70], ["webcam"])
    store_row(results, "dan", [70], ["webcam"], label_shift="tail")
    page = cli("report")
    assert "Table 2 of 2: toy, frozen track, pixels, label shift tail" in page.stderr
    assert (page.stdout, cli("report", "--format", "markdown").stderr) == ("", "")


def test_the_symbols_of_units_in_a_columns_name_are_typeset():
    escaped = latex.escape("\N{MICRO SIGN}g/m³ °C ΔT kΩ k\N{OHM SIGN} s⁻¹ SpO₂ ‰")
    assert "U+" not in escaped
    assert "SpO2" in typeset(escaped)
