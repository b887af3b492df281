"""Rewrite the leaderboard, and all that the docs take from it: python -m scripts.leaderboard"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from mudabench.report.composition import compose
from mudabench.report.document import Document
from mudabench.report.formats.html import to_html
from mudabench.report.formats.markdown import to_markdown
from mudabench.store.results import Results, read_results
from scripts.claims import claim_blocks
from scripts.graph_ridge import graph_ridge_blocks
from scripts.later_claims import onto_photo
from scripts.named_seeds import with_named_seeds
from scripts.overview import beside_the_paper, findings, headline, inventory, precisions
from scripts.published import DIGITS4, Published

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "results/published"
GRAPH_RIDGE_RUNS = ROOT / "docs/methods/graph-ridge.zip"
PHOTO_RUNS = ROOT / "docs/onto-photo.zip"
SHORT_FROZEN_RUNS = ROOT / "docs/office31-short-frozen.zip"
BF16_RUNS = ROOT / "docs/pacs-sketch-bf16.zip"

_PAGE = "reports/leaderboard.html"
_DOCS = ("README.md", "results/README.md", "docs/claims.md", "docs/methods/graph-ridge.md", "docs/performance.md")
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
# These grow with the rows, and the page is committed with every bundle. `mudabench report` draws them.
_BULKY_FIGURES = ("classes", "heads", "losses")


def _document(results: Results, *, for_page: bool) -> Document:
    # Nobody else has the files of digits4, so nobody could rerun its table.
    public = Results([run for run in results.runs if run.record.description.dataset != DIGITS4], results.left_out)
    document = compose(
        public.scored_by(None), "last", every_rule=for_page, with_figures=for_page, by_condition=for_page
    )
    document.sections.sort(key=lambda section: not section.title.startswith(("Overall", "pacs", "office31")))
    for section in document.sections:
        section.figures = [figure for figure in section.figures if figure.kind not in _BULKY_FIGURES]
        for entry in (entry for table in section.tables for line in table.rows for entry in line):
            if entry.names and entry.names.is_own_method:
                entry.aside = "ours"
    return document


def pages(results: Results) -> dict[str, str]:
    """The text that each file should have."""
    results = with_named_seeds(results)
    runs = Published(results.scored_by(None))
    blocks = claim_blocks(runs) | {block.__name__: block(runs) for block in (findings, headline, inventory)}
    blocks |= graph_ridge_blocks([*results.runs, *read_results(GRAPH_RIDGE_RUNS).runs])
    blocks["onto_photo"] = onto_photo(read_results(PHOTO_RUNS).runs)
    blocks["beside_the_paper"] = beside_the_paper(runs, Published(read_results(SHORT_FROZEN_RUNS)))
    blocks["precisions"] = precisions(runs, Published(read_results(BF16_RUNS)))

    def refreshed(name: str) -> str:
        text = (ROOT / name).read_text(encoding="utf-8")
        return _GENERATED.sub(lambda block: f"{block[1]}\n{blocks[block[2]]}\n\n{block[3]}", text)

    return {
        _PAGE: to_html(_document(results, for_page=True), title="leaderboard"),
        "reports/leaderboard.md": to_markdown(_document(results, for_page=False)),
        **{name: refreshed(name) for name in _DOCS},
    }


def main() -> None:
    for name, text in pages(read_results(PUBLISHED)).items():
        (ROOT / name).write_text(text, encoding="utf-8", newline="\n")
    if browser := shutil.which("chromium"):
        options = ["--headless", "--hide-scrollbars", "--window-size=1400,940", "--disable-background-networking"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.append("--no-sandbox")  # as root, Chromium starts only without its sandbox
        picture = f"--screenshot={ROOT / 'reports/leaderboard.png'}"
        subprocess.run([browser, *options, picture, (ROOT / _PAGE).as_uri()], check=True, capture_output=True)
    else:
        print("reports/leaderboard.png is left as it is: a picture of the page needs Chromium.")


if __name__ == "__main__":
    main()
