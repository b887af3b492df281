"""The backbones for signals, and signals from training to a saved model."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file
from scipy.io import wavfile

import mudabench
from making import cli, mentions
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.interface.pixel_method import PixelMethod
from mudabench.interface.registry import registered_methods
from mudabench.modalities.signals.view import SignalView
from mudabench.nn.signals import KERNEL_FEATURES, Kernels, cnn_1d, dilations

QUICK = {"protocol": "source-combine", "target": "c", "seed": 0, "device": "cpu", "quiet": True}
Y = np.arange(24) % 2


def waves(seed, length=32):
    """Two channels far from 0, whose pace gives the class."""
    random = np.random.default_rng(seed)
    phases = random.uniform(0, 7, (len(Y), 2, 1))
    clean = np.sin((0.3 + 1.2 * Y[:, None, None]) * np.arange(length) + phases)
    return (500 + 20 * clean + random.normal(0, 2, clean.shape)).astype(np.float32)


SITES = {"a": (waves(0), Y), "b": (waves(1), Y), "c": (waves(2), Y)}


def saved(results, data=SITES, **options):
    runs = mudabench.run(dataset=data, results_dir=results, save_model=True, **QUICK | options)
    assert set(runs.status) == {"done"}, runs.error[0]
    return results / "runs" / runs.run_id[0]


@settings(max_examples=5)
@given(st.integers(1, 11), st.integers(8, 70), st.integers(0, 99))
def test_kernels_follow_their_definition(channels, length, seed):
    x = np.random.default_rng(seed).normal(size=(3, channels, length)).astype(np.float32)
    kernels = Kernels.fitted_to(torch.from_numpy(x))
    features = kernels.features(torch.from_numpy(x))[0].numpy().reshape(6, 4, 84)
    assert set(kernels.channels.sum(dim=2).unique().tolist()) <= set(range(1, 10))
    assert (dilations(length)[0], dilations(length)[-1]) == (1, max(1, (length - 1) // 8))
    for at, dilation in enumerate(dilations(length)):
        for kernel, twos in enumerate(itertools.combinations(range(9), 3)):
            taps = np.zeros(8 * dilation + 1)
            taps[::dilation] = [2 if tap in twos else -1 for tap in range(9)]
            summed = x[0][kernels.channels[at, kernel].bool().numpy()].sum(axis=0)
            outputs = np.correlate(np.pad(summed, 4 * dilation), taps)
            thresholds = kernels.thresholds[at, :, kernel].numpy()[:, None]
            assert ((outputs > thresholds + 1e-4).mean(axis=1) <= features[at, :, kernel] + 1e-6).all()
            assert ((outputs > thresholds - 1e-4).mean(axis=1) >= features[at, :, kernel] - 1e-6).all()


def test_thresholds_are_evenly_spread_quantiles_of_the_sources():
    x = torch.randn(40, 2, 50, generator=torch.Generator().manual_seed(0))
    shares = Kernels.fitted_to(x).features(x).mean(dim=0).sort().values
    np.testing.assert_allclose(shares, np.linspace(0, 1, KERNEL_FEATURES), atol=0.005)


def test_the_cnn_has_the_published_layers():
    network = cnn_1d(9)
    [dropout] = [layer for layer in network.modules() if isinstance(layer, torch.nn.Dropout)]
    assert dropout.p == 0.5
    dropout.eval()

    x = torch.randn(4, 9, 21, generator=torch.Generator().manual_seed(0))
    weights = [layer.weight.squeeze(2) for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [weight.shape for weight in weights] == [(64, 9, 5), (128, 64, 8), (128, 128, 8)]
    expected = x
    for weight in weights:
        expected = torch.nn.functional.conv1d(expected, weight, padding=weight.shape[2] // 2)
        expected = torch.nn.functional.batch_norm(expected, None, None, training=True).relu()
        expected = torch.nn.functional.max_pool1d(expected, 2, padding=1)
    torch.testing.assert_close(network(x).pooled, expected.mean(dim=2))


def test_the_strong_view_scales_jitters_and_masks_but_never_moves_a_step():
    rows = torch.arange(1.0, 41).expand(6, 2, 40)
    seen = SignalView().strong(rows, torch.arange(6), np.random.default_rng(0)).numpy()
    for signal in seen:
        masked = np.flatnonzero((signal == 0).all(axis=0))
        assert 1 <= len(masked) <= 10
        assert np.ptp(masked) == len(masked) - 1
        steps = np.delete(np.arange(1, 41), masked)
        gains = [np.polyfit(steps, np.delete(channel, masked), 1)[0] for channel in signal]
        assert gains[0] != pytest.approx(gains[1], abs=1e-3)
        assert 0.05 < np.std(np.delete(signal[0], masked) - gains[0] * steps) < 0.2


@pytest.mark.parametrize("options", [{"method": "logistic"}, {"method": "dan", "backbone": "cnn-1d", "steps": 2}])
def test_nothing_of_the_target_reaches_thresholds_or_scaling(options, results):
    def fitted(**changed):
        tensors = load_file(saved(results, SITES | changed, **options) / "model.safetensors")
        return {name: tensor.tolist() for name, tensor in tensors.items() if name.startswith(("levels", "kernels"))}

    plain = fitted()
    assert len(plain) == (1 if "backbone" in options else 3)
    assert fitted(c=(3 * waves(7)[:10] - 90, Y[:10])) == plain
    with_other_source = fitted(b=(waves(8), Y))
    assert all(with_other_source[name] != plain[name] for name in plain if name != "kernels.channels")
    pooled = np.concatenate([waves(0), waves(1)])
    np.testing.assert_allclose(plain["levels"], [pooled.mean(axis=(0, 2)), pooled.std(axis=(0, 2))], rtol=1e-3)


def test_a_wild_reading_in_a_source_hardly_moves_the_scaling(results):
    wild = waves(0)
    wild[3, 0, 5] = 1e9
    levels = load_file(saved(results, SITES | {"a": (wild, Y)}, method="logistic") / "model.safetensors")["levels"]
    np.testing.assert_allclose(levels[:, 0], [500, 14.3], rtol=0.02)


@pytest.mark.parametrize(
    ("options", "backbone"),
    [({"method": "dan", "steps": 20}, "kernels"), ({"method": "fixmatch", "track": "full", "steps": 25}, "cnn-1d")],
)
def test_a_saved_model_answers_as_its_run_did(options, backbone, results, tmp_path, monkeypatch):
    run = saved(results, settings={"batch_size": 8}, **options)
    assert f'"backbone": "{backbone}"' in (run / "run.json").read_text()
    stored = mudabench.predict(run)
    assert list(stored.predicted) == list(map(str, Y))

    monkeypatch.setenv("MUDABENCH_CACHE", str(tmp_path / "empty"))
    model = mudabench.load_model(run)
    x = waves(2)
    np.savez("many.npz", x=x)
    for given_as in (x, list(x), torch.from_numpy(x), "many.npz"):
        np.testing.assert_allclose(model.predict(given_as).confidence, stored.confidence, atol=1e-4)
    np.savez("one.npz", x=x[1])
    np.save("one.npy", x[1].T)
    pd.DataFrame(x[1].T, columns=["left", "right"]).to_csv("one.csv", index=False)
    for one in (x[1], "one.npz", "one.npy", "one.csv", ["one.csv"]):
        np.testing.assert_allclose(model.predict(one).confidence, stored.confidence[1], atol=1e-4)
    assert list(model.predict([x[0][:, :30], waves(2, 40)[1]]).predicted) == ["0", "1"]
    with pytest.raises(MudabenchError, match=r"2 channels, but 0 has 32.*exchanged"):
        model.predict(x.transpose(0, 2, 1))
    with pytest.raises(UsageError, match="2 steps"):
        model.predict(x[:, :, :2])


def test_a_model_reads_new_recordings_by_the_settings_of_its_own(results, tmp_path):
    for site, (x, _) in SITES.items():
        for number, signal in enumerate(x[:8]):
            folder = tmp_path / "sites" / site / str(Y[number])
            folder.mkdir(parents=True, exist_ok=True)
            table = pd.DataFrame(signal.T, columns=[40, 10]).assign(**{"7": 90 - number})
            table.to_csv(folder / f"{number}.csv", index=False)
    (tmp_path / "sites/dataset.toml").write_text('header = true\ncolumns.ignore = ["7"]')
    run = saved(results, tmp_path / "sites", method="logistic")
    stored = mudabench.predict(run).set_index("path").confidence["c/1/7.csv"]
    table.to_csv("with.csv", index=False)
    table[[10, 40]].to_csv("without.csv", index=False)
    np.testing.assert_allclose(mudabench.predict(run, ["with.csv", "without.csv"]).confidence, stored, atol=1e-6)


@pytest.mark.parametrize("backbone", ["kernels", pytest.param("cnn-1d", marks=pytest.mark.slow)])
def test_a_method_can_be_checked_on_signals(backbone):
    checks = mudabench.check_method("dan" if backbone == "cnn-1d" else "logistic", backbone=backbone)
    assert checks.check[0].startswith("full" if backbone == "cnn-1d" else "frozen")


def test_adapt_on_recordings_and_then_predict_at_the_right_rate_only(tmp_path):
    def record(file, label, rate=8000):
        file.parent.mkdir(parents=True, exist_ok=True)
        times = np.arange(random.integers(rate // 8, rate // 5)) / rate
        wavfile.write(file, rate, np.sin(2 * np.pi * (500 + 900 * label) * times) + random.normal(0, 0.1, len(times)))

    random = np.random.default_rng(0)
    names = ("low", "high")
    for number, label in enumerate(Y[:12]):
        for folder in (f"a/{names[label]}", f"b/{names[label]}", "new"):
            record(tmp_path / "sites" / folder / f"{number:02}.wav", label)
    adapted = mudabench.adapt(tmp_path / "sites", output="out", quiet=True)
    assert list(adapted.predictions.predicted) == [names[label] for label in Y[:12]]
    assert "data:image/" in (tmp_path / "work/out/report.html").read_text()

    record(tmp_path / "more/one.wav", 1)
    assert mentions(cli("predict", "out/model.safetensors", tmp_path / "more").output, "one.wav", "high")
    record(tmp_path / "more/two.wav", 1, rate=16_000)
    assert mentions(cli("predict", "out/model.safetensors", tmp_path / "more").output, "8000", "two.wav", "16000")


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"backbone": "resnet18"}, ["signals", "kernels", "cnn-1d"]),
        ({"backbone": "kernels", "track": "full"}, ["kernels", "--track frozen"]),
        ({"settings": {"augment": True}, "track": "full"}, ["augment", "images"]),
        ({"settings": {"normalize": "counts"}}, ["counts", "standard"]),
    ],
)
def test_what_does_not_suit_signals_is_refused(options, facts, results):
    with pytest.raises(UsageError) as refusal:
        saved(results, method="dan", **options)
    assert all(fact in str(refusal.value) for fact in facts)


@pytest.mark.slow
def test_every_method_runs_on_signals(results):
    for entry in registered_methods():
        if not issubclass(entry.method, PixelMethod):
            track = "full" if "full" in entry.method.tracks else "frozen"
            protocol = [name for name in entry.method.protocols if name != "single-best"][-1]
            options = {"protocol": protocol, "track": track, "steps": 4, "settings": {"batch_size": 4}}
            run = saved(results, method=entry.name, **options)
            again = mudabench.predict(run, waves(2))
            assert set(again.predicted) <= {"0", "1"}, entry.name
            assert len(again) == len(Y)
