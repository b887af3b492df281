"""The committed leaderboard as a newcomer meets it, on a laptop and on a phone, and in a wide font and a narrow one."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from browsing import launched
from typesetting import typeset

PAGE = Path(__file__).parents[2] / "reports/leaderboard.html"
HEIGHTS = {1280: 720, 390: 664}  # of the window, without the browser's bars
WIDE, NARROW = "DejaVu Sans", "Liberation Sans"
LEAST_LEGIBLE = 6  # points


class Reader:
    """Looks only within the view on the screen, since searching the whole page is slow."""

    def __init__(self, page, width):
        self.page, self.width, self.height = page, width, HEIGHTS[width]

    def open(self, name, query=""):
        self.page.evaluate(
            """([name, query]) => {
                const section = byId(name) ?? sections.find((each) => each.querySelector("h2").textContent === name);
                history.pushState(null, "", `#${section.id}?${query}`);
                show();
                scrollTo(0, 0);
            }""",
            [name, query],
        )

    def each(self, selector, expression="each.innerText"):
        """For every element that is shown."""
        return self.page.evaluate(
            f"""(selector) => [...document.querySelectorAll(`section.current :is(${{selector}})`)]
                .filter((each) => each.checkVisibility()).map((each) => {expression})""",
            selector,
        )

    def boxes(self, selector):
        return self.each(selector, "each.getBoundingClientRect().toJSON()")

    def methods(self):
        return set(self.each("tbody .method a", "each.textContent.split(' (')[0]"))

    def find(self, text):
        self.page.fill("#find", text)

    def press(self, selector):
        self.page.locator(f"section.current {selector}").first.click()

    def exported(self, format):
        self.page.select_option("#format", format)
        return self.page.evaluate("exported()")


@pytest.fixture(scope="module")
def tab():
    with launched() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(PAGE.as_uri())
        page.evaluate("unpacked.then(() => {})")
        yield page
        assert errors == []


@pytest.fixture(
    scope="module",
    params=[
        (1280, WIDE),
        *(pytest.param(each, marks=pytest.mark.slow) for each in [(1280, NARROW), (390, WIDE), (390, NARROW)]),
    ],
    ids=lambda each: f"{each[0]}-{each[1].split()[0]}",
)
def reader(tab, request):
    width, font = request.param
    is_installed = tab.evaluate(
        """(font) => {
            document.body.style.fontFamily = `"${font}"`;
            const pen = document.createElement("canvas").getContext("2d");
            const widthIn = (family) => { pen.font = `20px ${family}`; return pen.measureText("illicit").width };
            return widthIn(`"${font}", monospace`) !== widthIn("monospace");
        }""",
        font,
    )
    if not is_installed:
        pytest.skip(f"needs the font {font}")
    tab.set_viewport_size({"width": width, "height": HEIGHTS[width]})
    return Reader(tab, width)


def test_the_first_screen_answers_for_each_kind_of_data(reader):
    reader.open("overall")
    answers = ".card .answer, .in-short dd"
    in_sight = [
        text
        for text, box in zip(reader.each(answers), reader.boxes(answers), strict=True)
        if box["bottom"] < reader.height
    ]
    cards = reader.each(".card .answer")
    assert len(cards) > 1 and in_sight[: len(cards)] == cards


def test_the_four_cards_stand_side_by_side_on_a_small_laptop(reader):
    reader.open("overall")
    reader.page.set_viewport_size({"width": 1024, "height": reader.height})
    tops = [box["top"] for box in reader.boxes(".card")]
    reader.page.set_viewport_size({"width": reader.width, "height": reader.height})
    assert tops == [tops[0]] * 4


def test_the_tabs_say_which_data_sets_are_of_which_kind(reader):
    groups = reader.page.evaluate(
        """() => [...document.querySelectorAll(".datasets span")].map(
            (kind) => [kind.textContent, [...kind.parentElement.querySelectorAll("a")].map((tab) => tab.textContent)]
        )"""
    )
    examples = {"Images": "PACS", "Tables": "Amazon reviews", "Signals": "spoken-digits", "Text": "PHEME"}
    assert [(kind, examples[kind] in tabs) for kind, tabs in groups] == [(kind, True) for kind in examples]


def open_the_ranking(reader):
    """It follows the cards."""
    reader.open("overall")
    reader.page.evaluate("document.querySelector('.view.current').scrollIntoView()")


def test_the_winner_has_a_scale_and_a_verdict_above_the_ranking(reader):
    open_the_ranking(reader)
    winner, rank = reader.each(".highlights dd", "each.textContent")[0].split(" on a scale")[0].rsplit(" ", 1)
    ranked = reader.each("tbody td:nth-child(3)[data-value]")
    assert f"from 1, the best, to {len(ranked)}" in reader.each(".highlights dd")[0]
    assert re.fullmatch(rf"{rank}\s+\d+\.\d to \d+\.\d", ranked[0].strip())
    [verdict], [box] = reader.each(".headline"), reader.boxes(".headline")
    assert re.search(rf"{winner} is .* ahead of .*\(95%: .* of \d+ data sets", verdict)
    assert box["top"] - reader.boxes(".highlights dd")[0]["bottom"] < 60 and box["bottom"] < reader.height

    assert any(remark.startswith("Graph-ridge is ours") for remark in reader.each(".remark"))
    leaders = dict(zip(reader.each(".columns th[data-heading*='-']"), reader.each(".leaders a"), strict=True))
    assert "Graph-ridge" not in {name for table, name in leaders.items() if table.startswith(("PACS", "Office"))}
    [on_har] = [name for table, name in leaders.items() if table.startswith("UCI HAR")]
    assert on_har in ("DCTN", "MCC")  # MDD is level with them only when rounded.


def test_overalls_headings_are_short_and_each_names_its_data_set(reader):
    open_the_ranking(reader)
    headings = [" ".join(text.split()) for text in reader.each(".columns th")]
    assert {"PACS", "PACS half", "Office-31 tv", "Office-31 DINOv2", "digits-mini tail"} <= set(headings)
    assert len(set(headings)) == len(headings)
    assert max(box["height"] for box in reader.boxes(".columns th")) < 80
    assert reader.boxes("tbody tr")[0]["bottom"] <= reader.height
    if reader.width == 1280:
        reader.page.evaluate("scrollBy(0, 700)")
        assert {round(box["top"]) for box in reader.boxes(".columns th")} == {0}
    reader.open("overall", "view=Other tables")
    headings += [" ".join(text.split()) for text in reader.each(".columns th")]
    assert "PACS tail corrected" in headings
    assert not [heading for heading in headings if re.search("=|none|no shift", heading)]


def test_terms_explains_every_heading_setting_data_set_and_task(reader):
    reader.open("terms")
    terms = dict(zip(reader.each("dt", "each.textContent"), reader.each("dd", "each.textContent"), strict=True))
    assert terms["C,P,S→A"] == "Trained on cartoon, photo, sketch, and adapted to art_painting."
    assert "sketches" in terms["PACS"] and "resnet50.tv_in1k" in terms["Office-31 tv"]
    assert "--protocol" in terms["Protocol"]
    used = reader.page.evaluate(
        """() => {
            for (const view of document.querySelectorAll(".view")) followRule(view, openingRule);
            const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent.trim());
            const headings = [...document.querySelectorAll("article:not([data-kind=published]) .columns th")];
            const inFull = ({ dataset, textContent }) => /→/.test(dataset.heading) ? dataset.heading : textContent;
            return {
                headings: headings.map((each) => inFull(each).trim()),
                datasets: texts(".datasets a[data-dataset]").slice(1),
                settings: texts("tbody .method, section > h2, .notes p:first-child").join(" ").match(/\\w+(?==)/g),
            };
        }"""
    )

    def is_explained(name):
        stem = re.split(r",| \(", name)[0]
        as_value = re.search(rf"\b{name}\b", terms["Label shift"]) if name.isalpha() else None
        if re.fullmatch(r"[\d.]+", name):  # a column of a table that sets these conditions side by side
            return {"Source count", "Label noise"} <= terms.keys()
        return name in terms or stem in terms or f"{name}=N" in terms or as_value or name.lower() == "category shift"

    assert {"holdout", "mining", "search"} <= set(used["settings"])
    assert {name for names in used.values() for name in names if not is_explained(name)} == set()
    assert not re.search("Standards|checkpoint", reader.page.evaluate("document.querySelector('main').textContent"))


def test_every_cell_opens_and_names_its_data_set_and_condition(reader):
    def opened(selector):
        reader.press(selector)
        text = reader.page.locator("dialog[open]").inner_text()
        assert reader.page.locator("dialog").bounding_box()["width"] <= reader.width
        reader.page.keyboard.press("Escape")
        return text

    reader.open("overall", "find=mcc")
    column = reader.each(".columns th", "each.textContent.trim() === 'PACS half' && each.cellIndex + 1")
    details = opened(f".view.current tbody tr:not([hidden]) td:nth-child({max(column)})")
    assert all(words in details for words in ("MCC", "PACS", "label shift half", "C,P,S→A", "--label-shift half"))
    reader.open("Office-31 a1 overlap")
    assert "Office-31 · resnet50.a1_in1k, frozen · overlap shift" in opened(".view.current .opens")


def test_the_filter_finds_whole_methods_by_any_name_in_tables_and_plots(reader):
    reader.open("PACS")
    everything = reader.each("[data-kind=forest] .dots[d*=' ']:not(.legend *)", "each.getAttribute('d')")[0]
    places = dict(zip(reader.each("[data-kind=forest] .y span"), re.findall(r"M(\d+)", everything), strict=True))
    for text, expected in {"dann": {"RevGrad"}, "graph ridge": {"Graph-ridge"}, "dan, mcc": {"DAN", "MCC"}}.items():
        reader.find(text)
        assert reader.methods() == expected
    names, bands = reader.each("[data-kind=forest] .y span"), reader.boxes("[data-kind=forest] .y span")
    assert {re.match(r"\w+", name)[0] for name in names} == {"DAN", "MCC"}
    [area] = reader.boxes("[data-kind=forest] .area svg")
    dots = re.findall(r"M(\d+) (\d+)", reader.each("[data-kind=forest] .area .dots", "each.getAttribute('d')")[0])
    for name, band, (x, y) in zip(names, bands, dots, strict=True):
        assert x == places[name] and band["top"] < area["top"] + area["height"] * int(y) / 1000 < band["bottom"]

    reader.press(".tabs [data-view=Training]")
    assert set(reader.each(".legend button", "each.textContent")) == {"DAN", "MCC"}
    assert set(reader.each(".area .line", "each.textContent")) == {"DAN", "MCC"}


def smallest_type(pdf, words):
    """The height of the lowest such word's box, in points."""
    boxes = subprocess.run(["pdftotext", "-bbox", pdf, "-"], capture_output=True, text=True, check=True).stdout
    found = re.findall(r'yMin="([\d.]+)" xMax="[\d.]+" yMax="([\d.]+)">(.*?)<', boxes)
    return min(float(bottom) - float(top) for top, bottom, text in found if re.fullmatch(words, text))


