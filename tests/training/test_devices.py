"""Devices and systems that are not at hand, by torch's own lists and by stand-ins for their drivers."""

import os
import re
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import pytest
import torch
import torchgen
from torch.utils._python_dispatch import TorchDispatchMode

import mudabench
from benchmarks.measuring import python, take_turns
from benchmarks.slices import work_through
from making import cli, cli_process, store_row
from mudabench.data.load import load_dataset
from mudabench.interface.registry import registered_methods
from mudabench.modalities import pools
from mudabench.modalities.backbones import BackboneChoice
from mudabench.modalities.choices import choose_recipe, make_inputs
from mudabench.modalities.images.modality import ImageModality
from mudabench.nn import Backbone, Features
from mudabench.training import devices
from trainers import small_trainer

DEEP = [entry.name for entry in registered_methods() if issubclass(entry.method, mudabench.DeepMethod)]
ON_THE_HOST = ("evaluation.py", "history.py")  # they work on what has been brought back from the device


@cache
def lacking_on_mps():
    """The operators that torch gives kernels for the CPU and none for MPS, in the form that does the work."""
    text = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text(encoding="utf-8")
    kernels = {}
    for entry in text.split("\n- func: ")[1:]:
        listed = " ".join(re.findall(r"^    ([A-Za-z, ]+):", entry.partition("  dispatch:\n")[2], re.MULTILINE))
        delegate = re.search(r"structured_delegate: (\S+)", entry)
        kernels[entry.partition("(")[0]] = (set(re.findall(r"\w+", listed)), delegate and delegate[1])

    def lacks(name):
        keys, delegate = kernels[name]
        if "MPS" in keys:
            return False
        if "CPU" in keys:
            return not any(key.startswith("Composite") for key in keys)
        inner = delegate or f"{name}.out"  # a factory such as logspace calls its `out` form
        return inner in kernels and lacks(inner)

    return set(filter(lacks, kernels))


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.unsupported = set()

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        result, frame = operator(*args, **kwargs or {}), sys._getframe(1)
        while "mudabench" not in frame.f_globals["__name__"] and frame.f_back:
            frame = frame.f_back
        name = operator.name().removeprefix("aten::")
        wide = getattr(result, "dtype", None) == torch.float64
        if (name in lacking_on_mps() or wide) and not frame.f_code.co_filename.endswith(ON_THE_HOST):
            self.unsupported.add(f"{name}{' in float64' * wide} in {frame.f_code.co_name}")
        return result


def test_the_list_of_mps_kernels_knows_a_missing_one():
    with Operators() as used:
        torch.logspace(0, 1, 3).exp().sum()
    assert [name.split()[0] for name in used.unsupported] == ["logspace"]


@pytest.mark.parametrize("name", DEEP)
def test_a_method_uses_only_what_mps_has(name):
    trainer = small_trainer(name, [range(3), range(1, 4)], track="full", steps=12)
    with Operators() as used:
        trainer.train()
    assert used.unsupported == set()


def test_nothing_is_channels_last_on_mps(monkeypatch):
    def channels_last():
        trainer = small_trainer("dan", track="full")
        tensors = (trainer.draw(trainer.phases[0].updates[0]).source.x, trainer.method.backbone.layers[0].weight)
        return [not tensor.is_contiguous() for tensor in tensors]

    assert channels_last() == [True, True]
    on_mps = pools.image_layout(torch.device("mps"))
    for module in ("images.view", "backbones"):
        monkeypatch.setattr(f"mudabench.modalities.{module}.image_layout", lambda _: on_mps)
    assert channels_last() == [False, False]


def old_driver():
    warnings.warn(
        "CUDA initialization: The NVIDIA driver on your system is too old (found version 11040). Please", stacklevel=1
    )
    return False


def no_kernel(*size, device=None, ones=torch.ones):
    if device == "cuda":
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    return ones(*size, device=device)


@pytest.mark.parametrize(
    ("patches", "why"),
    [
        ({"torch.cuda.is_available": old_driver}, "driver on your system is too old"),
        ({"torch.cuda.is_available": lambda: True, "torch.ones": no_kernel}, "no kernels for the GTX 1080"),
        ({"torch.cuda.is_available": lambda: False, "torch.version.cuda": None, "shutil.which": str}, "has no CUDA"),
    ],
    ids=["old driver", "old card", "CPU build"],
)
def test_a_run_names_its_device_and_why_a_gpu_is_passed_over(features, monkeypatch, patches, why):
    monkeypatch.setattr(devices, "_cuda_fault", cache(devices._cuda_fault.__wrapped__))
    with monkeypatch.context() as patch:
        for name, value in (patches | {"torch.cuda.get_device_name": lambda: "GTX 1080"}).items():
            patch.setattr(name, value)
        devices._cuda_fault()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    command = (
        "run",
        "--dataset",
        features,
        "--protocol",
        "source-combine",
        "--method",
        "dan",
        "--steps",
        1,
        "--seeds",
        1,
    )
    result, refused = cli(*command), cli(*command, "--device", "cuda")
    assert (result.exit_code, refused.exit_code) == (0, 2)
    assert re.search(f"Device: cpu.*A GPU is present and not used: .*{why}", result.stderr)
    assert why in refused.stderr


