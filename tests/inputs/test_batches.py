import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional

from mudabench.inputs.pools import Part, PixelView, Pool
from mudabench.inputs.streams import Stream

CPU = torch.device("cpu")
IMAGES = np.random.default_rng(0).integers(256, size=(40, 10, 10, 3), dtype=np.uint8)
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)


def stream(rows, *, resident=True, margin=None, batch_size=32):
    pool = Pool([Part(IMAGES, np.arange(2)), Part(IMAGES, np.arange(2, rows))], CPU, resident=resident)
    return Stream(pool, None, PixelView(7, MEAN, STD, CPU), batch_size=batch_size, margin=margin, seed=1)


def test_each_image_gets_its_own_crop_and_flip_as_torchvision_makes_them():
    moves, index = [(0, 3, 0), (2, 1, 1), (3, 0, 1)], [5, 0, 5]
    batch = PixelView(7, MEAN, STD, CPU).augmented(torch.tensor(IMAGES), torch.tensor(index), torch.tensor(moves))
    assert batch.is_contiguous(memory_format=torch.channels_last)
    for ours, row, (top, left, mirrored) in zip(batch, index, moves, strict=True):
        theirs = functional.normalize(functional.crop(functional.to_tensor(IMAGES[row]), top, left, 7, 7), MEAN, STD)
        torch.testing.assert_close(ours, functional.hflip(theirs) if mirrored else theirs)


@given(st.integers(2, 40), st.integers(2, 32))
def test_batches_have_one_size_and_an_epoch_repeats_no_image(rows, batch_size):
    batches, size = stream(rows, batch_size=batch_size), min(rows, batch_size)
    for _ in range(3):
        epoch = torch.stack([batches.draw()[1] for _ in range(rows // size)])
        assert epoch.shape[1] == size
        assert epoch.unique().numel() == epoch.numel()


@pytest.mark.parametrize("margin", [None, 3])
def test_mapped_and_resident_data_give_the_same_batches(margin):
    mapped, resident = (stream(33, resident=resident, margin=margin) for resident in (False, True))
    for _ in range(3):
        torch.testing.assert_close(mapped.draw(), resident.draw(), rtol=0, atol=0)


def test_no_prediction_batch_has_a_single_image():
    assert [len(chunk) for chunk in Pool([Part(IMAGES, np.arange(33))], CPU, resident=False).chunks(32)] == [17, 16]