def test_an_export_of_overall_has_numbers_in_its_columns_and_only_the_rows_shown(reader):
    reader.open("overall", "find=dan,mcc,graph-ridge")
    rows = list(csv.DictReader(io.StringIO(reader.exported("csv"))))
    assert [row["Method"] for row in rows] == reader.each("tbody .method a")
    words = ("Protocol", "Method", "Selection rule", "Mark", "Remarks")
    figures = [value for row in rows for name, value in row.items() if name not in words]
    assert all(re.fullmatch(r"(-?\d+\.?\d*(e-\d+)?)?", value) for value in figures)
    assert float(rows[0]["Mean rank low"]) < float(rows[0]["Mean rank"]) < float(rows[0]["Mean rank high"])
    assert "digits-mini: n/a" in next(row["Remarks"] for row in rows if row["Method"] == "Graph-ridge")
    for format in ("md", "tex"):
        text = reader.exported(format)
        assert not re.search(r"\d+ rows", text) and "Source combine & SHOT" not in text and "| SHOT" not in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_overall_is_legible_in_latex(reader):
    reader.open("overall")
    assert "Office-31 DINOv2" in typeset(reader.exported("tex"))
    assert "Float too large" not in Path("paper.log").read_text(encoding="latin-1")
    assert smallest_type("paper.pdf", r"\+\d+\.\d") > 0.88 * LEAST_LEGIBLE  # a box of Computer Modern is that high


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_overall_is_legible_on_paper_and_says_which_rows_it_shows(reader):
    reader.open("overall")
    reader.find("dan, mcc")
    [status] = reader.each("#status")
    reader.page.pdf(path="page.pdf", prefer_css_page_size=True)
    printed = subprocess.run(["pdftotext", "page.pdf", "-"], capture_output=True, text=True, check=True).stdout
    last_column = reader.each("tbody tr:not([hidden]) td:last-child")[0].strip()
    assert status in printed and last_column in printed
    # Each row has its protocol under its name. Names will not do, since the highlights may have any of them.
    protocols = re.findall(r"(?m)^(?:Source combine|Multi-source|Single best)$", printed)
    assert "DAN" in printed.splitlines() and len(protocols) == len(reader.each("tbody tr")) < 10
    assert smallest_type("page.pdf", r"\+\d+\.\d") > 1.1 * LEAST_LEGIBLE


