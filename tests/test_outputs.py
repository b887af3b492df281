"""One rule for every file that a user asks for."""

import os
import shutil
import stat
import subprocess
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import mudabench
from making import COMMAND, cli, mentions, picture, store_row
from mudabench.api import reports
from mudabench.core import outputs
from mudabench.core.outputs import OUTPUT_RECORD, claim_output, write_together
from mudabench.store import bundle, bundle_parts

RELEASE = Path(__file__).parent / "release"
COMMANDS = {
    "page.html": ("report", "--no-figures"),
    "report.md": ("report",),
    "report.tex": ("report",),
    "report.csv": ("report",),
    "report.json": ("report",),
    "table.tex": ("table", "dan"),
    "table.md": ("table", "dan"),
    "runs.zip": ("bundle",),
    "answers.csv": ("predict", "RUN"),
    "labels.csv": ("predict", "RUN", "--sample", 5),
    "sheet.png": ("data", "check", "sites"),
}
every_output = pytest.mark.parametrize("name", COMMANDS)


@pytest.fixture
def write(results, tree):
    store_row(results, "dan", [70, 72], targets=["webcam"])
    Path("sites").symlink_to(tree)
    run = min(results.glob("runs/*"))
    return lambda name, output, *more: cli(*(run if a == "RUN" else a for a in COMMANDS[name]), "-o", output, *more)


