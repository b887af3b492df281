"""The report of `adapt` in a real browser, as an engineer reads it, for each kind of input."""

import re
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import binomtest, ks_2samp

import mudabench
from browsing import launched, shown
from making import image_tree, mentions, picture

pytestmark = pytest.mark.slow

CLASSES = np.array(["bolt", "=nut", 'wing, "nut"'])
SOURCES = ("north_assembly_line", "south")
NEW = "third_assembly_line"
SIZE = 90
PHONE = {"width": 320, "height": 640}


def appearances(random):
    """Return the true classes and those that the samples look like. Some bolts look like nuts, and no others err."""
    y = random.permutation(np.arange(SIZE) % 3)
    return y, np.where((y == 0) & (random.random(SIZE) < 0.3), 1, y)


def write_rows(place, y, looks, random):
    x = 6 * np.eye(3)[looks] + random.normal(size=(SIZE, 3))
    table = pd.DataFrame(x.round(2), columns=["width", "depth", "mass"])
    table["oven_temperature"] = random.normal(26 if y is None else 20, 2, SIZE).round(1)
    table["finish"] = random.choice(["matt", "gloss"], SIZE)
    (table if y is None else table.assign(label=CLASSES[y])).to_csv(f"{place}.csv", index=False)
    return [f"{place.name}.csv:{row:02}" for row in range(SIZE)]


def write_images(place, y, looks, random):
    files = [place / ("" if y is None else CLASSES[y[row]]) / f"frame_{row:04}.png" for row in range(SIZE)]
    for file, look in zip(files, looks, strict=True):
        picture(file, look)
    return [f"{place.name}/{file.name}" for file in files]


def write_signals(place, y, looks, random):
    x = random.normal(0, 0.2, (SIZE, 2, 40))
    x[:, 0] += np.sin(np.arange(40) * (0.3 + 0.8 * looks[:, None]) + random.random((SIZE, 1)))
    x[:, 1] *= 2 if y is None else 1
    np.savez(place, x=x, **({} if y is None else {"y": CLASSES[y]}))
    return [f"{place.name}.npz:{row:02}" for row in range(SIZE)]


def write_texts(place, y, looks, random):
    phrases = ["a long threaded shaft", "a small hexagonal ring", "two flat wings to turn"]
    ending = "<b>received</b>" if y is None else "seen"
    texts = [f"It has {phrases[look]}, as {ending} in lot {random.integers(10**6)}" for look in looks]
    table = pd.DataFrame({"text": texts})
    (table if y is None else table.assign(label=CLASSES[y])).to_csv(f"{place}.csv", index=False)
    return [f"{place.name}.csv:{row:02}" for row in range(SIZE)]


KINDS = {
    "rows": (write_rows, None),
    "images": (write_images, "pixels"),
    "signals": (write_signals, None),
    "texts": (write_texts, "words"),
}


