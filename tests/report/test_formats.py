"""The reports as their readers meet them: in a browser, through pdflatex, in a spreadsheet."""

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

ODD = ("<b>&_%", "=1+1", "a|b$x^\\{", "</script><img/src=x/onerror=alert(1)>")
CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)


@pytest.fixture
def odd_names(results):
    for name in ("source-only", *ODD):
        options = {"dataset": ODD[0], "domains": ODD[:3], "classes": ODD, "heads": True}
        store_row(results, name, [70, 72], targets=ODD[:1], **options)


@pytest.fixture
def open_report():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS.split()).new_page()
        troubles = []
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or troubles.append(request.url))

        def open_page(*options):
            assert cli("report", "--format", "html", *options).exit_code == 0
            page.goto(shutil.move("reports/index.html", Path("alone.html").resolve()).as_uri())
            return page

        yield open_page
        assert troubles == []


def test_the_page_sorts_switches_rule_opens_a_cell_and_fits_a_phone(results, open_report):
    store_row(results, "source-only", [(9, 9), (9, 10)])
    store_row(results, "dan", [(95, 70), (96, 72)], defaults={"weight": 1})
    store_row(results, "mfsan", [(50, 80), (50, 81)])
    store_row(results, "partial", [(1, 1)], targets=["webcam"])
    page = open_report()
    board = page.locator("article[data-kind=leaderboard]:visible")

    def sorted_by_average():
        board.get_by_role("button", name="Avg").click()
        return board.locator("tbody td:nth-child(2)").all_inner_texts()

    assert sorted_by_average() == ["mfsan", "dan", "source-only", "partial"]
    assert sorted_by_average() == ["source-only", "dan", "mfsan", "partial"]
    assert not page.get_by_text("Chosen with target labels").is_visible()
    page.select_option("#rule", "oracle")
    assert page.get_by_text("Chosen with target labels").is_visible()
    assert sorted_by_average() == ["dan", "mfsan", "source-only", "partial"]

    board.locator("[data-cell]").first.click()
    for fact in ("95.00", "96.00", "weight=1", "mudabench run --method dan --seed 1"):
        assert fact in page.locator("dialog").inner_text()
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")


def test_odd_names_stay_text_in_the_page(odd_names, open_report):
    page = open_report()
    board = page.locator("article[data-kind=leaderboard]:visible")
    assert set(ODD) < set(board.locator("tbody td:nth-child(2)").all_inner_texts())
    for cell in board.locator("[data-cell]").all():
        cell.click()
        assert ODD[0] in page.locator("dialog").inner_text()
        assert page.locator("b, img[src=x]").count() == 0
        page.keyboard.press("Escape")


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