def contents(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def assert_refused(message, *command):
    before = contents()
    outcome = cli(*command)
    assert (outcome.exit_code, message in outcome.stderr) == (2, True), outcome.stderr
    assert contents() == before


@every_output
def test_a_command_repeats_through_a_link_and_keeps_the_mode(write, name):
    Path(name).symlink_to(real := Path("elsewhere", name))
    assert write(name, name).exit_code == 0
    first, inode = real.read_bytes(), real.stat().st_ino
    real.chmod(0o640)
    assert write(name, name).exit_code == 0
    assert Path(name).is_symlink()
    assert real.stat().st_ino != inode
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (first, 0o640)
    assert set(real.parent.iterdir()) == {real, real.with_name(OUTPUT_RECORD)}


@every_output
def test_a_stranger_is_replaced_only_by_force(write, name):
    Path(name).write_text("path,note\na.png,mug\n")
    refused = write(name, name)
    assert (refused.exit_code, "--force" in refused.stderr) == (2, True)
    assert Path(name).read_text() == "path,note\na.png,mug\n"
    assert write(name, name, "--force").exit_code == 0
    assert b"a.png,mug" not in Path(name).read_bytes()


def test_an_output_of_another_kind_is_a_stranger(write):
    one_of_each = ["report.tex", "table.tex", "runs.zip", "answers.csv", "labels.csv", "sheet.png"]
    assert {write(name, name).exit_code for name in one_of_each} == {0}
    assert {write(name, other).exit_code for name in one_of_each for other in one_of_each if other != name} == {2}


@every_output
def test_an_output_with_one_byte_changed_is_kept(write, name):
    write(name, name)
    before, edited = Path(name).stat(), bytearray(Path(name).read_bytes())
    edited[-2] ^= 1
    Path(name).write_bytes(edited)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert write(name, name).exit_code == 2
    assert Path(name).read_bytes() == edited


def test_a_users_own_zip_picture_and_page_are_kept(write):
    with zipfile.ZipFile("sites.zip", "w") as archive:
        archive.writestr("manifest.json", "{}")
    assert_refused("no record of writing it", "bundle", "-o", "sites.zip")
    assert_refused("no record of writing it", "data", "check", "sites", "-o", picture(Path("holiday.png")))
    Path("reports").mkdir()
    Path("reports/index.html").write_text("<!doctype html>\n<title>mudabench and I</title>")
    assert_refused("no record of writing it", "report")


def test_what_has_no_record_needs_force_once(write):
    for earlier, name in (("format1/bundle.zip", "runs.zip"), ("format1/report.csv", "report.csv")):
        shutil.copy(RELEASE / earlier, name)
        refused = write(name, name)
        assert (refused.exit_code, "--force" in refused.stderr) == (2, True)
        assert [write(name, name, *more).exit_code for more in (["--force"], [])] == [0, 0]


@pytest.mark.parametrize("name", ["report.csv", "table.tex", "runs.zip", "answers.csv"])
def test_no_spelling_of_a_runs_file_is_replaced(write, results, name):
    record = min(results.glob("runs/*")) / "run.json"
    Path("link").symlink_to(record)
    Path("twin").hardlink_to(record)
    before = contents()
    for spelling in (record, "link", "twin", Path("absent/..") / record.relative_to(Path.cwd())):
        assert "is an input" in write(name, spelling, "--force").stderr
    assert contents() == before


def test_a_bundle_that_is_read_is_never_replaced(write):
    assert [write("runs.zip", "results/published/mine.zip").exit_code for _ in range(2)] == [0, 0]
    assert_refused("is an input", "report", "-o", "results/published/mine.zip", "--force")
    write("runs.zip", "runs.zip")
    for command in (["report"], ["table", "dan"], ["bundle"]):
        assert_refused("is an input", *command, "--results-dir", "runs.zip", "-o", "./runs.zip", "--force")


WITH_PLUGINS = [("report",), ("table", "dan"), ("confusion", "dan"), ("predict", "absent")]


@pytest.mark.parametrize("command", WITH_PLUGINS)
def test_a_plug_in_and_what_it_imports_are_never_replaced(write, own_registry, command):
    plugin, helper = f"{command[0]}_plugin.py", f"{command[0]}_helper.py"
    Path(plugin).write_text(f"import {Path(helper).stem}\n")
    Path(helper).write_text("WORK = 'of a month'\n")
    for file in (plugin, helper):
        before = Path(file).read_text()
        assert "is an input" in cli(*command, "--plugin", plugin, "-o", file, "--force").stderr
        assert Path(file).read_text() == before


@pytest.mark.parametrize("command", WITH_PLUGINS)
def test_a_file_in_a_plug_in_folder_is_kept_though_nothing_imports_it(write, own_registry, command):
    Path("mine").mkdir()
    Path("mine/empty_plugin.py").touch()
    Path("mine/_draft.py").write_text("WORK = 'of a month'\n")
    assert_refused("is an input", *command, "--plugin", "mine", "-o", "mine/_draft.py", "--force")


def test_the_python_calls_follow_the_suffix_as_the_commands_do(write):
    for name, call in {"report.md": mudabench.write_report, "table.md": partial(mudabench.write_table, "dan")}.items():
        assert call(name) == call(format="markdown") != call()
    assert mudabench.write_table("dan", "other.md", format="latex") == mudabench.write_table("dan")


def test_a_data_sets_image_is_never_replaced_but_a_sheet_beside_it_is(write, tree):
    assert "is an input" in write("sheet.png", tree / "dslr/mug/frame 0.png", "--force").stderr
    assert [write("sheet.png", tree / "sheet.png").exit_code for _ in range(2)] == [0, 0]
    with pytest.raises(mudabench.UsageError, match="is an input"):
        mudabench.check_data(tree, contact_sheet="sites/dslr/mug/frame 1.png", force=True)


def test_predict_replaces_neither_its_table_nor_its_model_nor_its_data(features):
    shutil.copytree(features, "data")
    options = {"protocol": "source-combine", "method": "source-only", "target": "a", "seeds": 1, "steps": 2}
    mudabench.run(dataset="data", save_model=True, quiet=True, **options)
    [run] = Path("results/runs").iterdir()
    pd.DataFrame([[0.5] * 12] * 3).to_csv("new.csv", header=False, index=False)
    for model in (run, run / "model.safetensors"):
        for output in ("new.csv", run / "model.safetensors", run / "predictions.npz", "data/b.npz"):
            assert_refused("is an input", "predict", model, "new.csv", "-o", output, "--force")
    assert [cli("predict", run, "new.csv", "-o", "data/out.csv").exit_code for _ in range(2)] == [0, 0]


def test_the_refusal_comes_before_anything_is_read():
    Path("mine").write_text("mine")
    Path("empty").mkdir()
    for command in (["report"], ["table", "dan"], ["bundle"], ["predict", "absent"], ["data", "check", "empty"]):
        assert_refused("mine exists", *command, "-o", "mine")
        assert_refused("is not a folder", *command, "-o", "mine/below")


def test_figures_replace_only_figures(write):
    command = ("report", "-o", "report.md", "--figures-dir", "figures")
    assert [cli(*command).exit_code for _ in range(2)] == [0, 0]
    picture(last := max(Path("figures").glob("*.png")))
    assert_refused(f"{last} has been changed", *command)


def test_a_pipe_is_written_and_stays(write):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    assert write("answers.csv", "pipe").exit_code == 0
    assert Path("pipe").is_fifo()
    reader.join()
    assert received[0].startswith("path,predicted,confidence\n")


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="there is no /dev/stdout")
@pytest.mark.slow
def test_standard_output_that_the_shell_sent_to_a_file_is_appended_to(write):
    Path("log").write_text("before\n")
    Path("out").symlink_to("/dev/stdout")  # so that a fault replaces this link, and not the system's
    with Path("log").open("a") as log:
        subprocess.run([*COMMAND, "table", "dan", "-o", "out"], stdout=log, check=True)
    assert Path("log").read_text().startswith("before\n\\begin{table}")


