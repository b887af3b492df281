"""Any folder of runs and its bundle give the same report."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mudabench
from making import DOMAINS, store_run
from mudabench.core.names import FORMATS
from mudabench.protocols.metrics import METRICS
from reading import unpacked

RUNS = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["source-only", "dan", "graph-ridge", "mine"]),
        "correct": st.lists(st.integers(0, 30), min_size=1, max_size=2),
        "seed": st.integers(0, 1),
        "target": st.sampled_from(DOMAINS[:2]),
        "protocol": st.sampled_from(["multi-source", "source-combine"]),
    },
    optional={
        "heads": st.just(True),
        "trial": st.just(1),
        "shift": st.just("overlap"),
        "label_shift": st.just("tail"),
        "variant": st.just({"weight": 2}),
        "status": st.sampled_from(["diverged", "crashed"]),
        "source_mix": st.sampled_from([(0.8, 0.1, 0.1), (0.3, 0.3, 0.4)]).map(np.array),
    },
)
CLOSED_SET_METRICS = [name for name in METRICS if name != "h-score"]  # which refuses runs without --unknown


@settings(max_examples=10)
@given(st.lists(RUNS, min_size=8, max_size=20), st.booleans(), st.sampled_from(CLOSED_SET_METRICS))
def test_every_format_is_the_same_from_a_folder_and_from_its_bundle(tmp_path_factory, runs, labelled, metric):
    place = tmp_path_factory.mktemp("runs")
    for number, run in enumerate(runs):
        version = {"source_digest": "ab"[number % 2] * 64, "finished": f"2026-{number:02}"}
        plug_in = version if run["method"] == "mine" else {}
        labels = np.repeat([0, 1, 2], [22, 5, 3])
        store_run(place / "results", **run, **plug_in, images=30, labels=labels, labelled=labelled)
    mudabench.write_bundle(place / "runs.zip", results_dir=place / "results")
    for format in FORMATS:
        from_folder, from_bundle = (
            unpacked(mudabench.write_report(format=format, results_dir=place / name, metric=metric))
            for name in ("results", "runs.zip")
        )
        if from_folder != from_bundle:
            lines = zip(from_folder.splitlines(), from_bundle.splitlines(), strict=False)
            pytest.fail(f"{format}: {next(pair for pair in lines if pair[0] != pair[1])}")
