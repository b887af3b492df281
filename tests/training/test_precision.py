"""Which precision a run gets, and that fp32 is fp32."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision

import mudabench
from mudabench.execution.job import Execution
from mudabench.methods.source_only import SourceOnly
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request

ROW = {"protocol": "source-combine", "method": "source-only", "seed": 0}


def planned(device, precision=None, here=True, **options):
    elsewhere = {} if here else {"here": False}
    return make_plan(
        [Request.parse(ROW | options)], Execution(precision=precision), torch.device(device), **elsewhere
    ).jobs


@pytest.fixture
def processor(monkeypatch):
    def having(*flags):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))

    return having


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "weights.pth"
    torch.save(torchvision.models.resnet18().state_dict(), path)
    return f"resnet18={path}"


def test_features_with_a_large_mean_are_learnt_in_the_precision_that_a_gpu_would_get(tmp_path):
    random, y = np.random.default_rng(0), np.arange(120) % 4
    patterns = random.choice([-0.5, 0.5], (4, 16))
    for name in "abc":
        np.savez(tmp_path / f"{name}.npz", x=300 + patterns[y] + random.uniform(-0.1, 0.1, (120, 16)), y=y)
    options = {"dataset": tmp_path, "target": "c", "steps": 150}
    [job] = planned("cuda", **options)
    runs = mudabench.run(**ROW, **options, device="cpu", precision=job.spec.precision, quiet=True)
    assert runs[runs.selection == "last"].accuracy.item() == 100


@pytest.mark.parametrize(
    ("device", "flag", "options", "expected"),
    [
        ("cpu", "avx512_bf16", {}, "bf16"),
        ("cpu", "amx_bf16", {}, "bf16"),
        ("cpu", "avx512_f", {}, "fp32"),
        ("cpu", "amx_bf16", {"precision": "fp32"}, "fp32"),
        ("cpu", "amx_bf16", {"here": False}, "fp32"),
        ("cpu", "amx_bf16", {"backbone": "cnn-mini"}, "fp32"),
        ("cpu", "amx_bf16", {"track": "frozen"}, "fp32"),
        ("mps", "amx_bf16", {}, "fp32"),
        ("cuda", "avx2", {"backbone": "cnn-mini"}, "bf16"),
        ("cuda", "avx2", {"track": "frozen"}, "fp32"),
        ("cuda", "avx2", {"track": "frozen", "precision": "bf16"}, "bf16"),
    ],
)
def test_the_default_precision(tree, processor, pretrained, device, flag, options, expected):
    processor(flag)
    jobs = planned(device, **{"dataset": tree, "backbone": pretrained} | options)
    assert {job.spec.precision for job in jobs} == {expected}


@pytest.mark.parametrize(("first", "then"), [("amx_bf16", "avx2"), ("avx2", "amx_bf16")])
def test_another_processor_goes_on_with_a_cell_in_the_precision_that_it_was_begun_in(
    tree, processor, pretrained, first, then
):
    options = {"dataset": tree, "backbone": pretrained}
    processor(first)
    begun, other_target, _ = planned("cpu", **options | {"seed": 3})
    begun.folder.path.mkdir(parents=True)
    processor(then)
    jobs = planned("cpu", **options)
    assert jobs[0].spec == begun.spec
    assert jobs[1].spec.precision != other_target.spec.precision
    warnings = make_plan([Request.parse(ROW | options)], Execution(), torch.device("cpu")).warnings
    assert any("begun in bf16" in warning for warning in warnings) == (then == "avx2")


def switches():
    backends = torch.backends
    operations = (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)
    return (*(operation.fp32_precision for operation in operations), backends.cudnn.allow_tf32)


@pytest.fixture
def tf32_allowed():
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = "none"


def test_tf32_is_off_in_training_and_prediction_and_the_callers_settings_come_back(tree, monkeypatch, tf32_allowed):
    seen, predict, loss = {}, SourceOnly.predict, SourceOnly.loss

    def note(moment):
        seen.setdefault(moment, set()).add(switches())

    def spying_loss(self, batch):
        note("forward")
        terms = loss(self, batch)
        terms["classification"].register_hook(lambda _: note("backward"))
        return terms

    monkeypatch.setattr(SourceOnly, "loss", spying_loss)
    monkeypatch.setattr(SourceOnly, "predict", lambda self, x: note("prediction") or predict(self, x))
    before = switches()
    options = {"dataset": tree, "backbone": "cnn-mini", "target": "dslr", "steps": 2, "precision": "fp32"}
    runs = mudabench.run(**ROW, **options, save_model=True, quiet=True)
    mudabench.predict(Path("results/runs", runs.run_id[0]), tree / "dslr")
    assert seen == {moment: {("ieee", "ieee", "ieee", False)} for moment in ("forward", "backward", "prediction")}
    assert switches() == before == ("tf32", "tf32", "none", True)
