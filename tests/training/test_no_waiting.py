"""That a step never waits for a GPU, by the calls that would make it wait. The meta device stands in for one."""

import inspect
import math

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from mudabench import DeepMethod
from mudabench.interface.registry import registered_methods
from mudabench.modalities.images import strong
from mudabench.modalities.pools import upload
from trainers import small_trainer

DEEP = [entry.name for entry in registered_methods() if issubclass(entry.method, DeepMethod)]


def on_host(value):
    return isinstance(value, list | np.ndarray) or (isinstance(value, torch.Tensor) and value.is_cpu)


class Waits(TorchFunctionMode):
    """Notes values that reach the device other than by `upload`. To read one back raises on meta by itself."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) and result.is_meta:
            self.calls.append(function.__name__)
        if function is torch.Tensor.__setitem__ and getattr(args[1], "dtype", None) == torch.bool:
            self.calls.append("assignment under a mask")
        moved = function in (torch.Tensor.to, torch.Tensor.type_as) and on_host(args[0]) and result.is_meta
        if moved and inspect.currentframe().f_back.f_code is not upload.__code__:
            self.calls.append("a copy from the host")
        indexed = function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta
        if indexed and any(map(on_host, args[1] if isinstance(args[1], tuple) else [args[1]])):
            self.calls.append("an index from the host")
        return result


def test_torchvisions_own_rotation_is_seen_to_wait():
    with Waits() as waits:
        functional.affine(torch.empty(2, 3, 8, 8, device="meta"), 10, [0, 0], 1, [0, 0], InterpolationMode.BILINEAR)
    assert waits.calls == ["tensor", "tensor"]


def test_a_plain_copy_and_an_index_from_the_host_are_seen_to_wait_but_not_an_upload():
    x = torch.empty(3, 3, device="meta")
    with Waits() as waits:
        x[upload(np.arange(2), x.device)]
        torch.arange(2).to(x.device)
        x[:, [0, 2]]
    assert waits.calls == ["a copy from the host", "an index from the host"]


@pytest.mark.parametrize("name", strong.OPERATIONS)
def test_no_strong_operation_waits(name):
    images = torch.empty(2, 3, 8, 8, dtype=torch.uint8, device="meta")
    with Waits() as waits:
        strong.OPERATIONS[name](images, 0.5)
    assert waits.calls == []


@pytest.mark.parametrize("name", DEEP)
def test_no_methods_step_waits(name):
    trainer, start = small_trainer(name, [range(3), range(1, 4)], track="full", steps=100, device="meta"), 0
    starts = {}  # one phase of each kind, since a step on meta is slow
    for phase in trainer.phases:
        starts.setdefault(tuple(update.loss for update in phase.updates), start)
        start += phase.steps
    for start in starts.values():
        trainer.enter_phase_at(start)
        trainer.history.steps = start
        with Waits() as waits:
            trainer.step()
        assert waits.calls == []


def affine(x, angle=0, right=0, down=0, shear=(0, 0)):
    shift, degrees = [right * x.shape[-1], down * x.shape[-2]], [math.degrees(math.atan(slope)) for slope in shear]
    return functional.affine(x, angle, shift, 1, degrees, InterpolationMode.BILINEAR)


TORCHVISIONS = {
    "autocontrast": lambda x, _: functional.autocontrast(x),
    "sharpness": lambda x, strength: functional.adjust_sharpness(x, 1 + 0.9 * strength),
    "rotate": lambda x, strength: affine(x, angle=30 * strength),
    "shear x": lambda x, strength: affine(x, shear=(0.3 * strength, 0)),
    "shear y": lambda x, strength: affine(x, shear=(0, 0.3 * strength)),
    "translate x": lambda x, strength: affine(x, right=0.3 * strength),
    "translate y": lambda x, strength: affine(x, down=0.3 * strength),
}


@pytest.mark.parametrize("name", TORCHVISIONS)
def test_an_operation_that_replaces_torchvisions_gives_the_same_bytes(name):
    random = np.random.default_rng(0)
    for side in (1, 2, 3, 16, 33, 96, 224):
        for strength in random.uniform(-1, 1, 4).tolist():
            shape = (random.integers(1, 4), 3, side, side)
            images = torch.from_numpy(random.integers(random.integers(99), random.integers(99, 257), shape, np.uint8))
            images[0, 0] = 77  # a flat channel has no contrast to stretch
            assert torch.equal(strong.OPERATIONS[name](images, strength), TORCHVISIONS[name](images, strength))