def test_a_line_can_be_singled_out_and_a_method_keeps_its_colour(reader):
    look = "[each.textContent, getComputedStyle(each).stroke + getComputedStyle(each).strokeDasharray]"
    looks = set()
    for table in ("PACS", "Office-31 a1"):
        reader.open(table, "view=Training")
        looks |= set(map(tuple, reader.each(".area .line", look)))
    assert len(looks) == len(dict(looks)) > 14
    crowded = "figure:nth-of-type(2)"
    legend = reader.each(f"{crowded} .legend button")
    assert len({dict(looks)[name] for name in legend}) == len(legend) > 10  # more than there are hues

    mcc = f"{crowded} .legend li:nth-child({legend.index('MCC') + 1}) button"

    def clear_lines():
        return set(
            reader.each(f"{crowded} .area .line", "getComputedStyle(each).opacity > 0.5 ? each.textContent : ''")
        )

    reader.press(mcc)
    assert clear_lines() == {"MCC", ""}
    reader.press(mcc)
    assert "" not in clear_lines()


def test_a_laptop_shows_every_column_and_nothing_is_wider_than_a_phone(reader):
    tables = reader.page.evaluate("sections.filter((each) => each.querySelector('.view')).map((each) => each.id)")
    for table in tables:
        reader.open(table)
        assert reader.page.evaluate("document.documentElement.scrollWidth") <= reader.width, table
        for chip in reader.boxes(".choice [aria-current]"):
            assert 0 <= chip["left"] < chip["right"] <= reader.width, table
        if reader.width == 1280:
            assert not any(reader.each(".scroll", "each.firstChild.offsetWidth > each.clientWidth")), table


