import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import functional

from mudabench.modalities.images import strong
from mudabench.modalities.images.view import PixelView
from mudabench.modalities.pools import Part, Pool
from mudabench.modalities.streams import Stream

CPU = torch.device("cpu")
IMAGES = np.random.default_rng(0).integers(256, size=(40, 10, 10, 3), dtype=np.uint8)
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)


def stream(rows, *, resident=True, margin=None, batch_size=32):
    pool = Pool([Part(IMAGES, np.arange(2)), Part(IMAGES, np.arange(2, rows))], CPU, resident=resident)
    return Stream(pool, None, PixelView(7, MEAN, STD, CPU, margin), batch_size=batch_size, seed=1)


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


@pytest.mark.parametrize("margin", [None, 3])
def test_a_strong_view_depends_only_on_the_batchs_number_and_leaves_the_plain_ones_alone(margin):
    asking, plain, resumed = (stream(33, resident=on, margin=margin, batch_size=8) for on in (True, True, False))
    for _ in range(3):
        batch, view = asking.draw(), asking.strong_view()
        torch.testing.assert_close(batch, plain.draw(), rtol=0, atol=0)
    resumed.drawn = 2
    resumed.draw()
    assert torch.equal(resumed.strong_view(), view)
    assert view.shape == batch[0].shape
    assert not torch.equal(view, batch[0])


@pytest.mark.parametrize(("margin", "mirrored"), [(None, {False}), (0, {False, True})])
def test_a_strong_view_shows_the_same_images_and_mirrors_them_only_if_the_recipe_does(margin, mirrored, monkeypatch):
    monkeypatch.setattr(strong, "OPERATIONS", {"identity": lambda x, _: x})
    monkeypatch.setattr(strong, "_GREY", 0)
    pool = Pool([Part(IMAGES | 1, np.arange(40))], CPU, resident=True)
    batches = Stream(pool, None, PixelView(10, (0, 0, 0), (1, 1, 1), CPU, margin), batch_size=32, seed=1)
    _, index = batches.draw()
    found = set()
    for view, image in zip(
        (255 * batches.strong_view()).round().permute(0, 2, 3, 1), pool.resident[index], strict=True
    ):
        shown = view > 0
        assert (~shown).sum() == (0 if margin is None else 3)
        [flip] = [flip for flip in (False, True) if (view == (image.flip(1) if flip else image))[shown].all()]
        found.add(flip)
    assert found == mirrored


@pytest.mark.parametrize("name", strong.OPERATIONS)
def test_each_operation_changes_an_image_and_none_mirrors_it(name):
    image = torch.full((1, 3, 20, 20), 60, dtype=torch.uint8)
    image[:, :2, 4:16, 7:10] = torch.tensor([203, 171], dtype=torch.uint8)[:, None, None]
    image[:, :2, 13:16, 7:14] = image[:, :2, 4:5, 7:8]  # an L
    for strength in (-0.3, 0.3):
        changed = strong.OPERATIONS[name](image, strength)
        assert changed.equal(image) == (name == "identity")
        assert (changed.dtype, changed.shape) == (image.dtype, image.shape)
        if name not in ("invert", "solarize", "translate x", "translate y"):
            assert (
                np.corrcoef(changed.flatten(), image.flatten())[0, 1]
                > np.corrcoef(changed.flip(3).flatten(), image.flatten())[0, 1]
            )


def test_images_of_one_batch_draw_their_own_operations():
    distorted = strong.distort(torch.tensor(IMAGES[:1]).expand(400, -1, -1, -1), np.random.default_rng(0))
    assert len(distorted.unique(dim=0)) > 80
    assert (distorted == torch.tensor(IMAGES[0])).flatten(1).all(dim=1).float().mean() == pytest.approx(0.2, abs=0.08)
