from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mudabench
from making import cli
from mudabench.analysis.ranking.published import printed_rows
from mudabench.catalog.benchmarks import find_benchmark
from mudabench.interface.registry import find_method
from mudabench.planning.suites import load_suite, shipped_suites
from mudabench.protocols.category_shift import split_classes
from mudabench.store.spec import Recipe


@pytest.mark.parametrize(
    ("classes", "shift", "first", "second"),
    [
        (31, "overlap", (0, 20), (10, 30)),
        (31, "disjoint", (0, 15), (16, 30)),
        (12, "overlap", (0, 7), (4, 11)),
        (12, "disjoint", (0, 5), (6, 11)),
    ],
)
def test_the_benchmarks_class_splits(classes, shift, first, second):
    assert split_classes(range(classes), shift) == tuple(list(range(low, high + 1)) for low, high in (first, second))


@given(st.integers(3, 400), st.sampled_from(["overlap", "disjoint"]))
def test_a_split_covers_every_class_and_gives_each_source_some_of_its_own(classes, shift):
    first, second = map(set, split_classes(range(classes), shift))
    assert first | second == set(range(classes))
    assert first - second
    assert second - first
    assert bool(first & second) == (shift == "overlap")
    assert len(first) - len(second) in (0, 1)


@pytest.mark.parametrize(
    ("classes", "shift", "expected"),
    [
        ("abcdefg", "disjoint", "abc de fg"),
        ("abcdefg", "overlap", "abcde cdef cdeg"),
        ("abcdefghij", "overlap", "abdefg cdefgh defgij"),
        ("abcd", "overlap", "abc bcd bc bc"),
    ],
)
def test_more_sources_get_blocks_in_order_with_the_larger_first(classes, shift, expected):
    assert list(map("".join, split_classes(classes, shift, len(expected.split())))) == expected.split()


@given(st.integers(8, 400), st.integers(2, 8), st.sampled_from(["overlap", "disjoint"]))
def test_every_class_goes_to_one_source_or_to_all(classes, sources, shift):
    parts = split_classes(range(classes), shift, sources)
    owners = [sum(label in part for part in parts) for label in range(classes)]
    third = classes // 3 if shift == "overlap" else classes
    assert owners == [sources if third <= label < classes - third else 1 for label in range(classes)]
    sizes = list(map(len, parts))
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] - sizes[-1] <= 1


@pytest.mark.parametrize("name", shipped_suites())
def test_a_shipped_suite_asks_only_for_what_exists(name):
    for request in load_suite(name).requests:
        assert all(map(find_benchmark(request.dataset).domain, (*request.sources, *request.target)))
        for method in (find_method(name).method for name in request.method):
            assert (request.protocol if request.protocol != "ceiling" else "source-combine") in method.protocols
            assert (request.track or "full") in method.tracks
            assert request.settings.keys() <= {*method.Config.model_fields, *Recipe.model_fields}


def test_the_list_of_suites_sets_each_name_apart_from_its_description():
    listed = dict(line.split(maxsplit=1) for line in cli("list", "suites").output.splitlines())
    assert listed == {name: load_suite(name).description for name in shipped_suites()}


def test_every_printed_row_is_a_built_in_method_in_its_tables_suite():
    for row in printed_rows():
        title = row.method.partition(":")[0].replace("ResNet", "Source only")
        method = title.lower().replace(" ", "-").replace("_", "-")
        protocol = row.protocol.replace("unstated", "multi-source")
        requests = load_suite(f"{row.paper}-table{row.table}").requests
        asked = {(each.dataset, each.shift, each.protocol, name) for each in requests for name in each.method}
        assert (row.dataset, row.shift, protocol, method) in asked, row
        assert protocol in find_method(method).method.protocols, row


def suite_file(features, methods="dan", name="suite.toml"):
    Path(name).write_text(
        f"dataset = '{features}'\nsteps = 2\nseeds = 2\nprotocol = 'single-best'\nmethod = '{methods}'\n"
    )
    return name


def test_shards_divide_a_suite_and_tables_share_their_runs(features):
    shards = [set(mudabench.sweep(suite_file(features), shard=f"{i}/5").run_id) for i in (1, 2, 3, 4)]
    planned = mudabench.sweep(suite_file(features, "dan,d-coral"), dry_run=True)
    assert sorted(map(len, shards)) == [2, 2, 3, 3]
    assert set(planned[planned.state == "done"].run_id) == set().union(*shards)
    assert planned.state.value_counts().to_dict() == {"missing": 14, "done": 10}
    assert ((planned.seconds > 0) == (planned.state == "missing")).all()
    assert mudabench.status("suite.toml").state.tolist() == planned.state.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("protocol = 'multi-source'\nmethods = 'dan'", "Did you mean 'method'"),
        ("[[rows]]\nmethod = 'dan'", "row 1: protocol is required"),
        ("method = dan", "is not TOML"),
        ("protocol = 'multi-source'\nmethod = 'dan'\nseeds = 0", "Bad value 0 for seeds"),
    ],
)
def test_a_mistake_in_a_suite_is_named(text, message):
    Path("suite.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(mudabench.UsageError, match=message):
        mudabench.sweep("suite.toml")


@pytest.mark.parametrize(("own", "asked", "steps"), [("", "full", 50), ("full", "full", 50), ("full", "frozen", None)])
def test_a_suites_budget_holds_unless_it_was_for_another_track(own, asked, steps):
    track = f"track = '{own}'" if own else ""
    Path("suite.toml").write_text(f"protocol = 'multi-source'\nmethod = 'dan'\nsteps = 50\n{track}")
    assert load_suite("suite.toml", {"track": asked}).requests[0].steps == steps


def test_the_runs_of_a_grid_over_the_recipe_are_told_apart(features):
    options = "--protocol source-combine --method dan --target c --seed 0 --steps 2 --set lr=0.1,0.2"
    shown = cli("run", "--dataset", features, *options.split()).stderr
    assert "dan:lr=0.1 " in shown
    assert "dan:lr=0.2 " in shown
