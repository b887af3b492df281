"""What tables say of rows that never saw the target, and of rows from a method's earlier version."""

from pathlib import Path

import numpy as np
import pytest
from torch.nn.functional import cross_entropy

import mudabench
from making import store_row
from mudabench import ShallowMethod
from mudabench.analysis.ranking.boards import build_boards
from mudabench.interface.single_head import SingleHead
from mudabench.report.tables.row_facts import row_fact_notes
from mudabench.store.results import read_results
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from trainers import small_trainer


class Plain(SingleHead):
    """It is handed target batches, as every loss is by default, and leaves them alone."""

    def loss(self, batch):
        return {"classification": cross_entropy(self.head(self.embed(batch.source.x)), batch.source.y)}


class LatePeek(Plain):
    def loss(self, batch):
        if batch.progress == 1:
            self.embed(batch.target_batch.x)
        return super().loss(batch)


class Shares(ShallowMethod):
    def fit(self, sources, target):
        self.shares = np.bincount(sources[0].y) / len(sources[0].y)

    def predict(self, x):
        return np.tile(self.shares, (len(x), 1))


class NestedPeek(Shares):
    def fit(self, sources, unlabelled):
        self.centres = np.array([unlabelled.mean() for _ in sources])
        Shares.fit(self, sources, None)


def rows():
    return [row for board in build_boards(read_results("results").runs) for row in board.rows_and_ceilings]


def run(features, method, protocol="source-combine", **options):
    mudabench.run(
        dataset=features, method=method, protocol=protocol, target="c", seed=0, steps=2, quiet=True, **options
    )


@pytest.mark.usefixtures("own_registry")
def test_a_table_names_the_rows_that_never_read_the_target_and_no_other(features):
    built_in = ["source-only", "adabn", "bn-only", "logistic", "monge", "nearest-neighbor", "tca"]
    run(features, [*built_in, Plain, LatePeek, Shares, NestedPeek])
    run(features, ["v-rex", "codats", Plain], "multi-source")
    blind = {"source-only", "logistic", "nearest-neighbor", "v-rex", "plain", "shares"}
    assert {row.method.name for row in rows() if row.never_saw_target} == blind

    mudabench.write_report("report.md", format="markdown")
    note = next(line for line in Path("report.md").read_text("utf-8").splitlines() if "ever seeing" in line)
    named = note.partition("ever seeing the target")[2]
    assert all((row.label in named) == (row.method.name in blind) for row in rows())


def test_a_recipe_or_a_ceiling_that_uses_the_target_takes_the_claim_away(features):
    run(features, "source-only", settings={"normalize": "zscore"})
    run(features, "source-only", settings={"reweight": True})
    run(features, "source-only", "ceiling")
    assert [row.never_saw_target for row in rows()] == [False] * 3


@pytest.mark.parametrize(("name", "read"), [("source-only", False), ("dan", True)])
def test_a_checkpoint_remembers_whether_the_target_was_read(name, read, tmp_path):
    first = small_trainer(name, steps=2)
    first.train()
    save_checkpoint(first, tmp_path / "checkpoint")
    resumed = small_trainer(name, steps=2)
    restore_checkpoint(resumed, tmp_path / "checkpoint")
    assert resumed.history.read_target is read


def test_runs_that_recorded_nothing_are_vouched_for_only_if_built_in():
    store_row(Path("results"), "forest", [5])
    store_row(Path("results"), "forest", [5], source_digest="a" * 64)
    store_row(Path("results"), "dan", [5])
    assert [(row.method.name, row.origin) for row in rows() if row.never_saw_target] == [("forest", "built-in")]


def test_a_row_of_an_earlier_version_is_marked_alone_and_beside_the_new_one():
    store_row(Path("results"), "logistic", [5], version=1)
    store_row(Path("results"), "dctn", [5], version=1)  # on so short a budget, version 2 gives the same
    assert [row.label for row in rows()] == ["dctn", "logistic (v1)"]
    assert sum("version 2" in note for note in row_fact_notes(rows())) == 1
    store_row(Path("results"), "logistic", [6], version=2)
    assert [row.label for row in rows()] == ["dctn", "logistic (v1)", "logistic (v2)"]
