"""What FFCV's users run into, where no other test shows that it is not true here."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import loaders
from loaders import Dataset, Loader, fields
from loaders import transforms as T
from tests.support import AUGMENT, VAL, images_of, photo, write


def test_arguments_are_left_as_they_were(records):
    arguments = {"transforms": {"image": list(AUGMENT)}, "indices": [5, 3, 1], "fields": ["image"]}
    before = copy.deepcopy(arguments)
    first, second = (images_of(Loader(records, 2, order="random", **arguments)) for _ in "ab")
    assert arguments == before
    assert np.array_equal(first, second)


def test_a_sample_of_any_size_needs_no_setting_and_pads_no_other(tmp_path):
    large = np.random.default_rng(0).bytes(20_000_000)
    path = write(
        [(large, "é" * 9), (b"\0", "")],
        tmp_path / "a",
        fields={"blob": fields.Bytes(), "text": fields.Text()},
    )
    assert list(Loader(path, 2)) == [([large, b"\0"], ["é" * 9, ""])]


def test_a_batch_of_one_keeps_its_axes_and_a_device_may_be_a_string(records):
    images, labels = next(iter(Loader(records, 1, transforms=AUGMENT, device="cpu")))
    assert (images.shape, labels.shape) == ((1, 3, 64, 64), (1,))


def test_one_huge_image_does_not_size_the_batches(tmp_path):
    path = write([photo(3000, 4000)] + [photo(64, 64)] * 63, tmp_path / "a")
    [(images,)] = Loader(path, 64, transforms=AUGMENT)
    assert images.untyped_storage().nbytes() == 64 * 3 * 64 * 64


def test_a_sampler_can_change_the_subset_each_epoch(records):
    subset = [1, 2]
    loader = Loader(records, 8, sampler=subset, fields=["sample_index"])
    first = next(iter(loader))[0].tolist()
    subset[:] = [7, 8, 9]
    assert (first, next(iter(loader))[0].tolist()) == ([1, 2], [7, 8, 9])


def test_transforms_can_be_called_on_one_image():
    file = VAL / "astronaut" / "00.jpg"
    in_loader = next(iter(Loader(VAL, transforms=AUGMENT, seed=3)))[0][0]
    assert torch.equal(loaders.transform(file, AUGMENT, seed=3), in_loader)
    views = loaders.transform(photo(9, 9), [T.FiveCrop(4)], channels=1)
    assert np.array_equal(views[0][0], np.asarray(photo(9, 9, "L"))[:4, :4])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_dataset_works_in_a_dataloader(records, start):
    data = Dataset(records, fields=["image", "sample_index"])
    loader = DataLoader(
        data, None, sampler=range(0, 160, 9), num_workers=2, multiprocessing_context=start
    )
    for image, index in loader:
        assert np.array_equal(image, data[index][0])


def test_a_pickled_loader_goes_on_with_the_same_epochs(records, tmp_path):
    steps = [*AUGMENT, T.RandAugment(), np.copy, T.MixUp()]
    loader = Loader(records, 80, transforms=steps, order="quasi_random", stage_to=tmp_path)
    list(loader)
    assert np.array_equal(images_of(pickle.loads(pickle.dumps(loader))), images_of(loader))