@pytest.fixture(scope="module")
def browser():
    with launched() as opened:
        yield opened


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    """One kind of data, adapted without labels into `first`, and with a filled-in sheet into `second`."""
    root = tmp_path_factory.mktemp("adapt")
    (root / "sites").mkdir()
    write, backbone = KINDS[request.param]
    random = np.random.default_rng(0)
    for source in SOURCES:
        write(root / "sites" / source, *appearances(random), random)
    y, looks = appearances(random)
    truth = dict(zip(write(root / "sites" / NEW, None, looks, random), CLASSES[y], strict=True))

    def adapt(output, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(root)
            return mudabench.adapt("sites", output, backbone=backbone, quiet=True, **options)

    first = adapt("first")
    sheet = pd.read_csv(root / first.sheet).assign(label=lambda sheet: sheet.path.map(truth))
    sheet.to_csv(root / "filled.csv", index=False)
    second = adapt("second", labels="filled.csv")
    answers = first.predictions.set_index("path").predicted[sheet.path].to_numpy()
    return SimpleNamespace(
        kind=request.param,
        root=root,
        truth=truth,
        adapt=adapt,
        first=first,
        second=second,
        sheet=sheet,
        answers=answers,
    )


@pytest.fixture
def visit(browser):
    """Open a folder's report. The page may neither complain nor use the network."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    page = context.new_page()
    troubles = []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or troubles.append(request))

    def open_report(folder):
        page.goto((folder / "report.html").resolve().as_uri())
        return page

    yield open_report
    context.close()
    assert troubles == []


def rows_of(page, table):
    return page.eval_on_selector_all(
        f"{table} tbody tr", "rows => rows.map(row => [...row.cells].map(c => c.innerText))"
    )


def percentages(text):
    return [float(number) for number in re.findall(r"([\d.]+)%", text.replace("95% interval", ""))]


def bottom_of(page, selector):
    return page.locator(selector).evaluate("element => element.getBoundingClientRect().bottom")


def save_sheet(page, file):
    with page.expect_download() as download:
        page.locator("#save").press("Enter")
    download.value.save_as(file)
    return pd.read_csv(file, keep_default_na=False, dtype=str)


def test_the_first_screen_has_one_verdict_and_the_next_step(case, visit):
    for folder, result, sheet in (("first", case.first, "labels.csv"), ("second", case.second, "labels-2.csv")):
        page = visit(case.root / folder)
        assert page.locator("h2").all_inner_texts()[0] == result.sentences[0]
        assert len(re.findall(r"(?i)\bship\b", page.inner_text("body"))) == 1
        assert mentions(page.inner_text("#next"), "--labels", f"{folder}/{sheet}")
        assert bottom_of(page, "#verdict") < 720
        assert len(result.sentences) == 4
        assert page.locator("section").last.locator(".members").count() == 1
        page.set_viewport_size(PHONE)
        assert bottom_of(page, "#next") < PHONE["height"]
        page.set_viewport_size({"width": 1280, "height": 720})
    assert "estimate" not in page.inner_text("body").lower()  # a measurement takes its place
    assert set(percentages(visit(case.root / "first").inner_text("#verdict"))) == {round(case.first.estimate)}


def test_three_answers_are_scored_on_the_same_samples(case, visit):
    page = visit(case.root / "second")
    answer, unadapted, constant = rows_of(page, "#helped")
    counts = case.sheet.label.value_counts()
    is_right = case.sheet.label == case.answers
    assert percentages(answer[1])[0] == round(100 * is_right.mean())
    assert percentages(answer[2])[0] == round(100 * is_right.groupby(case.sheet.label).mean().mean())
    assert percentages(unadapted[1])[0] == round(case.second.unadapted)
    assert any(name in constant[0] for name in counts.index[counts == counts.max()])
    assert percentages(constant[1])[0] == 2 * counts.max()
    assert mentions(page.inner_text("#helped"), "better", "always", "more than chance")
    assert [row[0] for row in rows_of(visit(case.root / "first"), "#helped")] == list(SOURCES)


def test_what_differs_is_named_or_shown(case, visit):
    page = visit(case.root / "first")
    changes = {name: values for name, *values in rows_of(page, ".changes")}
    if case.kind == "rows":
        *sources, site = (pd.read_csv(case.root / f"sites/{name}.csv") for name in (*SOURCES, NEW))
        p = {name: ks_2samp(pd.concat(sources)[name], site[name]).pvalue for name in site.select_dtypes("number")}
        assert set(changes) == {name for name in p if p[name] < 0.01 / site.shape[1]}
        name, values = next(iter(changes.items()))
        old, new = (float(re.search(r"[\d.]+", text)[0]) for text in values)
        assert (name, old, new) == ("oven_temperature", pytest.approx(20, abs=1), pytest.approx(26, abs=1))
        return
    if case.kind == "signals":
        assert "3 standard deviations either side of its mean at its own site" in page.locator("#differs").inner_text()
        assert [float(text.split("±")[1]) for text in changes["2"]] == pytest.approx([0.2, 0.4], abs=0.03)
    if case.kind == "texts":
        assert [percentages(text) for text in changes["received"]] == [[0], [100]]
    predicted = case.first.predictions.set_index("path").predicted
    assert page.locator(".examples tbody").count() == len(CLASSES)
    for group in page.locator(".examples tbody").all():
        old, new = group.locator("td").all()
        assert set(old.locator("small").all_inner_texts()) == set(SOURCES)
        [name] = set(predicted[new.locator("small").all_inner_texts()])
        assert group.locator("th").inner_text().endswith(name)
        assert new.bounding_box()["y"] == old.bounding_box()["y"]
        assert group.locator("img, blockquote").count() == 6


def test_confused_pairs_come_from_labels_or_else_from_validation(case, visit):
    assert rows_of(visit(case.root / "first"), ".pairs")[0][:2] == ["bolt", "=nut"]
    mistakes = Counter(pair for pair in zip(case.sheet.label, case.answers, strict=True) if pair[0] != pair[1])
    sizes = case.sheet.label.value_counts()
    expected = [[true, answer, f"{count} of {sizes[true]}"] for (true, answer), count in mistakes.items()]
    assert expected and sorted(rows_of(visit(case.root / "second"), ".pairs")) == sorted(expected)


def test_the_samples_are_labelled_by_keyboard_and_saved_as_a_sheet(case, visit):
    page = visit(case.root / "first")
    elsewhere = page.locator("section:not(#label)").all_inner_texts()
    assert not [path for path in case.sheet.path if path in "".join(elsewhere)]  # the answers would show there
    assert not [name for name in CLASSES if name in page.text_content("#samples")]
    page.get_by_role("link", name="Start labelling").press("Enter")
    assert page.locator("#classes [aria-pressed=true]").count() == 0
    keys = {text[2:]: text[0] for text in page.locator("#classes button").all_inner_texts()}

    sample = shown(page, "#samples figure")
    row = int(re.findall(r"\d+", case.sheet.path[0])[-1])
    if case.kind in ("rows", "texts"):
        cells = pd.read_csv(case.root / f"sites/{NEW}.csv").iloc[row]
        assert sample.locator("dd, blockquote").all_inner_texts() == [str(cell).removesuffix(".0") for cell in cells]
    else:
        assert sample.locator("img").evaluate("image => image.naturalWidth && image.clientHeight") > 200

    page.keyboard.press(keys[next(name for name in CLASSES if name != case.sheet.label[0])])
    page.keyboard.press("ArrowLeft")
    page.keyboard.type("".join(keys[label] for label in case.sheet.label[:30]))
    page.reload()
    assert case.sheet.path[30] in sample.inner_text()
    sample.scroll_into_view_if_needed()
    page.keyboard.type("".join(keys[label] for label in case.sheet.label[30:]))
    save_sheet(page, case.root / "saved.csv")
    assert case.adapt("third", labels="saved.csv").run_dir == case.second.run_dir
    assert mentions(visit(case.root / "second").inner_text("#progress"), "0", "40")


def test_an_audit_has_its_interval_and_needs_enough_random_samples(case, visit):
    right = int((case.sheet.label == case.answers).sum())
    interval = [round(100 * end) for end in binomtest(right, 50).proportion_ci()]
    figure = visit(case.root / "second").inner_text("#figure")
    assert "Audited accuracy" in figure and percentages(figure) == [2 * right, *interval]

    least_sure = case.first.predictions.nsmallest(30, "confidence")[["path"]]
    for name, sheet in {"chosen": least_sure, "few": case.sheet[:3]}.items():
        sheet.assign(label=sheet.path.map(case.truth)).to_csv(case.root / f"{name}.csv", index=False)
        result = case.adapt(name, labels=f"{name}.csv")
        page = visit(case.root / name)
        assert "udited" not in page.inner_text("body") and result.unadapted is None
        assert mentions(page.inner_text("#verdict .warning"), f"{name}.csv", "no accuracy")
        assert set(percentages(page.inner_text("#verdict"))) == {round(result.estimate)}


def test_labels_that_were_sorted_alone_stop_the_command(case, visit):
    shutil.copytree(case.root / "first", case.root / "kept")
    case.sheet.assign(label=sorted(case.sheet.label)).to_csv(case.root / "sorted.csv", index=False)
    with pytest.raises(mudabench.MudabenchError, match=r"sorted\.csv.*--trust-labels"):
        case.adapt("kept", labels="sorted.csv")
    assert visit(case.root / "kept").inner_text("#verdict h2") == case.first.sentences[0]

    case.sheet.sort_values("label").to_csv(case.root / "whole.csv", index=False)
    case.adapt("kept", labels="whole.csv")
    assert visit(case.root / "kept").inner_text("#verdict h2") == case.second.sentences[0]


# The names and numbers that lie on two lines. A sample's name may break between its pieces, and those are text nodes.
BROKEN_WORDS = r"""() => {
  const broken = [];
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/(--)?\w+([.,]\d+)*%?/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.mark.parametrize(("media", "width"), [("screen", 320), ("print", 680)])
def test_names_numbers_and_headings_stay_whole(case, visit, media, width):
    for folder in ("first", "second"):
        page = visit(case.root / folder)
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(BROKEN_WORDS) == []
        tables = "table" if media == "print" else "table:not(.examples)"  # on a phone, each cell there has a heading
        assert shown(page, f"{tables} thead th").count() == page.locator(f"{tables} thead th").count() > 10
        assert shown(page, "button").count() == 0 if media == "print" else shown(page, "#save").count() == 1
    page.evaluate("document.body.style.wordBreak = 'break-all'")
    assert page.evaluate(BROKEN_WORDS)  # The search does find them.
    page.evaluate("document.body.style.wordBreak = ''")
    if media == "print":
        assert page.pdf(format="A4").count(b"/Type /Page\n") in range(2, 8)


def test_many_classes_are_typed_and_a_new_one_takes_two_presses(visit):
    random = np.random.default_rng(0)
    names = np.array([f"part {number}" for number in range(1, 23)])
    y = np.arange(110) % 22
    north, south, new = (4 * np.eye(22)[y] + random.normal(size=(110, 22)) for _ in range(3))
    result = mudabench.adapt({"north": (north, names[y]), "south": (south, names[y]), "new": new}, "out", quiet=True)
    assert list(result.predictions) == ["path", "predicted", "confidence", "unfamiliar"]

    page = visit(Path("out"))
    page.locator("#samples").scroll_into_view_if_needed()
    page.keyboard.type("Part_1\n21\n")
    page.keyboard.press("ArrowRight")
    page.keyboard.type("=spring\n")
    assert mentions(page.inner_text("#progress"), "2", "50")
    page.keyboard.type("\nspr\n7\n")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Delete")
    assert list(save_sheet(page, "saved.csv").label[:6]) == ["part 1", "part 21", "", "'=spring", "'=spring", ""]
    assert "--new-class" in page.inner_text("#saved")


def test_names_stay_text_and_photographs_keep_their_shape(visit):
    from axe_playwright_python.sync_playwright import Axe

    classes = ("<b>&amp;", "{{ 7 * 7 }}", "<!--<script>" + "long" * 30)
    target = "<img src=x onerror=alert(1)>"
    data = image_tree(Path("<i>sites"), ("<u>north", "south"), classes, each=8)
    for index in range(60):
        file = picture(data / target / classes[index % 3] / f'"><script>,{index}.png', index)
        Image.open(file).resize((600, 400)).save(file)
    mudabench.adapt(data, "out", target=target, backbone="pixels", quiet=True)
    assert Path("out/report.html").stat().st_size < 1_000_000

    page = visit(Path("out"))
    assert all(name in page.inner_text("body") for name in (*classes, target, "<u>north"))
    assert page.locator("u, img:not([src^='data:image'])").count() == 0 and page.locator("script").count() == 2
    assert shown(page, "#samples img").evaluate("image => [image.naturalWidth, image.naturalHeight]") == [256, 171]
    page.locator("#classes button", has_text="7 * 7").click()
    saved = save_sheet(page, "saved.csv")
    assert saved.label[0] == classes[1]
    pd.testing.assert_frame_equal(
        saved.assign(label=""), pd.read_csv("out/labels.csv", keep_default_na=False, dtype=str)
    )
    for size in ({"width": 1280, "height": 720}, PHONE):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
        checked = Axe().run(page)
        assert checked.violations_count == 0, checked.generate_report()
