"""What a search draws, trains and reuses."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field
from scipy.stats import kstest

import mudabench
from making import cli, mentions, stored_predictions
from mudabench import Search
from mudabench.analysis.ranking.boards import build_boards
from mudabench.interface.registry import registered_methods
from mudabench.methods.dan import DAN
from mudabench.planning.search import declared_ranges
from mudabench.store.results import read_results
from mudabench.store.trials import Range, Trial


def run(data, **options):
    options = {"protocol": "source-combine", "method": "dan", "target": "c", "seeds": 2, "steps": 6} | options
    runs = mudabench.run(dataset=data, quiet=True, **options)
    return runs[runs.selection == "last"]


def settings(text):
    return dict(pair.split("=") for pair in text.split(",") if pair)


def test_draws_are_uniform_on_their_scales_and_independent_of_one_another():
    ranges = {
        "rate": Range(values=(1e-4, 1e-1), scale="log"),
        "share": Range(values=(0.0, 2.0), scale="linear"),
        "count": Range(values=(1, 3), scale="linear"),
        "form": Range(values=("a", "b", "c"), scale="choice"),
    }
    draws = [Trial(number=number, ranges=ranges).draw(seed) for seed in range(30) for number in range(1, 31)]
    rate, share, count, form = (np.array([draw[name] for draw in draws]) for name in ranges)
    assert kstest(np.log10(rate), "uniform", (-4, 3)).pvalue > 0.01
    assert kstest(share, "uniform", (0, 2)).pvalue > 0.01
    assert abs(np.corrcoef(np.log(rate), share)[0, 1]) < 0.1
    for values in (count, form):
        assert np.unique(values, return_counts=True)[1] == pytest.approx([300] * 3, abs=45)
    assert Trial(number=1, ranges={"rate": ranges["rate"]}).draw(0) == {"rate": rate[0]}


def test_stored_runs_rely_on_these_very_draws():
    ranges = {"recipe.lr": Range(values=(0.002, 0.063), scale="log"), "k": Range(values=(2, 9), scale="log")}
    assert Trial(number=2, ranges=ranges).draw(1) == {"k": 4, "recipe.lr": 0.013}


def test_every_method_with_settings_declares_a_range_that_holds_its_default():
    for entry in registered_methods():
        defaults, ranges = entry.method.Config().model_dump(), declared_ranges(entry)
        assert bool(ranges) == bool(defaults), entry.name
        for name, own in ranges.items():
            entry.method.Config(**{name: own.at(0)}), entry.method.Config(**{name: own.at(0.9999)})
            assert min(own.values) <= defaults[name] <= max(own.values)


def test_trial_0_is_the_plain_run_and_raising_the_budget_trains_only_the_new_trials(features, results):
    command = ("run", "--dataset", features, "--protocol", "source-combine", "--method", "dan,tca", "--target", "c")
    command += ("--seeds", 2, "--steps", 4)
    assert cli(*command).exit_code == 0
    assert mentions(cli(*command, "--search", 2).stderr, "4 of 8", "stored")
    assert mentions(cli(*command, "--search", 4).stderr, "8 of 16", "stored")
    [board] = build_boards(read_results(results).runs)
    assert [row.name.partition("/")[2] for row in board.rows] == ["dan", "dan:search=4", "tca", "tca:search=4"]


def test_a_trial_trains_as_a_plain_run_with_its_draws_and_methods_share_them(features, results):
    runs = run(features, method="dan,d-coral", search=3, save_model=True)
    assert runs.groupby(["seed", "trial"]).recipe.nunique().eq(1).all()
    assert runs.recipe.nunique() == 5
    trial = runs.query("method == 'dan' and seed == 1 and trial == 2").iloc[0]
    drawn = {name: settings(trial.recipe)[name] for name in ("lr", "weight_decay")} | settings(trial.variant)
    assert 0.002 <= float(drawn["lr"]) <= 0.063
    assert set(drawn) == {"lr", "weight_decay", "weight"}
    [plain] = run(features, settings=drawn, seeds=None, seed=1).run_id
    assert stored_predictions(results)[plain] == stored_predictions(results)[trial.run_id]
    folder = results / "runs" / trial.run_id
    assert mudabench.predict(folder, features / "c.npz").equals(mudabench.predict(folder))


def test_a_setting_that_is_given_is_not_drawn_and_the_stored_command_finds_its_trial(features, results):
    runs = run(features, search=2, seeds=1, settings={"weight": 1, "weight_decay": 0, "lr": 1e-4})
    assert set(runs.variant) == {""}
    drawn = settings(runs.recipe.iloc[1])
    assert (drawn["weight_decay"], 2e-5 <= float(drawn["lr"]) <= 6.3e-4) == ("0", True)
    [command] = [each.record.description.command for each in read_results(results).runs if each.record.spec.trial]
    assert mentions(cli(*shlex.split(command)[1:]).stderr, "2 of 2", "stored")


def test_no_rule_but_the_oracle_changes_its_pick_when_the_targets_labels_are_permuted(features, tmp_path):
    permuted, arrays = shutil.copytree(features, tmp_path / "permuted"), np.load(features / "c.npz")
    np.savez(permuted / "c.npz", x=arrays["x"], y=np.random.default_rng(0).permutation(arrays["y"]))

    def picks(data):
        run(data, search=4, seeds=3, settings={"eval_points": 3, "holdout": 0.2}, results_dir=data.name)
        [board] = build_boards(read_results(data.name).runs)
        cells = {rule: board.rows[1].cell(board.tasks[0], rule).runs.values() for rule in board.rules}
        return {
            rule: [(each.record.spec.trial_number, each.record.selections[rule].step) for each in runs]
            for rule, runs in cells.items()
        }

    before, after = picks(features), picks(permuted)
    assert {rule for rule in before if before[rule] != after[rule]} == {"oracle"}
    assert before["last"] == [(0, 6)] * 3
    assert any(trial for trial, _ in before["im"])


@pytest.mark.slow
def test_workers_and_shards_make_the_same_search(features, results):
    run(features, search=3)
    shared = f'dataset = "{features}"\nprotocol = "source-combine"\nmethod = "dan"\ntarget = "c"\nseeds = 2\nsteps = 6'
    Path("suite.toml").write_text(f"{shared}\nsearch = 3")
    assert cli("sweep", "suite.toml", "--shard", "1/2", "--results-dir", "split").exit_code == 0
    assert "(3 trials): 3 done, 3 missing" in cli("status", "suite.toml", "--results-dir", "split").output
    assert cli("sweep", "suite.toml", "--shard", "2/2", "--workers", 2, "--results-dir", "split").exit_code == 0
    split, whole = (mudabench.load_results(folder).drop(columns="seconds") for folder in ("split", results))
    assert split.equals(whole)


@pytest.mark.usefixtures("own_registry")
def test_a_plugin_declares_a_range_in_a_line_and_one_that_its_setting_forbids_is_refused(features):
    class Config(DAN.Config):
        depth: Annotated[int, Search(0.5, 8, log=True)] = 2
        form: Annotated[str, Search(choices=("a", "b"))] = "a"

    class Bad(DAN.Config):
        share: Annotated[float, Search(-1, 1), Field(ge=0)] = 0.5

    for name, config in {"mine": Config, "bad": Bad}.items():
        mudabench.register(name)(type(name, (DAN,), {"Config": config, "__module__": __name__}))
    drawn = settings(run(features, method="mine", search=2, seeds=1).variant.iloc[1])
    assert (int(drawn["depth"]) in range(1, 9), drawn["form"] in "ab") == (True, True)
    with pytest.raises(mudabench.MudabenchError, match=r"Search of share.*too far"):
        run(features, method="bad", search=2)
    with pytest.raises(ValueError, match="both above 0"):
        Search(0, 1, log=True)