def test_features_are_extracted_without_tf32_and_the_callers_setting_comes_back(tree):
    seen, before = set(), torch.backends.cudnn.conv.fp32_precision

    class Spy(Backbone):
        def forward(self, x):
            seen.add(torch.backends.cudnn.conv.fp32_precision)
            return Features(map=x, pooled=x.mean(dim=(2, 3)))

    backbone = BackboneChoice(name="spy", side=8, width=3, digest="spy")
    recipe = choose_recipe(ImageModality(are_digits=True), "frozen", {}, BackboneChoice(name="pixels", side=8))
    inputs = make_inputs("frozen", recipe, backbone, torch.device("cpu"), network=lambda _: Spy())
    inputs.prediction_array(load_dataset(tree).domains[0].train.samples)
    assert (seen, before, torch.backends.cudnn.conv.fp32_precision) == ({"ieee"}, "tf32", "tf32")


def test_memory_that_torch_keeps_from_an_earlier_run_counts_as_free(monkeypatch):
    def limit(free, reserved):
        for name, value in {"mem_get_info": (free, 1000), "memory_reserved": reserved, "memory_allocated": 100}.items():
            monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)
        return pools.resident_limit(torch.device("cuda"))

    assert limit(free=900, reserved=100) == limit(free=200, reserved=800) == 270


def test_commands_print_arrows_where_the_systems_code_page_has_none(results):
    store_row(results, "dan", [70, 71])
    store_row(results, "source-only", [60, 61])
    result = cli_process(
        "compare", "dan", "--against", "source-only", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8"
    )
    assert (result.returncode, "A,W→D" in result.stdout) == (0, True)


@pytest.mark.slow
def test_a_worker_has_no_thread_that_waits_on_stdin_and_ends_with_its_command():
    script = "import threading; from mudabench.launch.worker import serve; threading.Thread.start = None; serve()"
    assert subprocess.run([sys.executable, "-c", script], input=b"[]\n", timeout=120).returncode == 0


def test_a_contestant_that_fails_costs_no_other_its_timings(capsys):
    contestants = {
        "works": lambda: {"seconds": 2},
        "compiled": lambda: python("-c", "1 / 0"),
        "slow": lambda: {"seconds": 6},
    }
    with pytest.raises(SystemExit, match="These failed: compiled"):
        take_turns("Title", contestants, rounds=2)
    assert re.search(r"slow +6 seconds +3.00 times the first", capsys.readouterr().out)


def test_the_gpu_command_survives_a_failure_keeps_its_time_limit_and_resumes(tmp_path):
    parts = {
        "fails": ["-c", "1 / 0"],
        "passes": ["-c", "open('count', 'a').write('x')"],
        "hangs": ["-c", "import os, time; os.path.exists('mended') or time.sleep(600)"],
        "last": ["-c", ""],
    }
    assert list(work_through(dict(list(parts.items())[:2]), tmp_path, 600).values()) == ["failed", "passed"]
    outcomes = work_through(dict(list(parts.items())[1:]), tmp_path, 0.5)
    assert list(outcomes.values()) == ["passed earlier", "stopped at the time limit", "not reached"]
    Path("mended").touch()
    assert list(work_through(parts, tmp_path, 60).values()) == ["failed", "passed earlier", "passed", "passed"]
    assert Path("count").read_text() == "x"


@pytest.mark.parametrize(
    ("instructions", "caches", "named"),
    [
        ("AVX2", {"l1d_cache_size": 32768, "l2_cache_size": 524288}, "AMD EPYC (AVX2, 32 KiB L1, 512 KiB L2)"),
        ("AVX512", {"l1d_cache_size": 49152, "l2_cache_size": 1048576}, "AMD EPYC (AVX512, 48 KiB L1, 1024 KiB L2)"),
        ("AVX2", {}, "AMD EPYC (AVX2)"),
    ],
)
def test_processors_that_a_virtual_machine_names_alike_are_told_apart(
    features, monkeypatch, instructions, caches, named
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC", **caches})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    options = {"dataset": features, "target": "c", "steps": 1, "seeds": 1, "device": "cpu", "quiet": True}
    machines = mudabench.run(protocol="multi-source", method="dan", **options).machine
    assert set(machines) == {f"{named}, 1 thread, fp32"}