def test_a_filled_in_sheet_outlasts_force(write):
    write("labels.csv", "labels.csv")
    pd.read_csv("labels.csv").assign(label="mug").to_csv("labels.csv", index=False)
    shutil.copy("labels.csv", "copy.csv")
    before = contents()
    attempts = [(name, sheet) for name in COMMANDS for sheet in ("labels.csv", "copy.csv")]
    for name, sheet in attempts:
        assert mentions(write(name, sheet, "--force").stderr, "label sheet", "written in")
        assert "--force" not in write(name, sheet).stderr
    assert contents() == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "path,label,checksum,dr_smith\na.csv:1,,x0123456789ab,sick\n",
        "path,label,checksum\na.csv:1,sick, I think,x0123456789ab\n",
        'path,label\n"a.csv:1,sick\na.csv:2,\n',
        '"Label";"Path"\r\n"maláde";"a.csv:1"\r\n',
        "All of these are sick\npath\tlabel\na.csv:1\t\n",
    ],
)
def test_any_writing_in_a_sheet_with_no_record_outlasts_force(text, encoding):
    Path("mine.csv").write_text(text, encoding=encoding)
    with pytest.raises(mudabench.UsageError):
        claim("mine.csv", force=True)


def test_a_workbook_of_labels_outlasts_force():
    pd.DataFrame({"path": ["a.csv:1"], "label": "", "dr_smith": "sick"}).to_excel("mine.xlsx", index=False)
    with pytest.raises(mudabench.UsageError):
        claim("mine.xlsx", force=True)


def test_a_blank_sheet_with_no_record_is_replaced_by_force():
    Path("blank.csv").write_text('path,label,checksum,id,note\n"a, b.csv:1",,x0123456789ab,P1,\n')
    claim("blank.csv", force=True).write(b"new")
    assert Path("blank.csv").read_bytes() == b"new"


def claim(path, force=False):
    return claim_output(path, "table", inputs=(), force=force)


def test_the_record_goes_with_its_folder_but_not_with_a_renamed_file():
    claim("first/a.tex").write(b"one")
    shutil.copytree("first", "copied")
    Path("first").rename("moved")
    claim("copied/a.tex").write(b"two")
    claim("moved/a.tex").write(b"two")
    Path("moved/a.tex").rename("moved/final.tex")
    with pytest.raises(mudabench.UsageError, match="no record"):
        claim("moved/final.tex")
    claim("moved/b.tex").write(b"three")
    assert "a.tex" not in Path("moved", OUTPUT_RECORD).read_text()


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("edited", ["a.tex", "other/b.tex", "new.tex"])
def test_an_edit_during_the_work_stops_every_file(edited, force):
    write_together({claim("a.tex"): b"old", claim("other/b.tex"): b"old"})
    claimed = [claim(name, force) for name in ("a.tex", "other/b.tex", "new.tex")]
    Path(edited).write_text("mine")
    before = contents()
    with pytest.raises(mudabench.UsageError, match=f"{edited} was changed while this command ran"):
        write_together(dict.fromkeys(claimed, b"new"))
    assert contents() == before


def test_what_loses_nothing_is_not_refused_at_the_moment_of_writing():
    same, ours = claim("same.tex"), claim("ours.tex")
    Path("same.tex").write_bytes(b"new")
    claim("ours.tex").write(b"another command's")
    write_together({same: b"new", ours: b"new"})
    claim("same.tex").write(b"newer")
    assert Path("ours.tex").read_bytes() == b"new"


