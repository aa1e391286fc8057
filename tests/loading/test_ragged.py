"""Images that differ in size within a batch. The reference is a loader with batches of one."""

import gc

import numpy as np
import pytest
import torch
from torchvision.models.detection.transform import GeneralizedRCNNTransform

import loaders
from loaders import Loader, LoaderError, LoaderWarning, fields
from loaders import transforms as T
from tests.loading.damage import damage_records
from tests.support import VAL, photo, write


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    rng = np.random.default_rng(0)
    samples = [
        (photo(*size), rng.integers(0, 999, size, np.uint16), [[1, 2, 9, 10 + n]] * (n + 1))
        for n, size in enumerate([(30, 41), (52, 33), (20, 20), (20, 20), (64, 17)])
    ]
    types = {"image": fields.Image(), "mask": fields.Mask("uint16"), "boxes": fields.Boxes()}
    return write(samples, tmp_path_factory.mktemp("data") / "a", fields=types)


def one_by_one(data, **options):
    return [[entry[0] for entry in batch] for batch in Loader(data, **options)]


def samples_of(loader):
    return [list(sample) for batch in loader for sample in zip(*batch, strict=True)]


@pytest.mark.parametrize("channels_last", [True, False])
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [T.Resize(24), T.RandomHorizontalFlip(), T.ColorJitter(0.4)],
        [T.Resize(24), T.Normalize(0.5, 0.2, dtype="float16"), T.RandomErasing(1)],
        [T.Grayscale(), lambda image: 255 - image],
        [T.CenterCrop(12), T.Normalize(0.5, 0.2), T.RandomErasing(1)],
    ],
)
def test_each_image_and_mask_has_its_own_size(scenes, steps, channels_last):
    options = {"transforms": steps, "channels_last": channels_last}
    batches = list(Loader(scenes, 2, ragged=True, **options))
    assert {type(entry) for batch in batches for entry in batch} == {list}
    torch.testing.assert_close(samples_of(batches), one_by_one(scenes, **options), rtol=0, atol=0)


def test_sizes_may_be_drawn_for_each_sample(scenes):
    steps = [T.RandomShortestSize(list(range(16, 64)), max_size=200)]
    loader = Loader(scenes, 5, ragged=True, transforms=steps)
    samples = samples_of(loader) + samples_of(loader)
    assert all(image.shape[1:] == mask.shape for image, mask, _ in samples)
    assert len({min(mask.shape) for _, mask, _ in samples}) > 5


def test_an_image_outlives_its_batch_and_its_loader():
    kept = [images[1][:, 1:].numpy() for images, _ in Loader(VAL, 4, ragged=True)]
    gc.collect()
    list(Loader(VAL, 4, True, ragged=True))
    for number, image in enumerate(kept):
        wanted = loaders.Dataset(VAL)[4 * number + 1][0][1:]
        assert np.abs(image.transpose(1, 2, 0).astype(int) - wanted).mean() < 1


def test_views_are_lists_of_lists_and_numpy_has_the_channels_last(scenes):
    steps = [T.Views([[T.Resize(10)], [T.CenterCrop(4)]])]
    [([resized, cropped], [masks, _], _)] = Loader(scenes, 5, ragged=True, transforms=steps).numpy()
    assert [image.shape for image in resized[:2]] == [(10, 13, 3), (15, 10, 3)]
    assert [mask.shape for mask in masks[:2]] == [(10, 13), (15, 10)]
    assert [image.shape for image in cropped] == [(4, 4, 3)] * 5


def test_bad_samples_are_left_out_also_where_a_mask_has_a_function(scenes):
    options = {"transforms": {"mask": lambda mask: mask.astype(np.int64)[::-1]}}
    damaged = damage_records(scenes, image=[0], mask=[3])
    loader = Loader(damaged, 5, ragged=True, on_error="skip", max_skipped_share=1, **options)
    with pytest.warns(LoaderWarning, match="left out"):
        got = samples_of(loader)
    torch.testing.assert_close(got, one_by_one(scenes, indices=[1, 2, 4], **options))


def test_torchvisions_detection_collate_fn_feeds_its_models(scenes):
    loader = Loader(
        scenes,
        5,
        transforms={"image": [T.Normalize(0, 1)], "boxes": lambda b: {"boxes": torch.tensor(b)}},
        fields=["image", "boxes"],
        collate_fn=lambda batch: tuple(zip(*batch, strict=True)),
    )
    [(images, targets)] = loader
    assert [image.shape[1:] for image in images[:2]] == [(30, 41), (52, 33)]
    assert all(image.is_contiguous() for image in images)
    padded, resized = GeneralizedRCNNTransform(32, 64, [0] * 3, [1] * 3)(images, targets)
    assert (len(padded.tensors), [len(one["boxes"]) for one in resized]) == (5, [1, 2, 3, 4, 5])


def test_what_cannot_work_is_refused():
    with pytest.raises(LoaderError, match="cannot be mixed"):
        Loader(VAL, ragged=True, transforms=[T.CenterCrop(8), T.MixUp()])
    with pytest.raises(LoaderError, match="ragged=True, or buckets"):
        list(Loader(VAL, 8))
