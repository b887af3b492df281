"""The methods work: on the embedded digits, and with real weights on real photographs."""

import shutil

import pytest

import mudabench


def averages(protocol, method, **options):
    runs = mudabench.run(protocol=protocol, method=method, seed=0, device="cpu", quiet=True, **options)
    assert set(runs.status) == {"done"}
    return runs[runs.selection == "last"].groupby("method").accuracy.mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "methods", "margin"), [("source-combine", "dan,revgrad", 4), ("multi-source", "mfsan,dctn", 8)]
)
def test_adaptation_beats_batch_norm_alone_on_digits_mini(protocol, methods, margin):
    means = averages(protocol, f"bn-only,{methods}", workers=2)
    assert means.drop("bn-only").min() >= means["bn-only"] + margin


@pytest.fixture
def few_photographs(real_data, tmp_path):
    """Three images of four classes from each domain of Office-31."""
    for domain in ("amazon", "dslr", "webcam"):
        for name in ("bike", "keyboard", "mug", "scissors"):
            (folder := tmp_path / "few" / domain / name).mkdir(parents=True)
            for image in sorted((real_data / "office31" / domain / "images" / name).iterdir())[:3]:
                shutil.copy(image, folder)
    return tmp_path / "few"


@pytest.mark.slow
def test_resnet50_on_both_tracks(few_photographs):
    options = {"dataset": few_photographs, "target": "webcam", "backbone": "resnet50.a1_in1k"}
    six = "source-only,dan,d-coral,revgrad,mfsan,dctn"
    assert averages("multi-source", six, track="frozen", steps=100, **options).min() > 90
    assert len(averages("multi-source", six, track="full", steps=2, settings={"batch_size": 2}, **options)) == 6