def test_the_note_on_searches_is_about_the_rows_that_are_ranked(reader):
    reader.open("overall")
    assert [note for note in reader.each(".notes p") if "a search" in note or "searches" in note] == [
        "No ranked row had a search of its settings."
    ]
    reader.open("PACS")
    [note] = [note for note in reader.each(".notes p") if note.startswith("Unequal searches")]
    searched = reader.each("tbody tr[data-name*='search=']", "each.dataset.name")
    assert re.findall(r"[\w-]+/[\w:=-]+", note) == searched and note.endswith("no search for any other row.")


def test_the_focus_stays_in_sight_on_the_way_up(reader):
    reader.open("PACS")
    reader.page.evaluate(
        """() => {
            const row = shown.view.querySelector("tbody").rows[9];
            row.querySelector("a").focus();
            scrollBy(0, row.getBoundingClientRect().top - 45);
        }"""
    )
    for _ in range(13):
        reader.page.keyboard.press("Shift+Tab")
        assert reader.page.evaluate(
            """async () => {
                await new Promise(requestAnimationFrame);
                const { left, right, top, bottom } = document.activeElement.getClientRects()[0];
                const corners = [[left + 2, top + 2], [right - 2, bottom - 2]];
                const headings = shown.view.querySelector(".columns .method").getBoundingClientRect();
                const seen = corners.every((at) => document.activeElement.contains(document.elementFromPoint(...at)));
                return seen && headings.top < 1;
            }"""
        )


def test_back_goes_back_after_the_current_tab_is_pressed(reader):
    reader.open("overall")
    reader.open("PACS")
    reader.press(".tabs [aria-current]")
    reader.press(".choice [aria-current]")
    reader.page.evaluate(
        "() => new Promise((done) => { addEventListener('popstate', () => done(), { once: true }); history.back() })"
    )
    assert reader.each("h2") == ["What wins, and where"]


def test_a_table_says_what_its_data_is_and_only_counts_many_domains(reader):
    reader.open("landmine")
    assert reader.each(".lead") == [
        "Radar features of objects in 29 fields, of which a few are mines. Its 29 domains are listed under Terms."
    ]
    reader.open("PACS")
    assert "sketch (S)" in reader.each(".lead")[0]
