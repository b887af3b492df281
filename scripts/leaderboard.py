"""Rewrite the leaderboard, and the tables that the docs take from it: python -m scripts.leaderboard"""

import re
from pathlib import Path

from mudabench.report.boards import build_boards
from mudabench.report.composition import compose
from mudabench.report.document import Document, Place, Section
from mudabench.report.figures.outcomes import forest
from mudabench.report.formats.drawing import draw
from mudabench.report.formats.html import to_html
from mudabench.report.formats.markdown import to_markdown
from mudabench.store.results import Results, read_results
from scripts.claims import OFFICE, Claims

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "results/published"

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
# These grow with the rows, and the page is committed with every bundle. `mudabench report` draws them.
_BULKY_FIGURES = ("classes", "heads", "losses")
_NOT_YET_RUN = (
    "Not yet run: MFSAN's Table 1 with the whole ResNet-50 trained, which needs a GPU. "
    "This command runs it: mudabench sweep mfsan-table1"
)


def _document(results: Results, *, for_page: bool) -> Document:
    document = compose(results, "last", every_rule=for_page, with_figures=for_page, by_condition=for_page)
    document.sections.sort(key=lambda section: not section.title.startswith(("Overall", "office31")))
    for section in document.sections:
        section.figures = [figure for figure in section.figures if figure.kind not in _BULKY_FIGURES]
    if not any((run.record.description.dataset, run.record.spec.track) == ("office31", "full") for run in results.runs):
        absent = dict.fromkeys(document.rules, _NOT_YET_RUN)
        place = Place("office31-full", "office31", "resnet50.tv_in1k, full", "no shift")
        title = "office31, full track, resnet50.tv_in1k"
        document.sections.append(Section(title=title, place=place, tables=[], absent=absent))
    return document


def pages(results: Results) -> dict[str, str]:
    """The text that each file should have."""
    tables = Claims(build_boards(results.runs)).tables()

    def refreshed(name: str) -> str:
        text = (ROOT / name).read_text(encoding="utf-8")
        return _GENERATED.sub(lambda block: f"{block[1]}\n{tables[block[2]]()}\n\n{block[3]}", text)

    return {
        "reports/leaderboard.html": to_html(_document(results, for_page=True), title="leaderboard"),
        "reports/leaderboard.md": to_markdown(_document(results, for_page=False)),
        **{name: refreshed(name) for name in ("README.md", "docs/claims.md")},
    }


def main() -> None:
    results = read_results(PUBLISHED)
    for name, text in pages(results).items():
        (ROOT / name).write_text(text, encoding="utf-8", newline="\n")
    [gains] = forest(Claims(build_boards(results.runs)).boards[OFFICE], "last")
    (ROOT / "reports/leaderboard.png").write_bytes(draw(gains, "png", dpi=130))


if __name__ == "__main__":
    main()