def test_a_report_that_is_refused_late_leaves_no_figures(write, monkeypatch):
    def edit_and_render(document):
        Path("report.md").write_text("mine")
        return "a report"

    monkeypatch.setattr(reports, "to_markdown", edit_and_render)
    assert cli("report", "-o", "report.md", "--figures-dir", "figures").exit_code == 2
    assert (Path("report.md").read_text(), contents("figures")) == ("mine", {})


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_write_that_stops_at_any_rename_can_be_repeated(monkeypatch, renames):
    write_together({claim("a.tex"): b"old", claim("b.tex"): b"old"})
    allowed = [Path.replace] * renames

    def replace(draft, file):
        if not allowed:
            raise KeyboardInterrupt
        return allowed.pop()(draft, file)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        write_together({claim("a.tex"): b"new", claim("b.tex"): b"new"})
    write_together({claim("a.tex"): b"last", claim("b.tex"): b"last"})
    assert Path("a.tex").read_bytes() == Path("b.tex").read_bytes() == b"last"


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot lock a folder")
def test_commands_that_write_to_one_folder_at_once_keep_each_others_entries(monkeypatch):
    write_record = outputs._write_record
    monkeypatch.setattr(outputs, "_write_record", lambda *given: (time.sleep(0.02), write_record(*given)))
    names = [f"{number}.tex" for number in range(6)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: claim(name).write(name.encode()), names))
    assert all(outputs.is_unchanged_output(Path(name), "table") for name in names)


@pytest.mark.parametrize(
    "damage", [b"", b'{"a.tex": {"', b"\xff\x00\x01", b"[]", b'{"a.tex": 3}', b"[" * 10_000], ids=len
)
def test_a_damaged_record_protects_the_files_and_is_mended(damage):
    claim("a.tex").write(b"one")
    Path(OUTPUT_RECORD).write_bytes(damage)
    with pytest.raises(mudabench.UsageError, match="--force"):
        claim("a.tex")
    claim("a.tex", force=True).write(b"two")
    claim("a.tex").write(b"three")


def test_a_record_that_cannot_be_written_costs_no_output(caplog):
    Path(OUTPUT_RECORD).mkdir()
    claim("a.tex").write(b"one")
    assert Path("a.tex").read_bytes() == b"one"
    assert "will need --force" in caplog.text


def test_the_record_is_no_output():
    with pytest.raises(mudabench.UsageError, match="records its outputs"):
        claim(OUTPUT_RECORD, force=True)


@pytest.fixture
def in_parts(write, monkeypatch):
    def bundle_in_two(*more):
        with monkeypatch.context() as patch:
            patch.setattr(bundle_parts, "_packed", lambda runs: (bundle.pack([run]) for run in runs))
            return write("runs.zip", "all.zip", *more)

    return bundle_in_two


def test_earlier_parts_are_removed_aloud(write, in_parts, caplog):
    assert [in_parts().exit_code for _ in range(2)] == [0, 0]
    assert_refused("is an input", "bundle", "--results-dir", "all.1of2.zip", "-o", "all.zip", "--force")
    assert_refused("is an input", "bundle", "--results-dir", "all.zip", "-o", "all.zip", "--force")
    write("runs.zip", "all.zip")
    assert list(Path().glob("all*")) == [Path("all.zip")]
    assert "Removed all.1of2.zip" in caplog.text
    assert "Removed all.2of2.zip" in caplog.text


def test_an_edited_part_is_not_removed(write, in_parts, caplog):
    in_parts()
    with zipfile.ZipFile("all.2of2.zip", "a") as part:
        part.comment = b"as sent to the editor"
    assert write("runs.zip", "all.zip").exit_code == 0
    assert set(Path().glob("all*")) == {Path("all.zip"), Path("all.2of2.zip")}
    assert mentions(caplog.text, "all.2of2.zip", "a part")


def test_what_is_only_named_like_a_part_is_kept(write, in_parts):
    Path("all.2of2.zip").write_text("mine")
    zipfile.ZipFile("all.1of3.zip", "w").close()
    assert write("runs.zip", "all.zip", "--force").exit_code == 0
    before = contents()
    assert {Path("all.2of2.zip"), Path("all.1of3.zip")} <= before.keys()
    assert "all.2of2.zip exists" in in_parts().stderr
    assert contents() == before
