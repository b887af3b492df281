"""What `adapt` does with the findings on a table, and how its outputs keep to the table's rows and columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mudabench
from data_making import SITES, configure, offered_lines, ward, wards
from making import cli

ROWS = np.arange(120)


def adapted(root, **options):
    return mudabench.adapt(root, "out", **{"target": "west", "quiet": True} | options)


def model_answers(table):
    return mudabench.load_model("out/model.safetensors").predict(table)


@pytest.mark.parametrize("value", [np.nan, 0])
def test_a_column_that_is_empty_or_stuck_at_the_new_site_is_done_without(tmp_path, value):
    root = wards(tmp_path / "data", lambda table, site: table.assign(enzyme=value), at="west")
    assert re.search("west .* in enzyme", cli("data", "check", root).output)
    result = adapted(root)
    assert result.accuracy > 90
    assert re.search("west .* in enzyme.* trained without it", Path("out/report.html").read_text())
    for table in (ward("west"), ward("west").drop(columns="enzyme")):
        assert model_answers(table).predicted.tolist() == result.predictions.predicted.tolist()


def test_a_site_with_other_codes_stops_adapt_until_it_is_recoded(tmp_path):
    plain = adapted(wards(tmp_path / "plain")).predictions
    root = wards(tmp_path / "data", lambda table, site: table.assign(rash=table.rash + 1), at="west")
    with pytest.raises(mudabench.MudabenchError, match=r"west.*rash.*1 and 2.*0 and 1") as caught:
        adapted(root)
    recode = offered_lines(str(caught.value))[1]
    pd.testing.assert_frame_equal(adapted(configure(root, recode)).predictions, plain)
    # The model recodes its own site's rows, and leaves a source's alone.
    assert model_answers(pd.read_csv(root / "west.csv")).confidence.tolist() == pytest.approx(
        plain.confidence, abs=1e-4
    )
    as_at_west = ward("east").assign(rash=lambda table: table.rash + 1)
    assert model_answers(root / "east.csv").confidence.tolist() == model_answers(as_at_west).confidence.tolist()


SPOILS = {
    "empty": lambda table: table.assign(enzyme=np.nan),
    "stuck": lambda table: table.assign(enzyme=0),
    "recoded": lambda table: table.assign(rash=table.rash + 1),
    "filled": lambda table: table.assign(weight=table.weight.mask(ROWS % 2 == 0, 70)),
    "code": lambda table: table.assign(marker=table.marker.mask(ROWS % 4 == 0, -999.25)),
    "units": lambda table: table.assign(enzyme=table.enzyme * 18),
    "far value": lambda table: table.assign(enzyme=table.enzyme.mask(ROWS == 3, 123_456)),
    "extra column": lambda table: table.assign(floor=ROWS % 3),
    "new class": lambda table: table.assign(label=table.label.mask(ROWS < 9, "other")),
}
COMMANDS = {
    "check": lambda root: ["data", "check", root],
    "run": lambda root: [
        "run",
        "--dataset",
        root,
        "--protocol=source-combine",
        "--method=logistic",
        "--seeds=1",
        "--target=west",
    ],
    "adapt": lambda root: ["adapt", root, "-o", "out", "--target=west"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("spoil", SPOILS)
def test_each_piece_of_advice_works_with_the_command_that_gave_it(tmp_path, command, spoil):
    root = wards(tmp_path / "data", lambda table, site: SPOILS[spoil](table), at="west")
    arguments = COMMANDS[command](root)
    output = cli(*arguments).output
    assert re.search(r"west\b", output.partition("Warning: ")[2] or output.partition("Error: ")[2])
    for line in offered_lines(output):
        configure(root, line)
        result = cli(*arguments)
        assert result.exit_code == 0, (line, result.output)
    (root / "dataset.toml").unlink(missing_ok=True)
    for option in re.findall(r"add (--[\w-]+) ([\w=]+)", output):
        assert cli(*arguments, *option).exit_code == 0
    if command != "run":
        assert set(re.findall(r"--[a-z-]+", output)) <= {"--labels"}


def test_the_model_follows_headers_that_were_mended(tmp_path):
    swapped = {"enzyme": "weight", "weight": "enzyme"}
    adapted(wards(tmp_path / "data", lambda table, site: table.rename(columns=swapped)))
    result = adapted(wards(tmp_path / "data"))
    assert len(list(Path("results/runs").iterdir())) == 1
    assert model_answers(ward("west")).predicted.tolist() == result.predictions.predicted.tolist()


def test_columns_that_differ_in_case_go_by_name_and_classes_keep_their_zeros(tmp_path):
    def change(table, site):
        table = table.rename(columns={"enzyme": "T", "weight": "t"})
        return table.assign(label=table.label.map({"ill": "007", "well": "010"}))

    result = adapted(wards(tmp_path / "data", change))
    assert set(result.predictions.predicted) == {"007", "010"}
    reordered = change(ward("west"), "west").iloc[:, ::-1]
    assert model_answers(reordered).predicted.tolist() == result.predictions.predicted.tolist()


@pytest.mark.parametrize("splits", [["train", "val", "test"], ["test"]])
@pytest.mark.parametrize("target", ["west", None])
def test_every_row_of_the_new_site_is_predicted_whatever_its_split(tmp_path, splits, target):
    def change(table, site):
        table = table.assign(split=np.resize(splits if site == "west" else ["train", "test"], 120))
        return table.drop(columns="label") if site == "west" and target is None else table

    assert len(adapted(wards(tmp_path / "data", change), target=target).predictions) == 120


def test_both_parts_of_an_array_are_predicted_under_the_sites_abbreviation(tmp_path):
    (root := tmp_path / "data").mkdir()
    for site in SITES:
        table = ward(site)
        y, x = table.pop("label").to_numpy(str), table.to_numpy()
        np.savez(root / site, x_train=x[:90], y_train=y[:90], x_test=x[90:], y_test=y[90:])
    assert len(adapted(root, target="W").predictions) == 120


def with_ids(table, site):
    return table.assign(record_id=[f"{row * 37 % 120:04}" for row in ROWS], arm=["left", "right"] * 60)


def test_the_id_goes_into_every_output_as_it_is_written(tmp_path):
    root = wards(tmp_path / "data", with_ids)
    result = adapted(root)
    ids = pd.read_csv(root / "west.csv", dtype=str).record_id
    tables = [pd.read_csv(f"out/{name}.csv", dtype=str) for name in ("predictions", "labels")]
    tables += [mudabench.predict(result.run_dir), mudabench.predict(result.run_dir, sample=9)]
    for table in (*tables, model_answers(root / "west.csv")):
        assert table.id.tolist() == [ids[int(path.partition(":")[2])] for path in table.path]

    renumbered = wards(root, lambda table, site: with_ids(table, site).assign(record_id=ROWS + 500))
    assert adapted(renumbered).predictions.id.tolist() == list(map(str, ROWS + 500))


def test_a_filled_sheet_survives_one_more_row_and_category(tmp_path):
    root = wards(tmp_path / "data", with_ids)
    adapted(root)
    sheet = pd.read_csv("out/labels.csv", dtype=str)
    labels = with_ids(ward("west"), "west").set_index("record_id").label
    sheet.assign(label=sheet.id.map(labels)).to_csv("out/labels.csv", index=False)

    table = pd.read_csv(root / "west.csv", dtype=str)
    newcomer = table[:1].assign(record_id="9000", arm="both", weight="71.25")
    pd.concat([newcomer, table]).to_csv(root / "west.csv", index=False)
    predictions = adapted(root, labels="out/labels.csv").predictions.set_index("id")
    assert predictions.predicted[sheet.id].tolist() == labels[sheet.id].tolist()
    assert (predictions.confidence[sheet.id] == 1).all()
    assert mudabench.audit("out/labels.csv").accuracy.min() > 80
