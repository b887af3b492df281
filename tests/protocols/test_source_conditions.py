"""`--source-count` and `--label-noise`: what a method is given under them, and what becomes of their runs."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mudabench
from making import cli, feature_files, mentions, stored_predictions
from mudabench.analysis.ranking.boards import build_boards
from mudabench.analysis.ranking.standings import find_standings
from mudabench.core.errors import UsageError
from mudabench.execution.job import Execution
from mudabench.interface.base import DeepMethod
from mudabench.interface.registry import find_method
from mudabench.modalities.problem import build_problem
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.protocols.label_noise import relabel
from mudabench.protocols.source_count import choose_sources
from mudabench.report.composition import compose
from mudabench.report.formats import drawing
from mudabench.store.results import read_results
from trainers import small_trainer

CPU = torch.device("cpu")
BRIEFLY = {"steps": 2, "settings": {"eval_points": 1}, "quiet": True, "target": "f"}
CONDITIONS = ({}, {"source_count": 1}, {"source_count": 2}, {"source_count": "2:1"}, {"label_noise": 0.5})


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return feature_files(tmp_path_factory.mktemp("data") / "sites", sizes=(40, 36, 44, 48, 32, 52))


@pytest.fixture(scope="module")
def stored(tmp_path_factory, sites):
    results = tmp_path_factory.mktemp("results")
    for condition in CONDITIONS:
        options = {"dataset": sites, "seeds": 2, "results_dir": results} | BRIEFLY | condition
        mudabench.run(protocol="source-combine", method=["source-only", "bn-only"], **options)
    return results


def plan(sites, **options):
    usual = {"dataset": sites, "protocol": "multi-source", "method": "source-only", "target": "f", "seeds": 1}
    return make_plan([Request.parse(usual | options)], Execution(), CPU)


def problems(sites, **options):
    planned = plan(sites, **options)
    return [build_problem(job.spec, planned.datasets[job.dataset], job.inputs(CPU)) for job in planned.jobs]


def labels_by_source(problem):
    """With the held-out labels first."""
    parts = [*problem.held_out, *problem.sources]
    return {each.name: np.concatenate([p.labels for p in parts if p.name == each.name]) for each in problem.sources}


def shares_changed(sites, **options):
    [noisy] = map(labels_by_source, problems(sites, **options))
    [clean] = map(labels_by_source, problems(sites, **options | {"label_noise": None}))
    return {name: np.mean(noisy[name] != clean[name]) for name in noisy}


@given(st.permutations([f"site {number}" for number in range(9)]), st.integers(1, 8), st.integers(0, 5))
def test_a_larger_count_holds_a_smaller_ones_sources_in_whatever_order_they_come(sources, count, draw):
    kept = choose_sources(f"{count}:{draw}", "new", sources)
    assert len(kept) == count
    assert kept == [source for source in sources if source in kept]
    assert set(kept) < set(choose_sources(f"{count + 1}:{draw}", "new", sorted(sources)))


def test_draws_favour_no_source():
    firsts = pd.Series([choose_sources(f"1:{draw}", "new", list("abcd"))[0] for draw in range(400)])
    assert firsts.value_counts().between(70, 130).sum() == 4


@given(st.lists(st.sampled_from([1, 4, 5]), min_size=20, max_size=60), st.integers(1, 9))
def test_noise_changes_its_share_among_the_sources_classes_and_more_noise_keeps_those_mistakes(labels, tenths):
    labels = np.array([1, 4, *labels])
    noisy = relabel(str(tenths / 10), "a", labels)
    wrong = noisy != labels
    assert abs(wrong.sum() - len(labels) * tenths / 10) <= 0.5 + 1e-9
    assert set(noisy) <= set(labels)
    assert (relabel("1", "a", labels)[wrong] == noisy[wrong]).all()


def test_every_method_and_seed_gets_the_same_sources_and_labels(sites):
    options = {"method": ["dan", "mfsan", "dctn"], "seeds": 2, "source_count": 3, "label_noise": 0.25}
    first, *others = map(labels_by_source, problems(sites, **options))
    assert (len(first), len(others)) == (3, 5)
    for other in others:
        np.testing.assert_equal(other, first)
    [pooled] = problems(sites, **options | {"method": "dan", "seeds": 1, "protocol": "source-combine"})
    assert sorted(pooled.sources[0].labels) == sorted(np.concatenate(list(first.values())))


def test_noise_falls_on_the_first_named_source_alone_with_its_held_out_rows(sites):
    assert shares_changed(sites, sources="c,a", label_noise=0.25) == {"c": 0.25, "a": 0}
    assert shares_changed(sites, sources="a,c", label_noise=1, settings={"holdout": 0.25}) == {"a": 1, "c": 0}


def test_under_a_category_shift_noise_stays_among_the_sources_own_classes(sites):
    options = {"source_count": 2, "shift": "disjoint", "label_noise": 0.5}
    [problem] = problems(sites, **options)
    assert [set(source.labels) for source in problem.sources] == [{0, 1}, {2, 3}]
    assert list(shares_changed(sites, **options).values()) == [0.5, 0]


def test_the_targets_labels_change_no_prediction_and_are_scored_as_they_are(sites, tmp_path):
    shuffled = shutil.copytree(sites, tmp_path / "shuffled")
    with np.load(sites / "f.npz") as target:
        np.savez(shuffled / "f.npz", x=target["x"], y=np.random.default_rng(0).permutation(target["y"]))
    options = {"protocol": "multi-source", "method": "mfsan", "seeds": 1} | BRIEFLY
    for data in (sites, shuffled):
        mudabench.run(dataset=data, results_dir=data.name, source_count=2, label_noise=0.5, **options)
    assert list(stored_predictions(Path("sites")).values()) == list(stored_predictions(Path("shuffled")).values())
    mudabench.run(dataset=sites, results_dir="sites", **options)
    noisy, plain = read_results("sites").runs
    assert noisy.record.labels_digest == plain.record.labels_digest


def test_the_ceiling_learns_from_true_labels(sites):
    for name, noise in {"plain": 0, "noisy": 1}.items():
        mudabench.run(dataset=sites, protocol="ceiling", seeds=1, results_dir=name, label_noise=noise, **BRIEFLY)
    assert list(stored_predictions(Path("plain")).values()) == list(stored_predictions(Path("noisy")).values())


def test_no_noise_is_the_plain_run(sites):
    assert plan(sites, label_noise="0.0").jobs[0].run_id == plan(sites).jobs[0].run_id


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"source_count": 6}, ["--source-count 6", "5", "f"]),
        ({"source_count": 3, "sources": "a,b"}, ["--source-count 3", "2"]),
        *(({"source_count": bad}, ["--source-count", str(bad)]) for bad in (0, -1, 1.5, "2:x", True)),
        *(({"label_noise": bad}, ["--label-noise", str(bad)]) for bad in (-0.1, 40, "nan", "40%")),
        ({"label_noise": 0.001}, ["none", "40", "a"]),
        ({"label_noise": 0.5, "protocol": "single-best"}, ["--label-noise", "single-best"]),
        ({"label_noise": 0.5, "source_count": 4, "shift": "disjoint"}, ["--label-noise", "two classes"]),
    ],
)
def test_what_cannot_be_done_is_refused_before_training(sites, options, facts):
    with pytest.raises(UsageError) as refusal:
        plan(sites, **options)
    assert mentions(str(refusal.value), *facts)


@pytest.mark.parametrize("options", [{"protocol": "single-best"}, {"label_noise": 0.5, "sources": "e,d,c,b"}])
def test_a_stored_command_asks_for_the_same_runs(sites, options):
    jobs = plan(sites, source_count="2:3", **options).jobs
    words = shlex.split(jobs[-1].description.command)[2:]
    typed = {name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    settings = dict([typed.pop("set").split("=")]) if "set" in typed else {}
    del typed["precision"]
    again = plan(sites, **typed, seeds=None, settings=settings).jobs
    assert [job.run_id for job in again] == [job.run_id for job in jobs]


def test_the_conditions_survive_a_bundle_with_their_columns_and_filters(stored):
    assert cli("bundle", "--results-dir", stored, "-o", "runs.zip").exit_code == 0
    assert cli("verify", "runs.zip").exit_code == 0
    text = mudabench.write_report(results_dir="runs.zip", format="csv", selection="last")
    assert text == mudabench.write_report(results_dir=stored, format="csv", selection="last")
    runs = pd.read_csv(io.StringIO(text)).fillna(-1)
    columns = runs[["source_count", "source_count_draw", "label_noise"]]
    assert set(map(tuple, columns.to_numpy())) == {(-1, -1, 0), (1, 0, 0), (2, 0, 0), (2, 1, 0), (-1, -1, 0.5)}
    assert set(runs["kind"]) == {"features"}
    for option, value in (("--source-count", "2:1"), ("--label-noise", ".50")):
        compared = cli("compare", "bn-only", "--against", "source-only", "--results-dir", "runs.zip", option, value)
        assert mentions(compared.stdout, "table", "2:1" if ":" in value else "0.5")


def test_a_suite_takes_the_conditions_as_numbers(sites, stored):
    rows = "[[rows]]\nsource_count = 2\n[[rows]]\nlabel_noise = 0.5\n[[rows]]\nsource_count = 3\n"
    shared = f"dataset = {json.dumps(str(sites))}\nprotocol = 'source-combine'\nmethod = 'bn-only'\ntarget = 'f'\n"
    Path("suite.toml").write_text(f"{shared}seeds = 1\nsteps = 2\nsettings.eval_points = 1\n{rows}", encoding="utf-8")
    assert mudabench.status("suite.toml", results_dir=stored)["state"].tolist() == ["done", "done", "missing"]


def test_the_curves_go_through_the_means_of_the_runs(stored):
    document = compose(read_results(stored), "last", every_rule=False, with_figures=True)
    curves = [figure for section in document.sections for figure in section.figures if figure.kind == "curve"]
    runs = mudabench.load_results(stored).query("selection == 'last' and method == 'bn-only'")
    by_count = runs[runs["label_noise"] == 0].fillna({"source_count": 5}).groupby("source_count")
    by_noise = runs[runs["source_count"].isna()].groupby("label_noise")
    for curve, groups, positions in zip(curves, (by_count, by_noise), ([1, 2, 5], [0, 0.5]), strict=True):
        [line] = [each for each in curve.panels[0].series if each.shape == "line" and "BN" in each.label]
        assert line.x == positions
        assert line.y == pytest.approx(groups["accuracy"].mean().tolist())


def side_by_side(results):
    document = compose(read_results(results), "last", every_rule=False, with_figures=True)
    [section] = [section for section in document.sections if section.is_side_by_side]
    return section


def run_briefly(sites, method="source-only", **options):
    usual = {"dataset": sites, "protocol": "multi-source", "seeds": 1}
    return mudabench.run(method=method, **usual | BRIEFLY | options).query("selection == 'last'")["accuracy"].item()


def test_a_count_of_all_the_sources_does_not_hide_the_plain_runs(sites):
    for count in (1, 5, None):
        run_briefly(sites, source_count=count)
    accuracies = [run_briefly(sites, "logistic", source_count=count) for count in (1, None)]
    [curve] = side_by_side("results").figures
    lines = {each.label.split()[0]: each for each in curve.panels[0].series if each.shape == "line"}
    assert (lines["Logistic"].x, lines["Source"].x) == ([1, 5], [1, 5])
    assert lines["Logistic"].y == pytest.approx(accuracies)
    assert mentions(curve.caption, "1 task", "1 seed")
    assert "n seeds" not in curve.caption


def test_a_row_with_one_point_is_in_the_table_but_is_drawn_only_if_no_row_has_a_line(sites):
    def drawn():
        [curve] = side_by_side("results").figures
        return {each.label.split()[0] for each in curve.panels[0].series}, "not drawn" in curve.caption

    run_briefly(sites, source_count=1)
    run_briefly(sites, "logistic", source_count=2)
    assert drawn() == ({"Source", "Logistic"}, False)
    run_briefly(sites, source_count=2)
    assert drawn() == ({"Source"}, True)
    assert len(side_by_side("results").tables[0].rows) == 2


def test_every_column_has_the_same_baseline_though_the_plain_runs_have_another(sites):
    run_briefly(sites, protocol="source-combine")
    for share in (0, 0.5):
        run_briefly(sites, label_noise=share)
    [line] = side_by_side("results").tables[0].rows
    assert [entry.text for entry in line[3::2]] == ["baseline", "baseline"]


def offered_filters(message):
    return [shlex.split(line.partition("  (")[0]) for line in message.splitlines() if line.startswith("  --")]


def test_each_filter_that_is_offered_for_a_curve_chooses_one(sites, monkeypatch):
    monkeypatch.setattr(drawing, "draw", lambda *_: b"%PDF")
    for count in (1, 2):
        for share in (0, 0.5):
            run_briefly(sites, source_count=count, label_noise=share)
    command = ["figure", "source", "count", "-o", "curve.pdf"]
    plain, noisy = (cli(*command, *filters).stdout for filters in offered_filters(cli(*command).stderr))
    assert mentions(noisy, "source count", "label noise 0.5")
    assert "source count" in plain
    assert "noise" not in plain


def test_each_filter_that_is_offered_for_a_recipe_chooses_its_table(sites, caplog):
    for changed in ({"batch_size": 8}, {}, {"lr": 0.5}):
        run_briefly(sites, settings={"eval_points": 1} | changed)
    cli("table", "source-only")
    offered = offered_filters(caplog.text)
    caplog.clear()
    tables = [cli("table", "source-only", *filters) for filters in offered]
    for table, rate in zip(tables, ("0.01", "0.5"), strict=True):
        assert mentions(table.stdout, "batch 32", f"rate {rate}")
    assert "--recipe" not in caplog.text
    for bad, facts in {"lr": ["KEY=VALUE"], "weight=1": ["weight", "lr"], "lr=3": ["0.01", "0.5"]}.items():
        assert mentions(cli("table", "source-only", "--recipe", bad).stderr, *facts)


def test_a_comparison_and_a_confusion_matrix_say_what_the_rest_are(stored):
    plain = ["--results-dir", stored, "--source-count", "none", "--label-noise", "none"]
    for command in (["compare", "bn-only", "--against", "source-only"], ["confusion", "bn-only"]):
        assert mentions(cli(*command, *plain).stdout, "5 sources", "a, b, c, d, e")


def test_the_ranking_counts_one_data_set_and_joins_the_draws(stored):
    ranking = find_standings(build_boards(read_results(stored).runs), "last").ranking
    assert ranking.datasets == ["sites"]
    assert sorted(map(len, ranking.tables)) == [1, 1, 1, 2]


def test_a_progress_line_names_four_sources_but_not_five(sites):
    assert mentions(plan(sites).jobs[0].label, "rest→f")
    assert mentions(plan(sites, sources="a,b,c,d", source_count=4).jobs[0].label, "A,B,C,D→F", "source count 4")


def test_a_source_with_under_100_steps_is_warned_of_with_the_steps_that_mend_it(sites):
    def warnings(**options):
        return [warning for warning in plan(sites, **options).warnings if "--steps" in warning]

    [warning] = warnings(method=["mfsan", "dctn", "dan"], steps=499)
    assert mentions(warning, "mfsan", "5 sources", "99", "--steps 500")
    assert warnings(method="mfsan", steps=500) == warnings(method="mfsan", steps=200, source_count=2) == []


def test_a_method_declares_that_its_sources_take_turns_if_its_schedule_says_so():
    for name in mudabench.list_methods()["name"]:
        method = find_method(name).method
        if not (issubclass(method, DeepMethod) and method.multi_source and "frozen" in method.tracks):
            continue
        phase = small_trainer(name, [range(4)] * 3).phases[0]
        first_step = phase.updates[: phase.updates_per_step]
        drawn = {j for update in first_step for j in (range(3) if update.sources is None else update.sources)}
        assert method.sources_take_turns == (len(drawn) == 1), name
