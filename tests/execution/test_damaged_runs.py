"""A stored run with a file that was emptied, cut short or lost."""

import shutil

import pytest

import mudabench
from making import cli, stored_predictions

FILES = ("curves.json", "predictions.npz", "confidences.npz", "target.npz", "embeddings.npz", "model.safetensors")
HARMS = {"emptied": lambda _: b"", "halved": lambda b: b[: len(b) // 2], "a byte short": lambda b: b[:-1]}


def command(features):
    return (
        "run",
        "--dataset",
        features,
        "--protocol",
        "source-combine",
        "--method",
        "dan",
        "--target",
        "c",
        "--seed",
        0,
        "--steps",
        2,
    )


@pytest.fixture(scope="module")
def whole(features, tmp_path_factory):
    results = tmp_path_factory.mktemp("whole")
    assert cli(*command(features), "--save-model", "--save-embeddings", "--results-dir", results).exit_code == 0
    return results


@pytest.mark.parametrize("name", FILES)
def test_status_names_the_file_and_the_same_command_redoes_the_run(whole, features, results, name):
    [file] = shutil.copytree(whole, results).glob(f"runs/*/{name}")
    for harm in HARMS.values():
        file.write_bytes(harm(file.read_bytes()))
        [[state, reason]] = mudabench.status()[["state", "reason"]].values
        assert (state, name in reason) == ("missing", True)
        said = cli(*command(features)).stderr
        assert ("already stored" in said, f"{name} is damaged" in said) == (False, True)
        assert list(mudabench.status().state) == ["done"]
        assert stored_predictions(results) == stored_predictions(whole)
    assert mudabench.predict(file.parent, features / "c.npz").shape[0] == 50


@pytest.mark.parametrize("name", FILES)
def test_only_the_optional_files_may_be_deleted(whole, features, results, name):
    next(shutil.copytree(whole, results).glob(f"runs/*/{name}")).unlink()
    assert ("already stored" in cli(*command(features)).stderr) == (name in FILES[-2:])
