"""Masks and boxes."""

import albumentations as A
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import loaders
from loaders import Dataset, Loader, LoaderError, fields
from loaders import transforms as T
from tests.support import encoded, moved, photo, write
from tests.transforms.test_transforms import SIZES

TYPES = {"image": fields.Image(), "mask": fields.Mask(), "boxes": fields.Boxes(columns=5)}
STEPS = st.one_of(
    st.builds(
        T.RandomCrop, SIZES, st.integers(0, 9), st.just(True), mask_fill=st.sampled_from([0, 255])
    ),
    st.builds(T.RandomCrop, SIZES, st.integers(0, 9), st.just(True), padding_mode=st.just("edge")),
    st.builds(T.RandomResizedCrop, st.sampled_from([(33, 17), (9, 65)])),
    st.sampled_from([T.RandomVerticalFlip(), T.RandomHorizontalFlip()]),
)


def square(height=40, width=60):
    """A white rectangle on black, with its mask and its box."""
    mask = np.zeros((height, width), np.uint8)
    mask[height // 4 : height // 2, width // 3 : 2 * width // 3] = 1
    box = [width // 3, height // 4, 2 * width // 3, height // 2, 7]
    return np.repeat(255 * mask[..., None], 3, 2), mask, [box]


@settings(max_examples=150)
@given(st.lists(STEPS, max_size=3))
@example([T.CenterCrop((20, 70))])
def test_they_move_as_in_torchvision(tmp_path, steps):
    mask = np.random.default_rng(0).integers(0, 200, (10, 15), np.uint8).repeat(4, 0).repeat(4, 1)
    boxes = [[3, 4, 30, 21.5, 9], [50, 30, 60, 40, 8]]
    path = write([(photo(40, 60), mask, boxes)] * 3, tmp_path / "a", fields=TYPES)
    [(_, masks, all_boxes)] = Loader(
        path, 3, transforms=[*steps, T.ColorJitter(0.5), T.Normalize(0, 1)], num_workers=0
    )
    for index in range(3):
        wanted_mask = torch.from_numpy(mask)[None]
        wanted = tv_tensors.BoundingBoxes(
            torch.tensor(boxes)[:, :4], format="XYXY", canvas_size=(40, 60)
        )
        for n, step in enumerate(steps):
            options = {
                "interpolation": InterpolationMode.NEAREST_EXACT,
                "fill": getattr(step, "mask_fill", 0),
            }
            wanted_mask, wanted = (
                moved(wanted_mask, step, n, index, **options),
                moved(wanted, constant(step), n, index),
            )
        assert (masks[index] != wanted_mask[0]).float().mean() <= 0.1 * any(
            isinstance(s, T.RandomResizedCrop) for s in steps
        )
        torch.testing.assert_close(
            all_boxes[index], torch.cat([wanted, torch.tensor([[9], [8]])], 1), atol=1e-3, rtol=0
        )


def test_the_fill_of_torchvisions_crop_is_also_the_masks(tmp_path):
    path = write([square()], tmp_path / "a", fields=TYPES)
    crop = v2.RandomCrop((44, 64), 2, fill=255)
    [(_, masks, _)] = Loader(path, transforms=[crop])
    assert torch.equal(masks[0], crop(tv_tensors.Mask(square()[1])))


def constant(step):
    return T.RandomCrop(step.size, step.padding, True) if isinstance(step, T.RandomCrop) else step


@pytest.mark.parametrize("mode", ["jpg", "raw"])
def test_they_follow_a_cap_and_every_view(tmp_path, decoder, mode):
    path = write(
        [square(400, 600)] * 20, tmp_path / "a", fields=TYPES, max_short_side=200, write_mode=mode
    )
    _, mask, boxes = Dataset(path)[0]
    np.testing.assert_equal((mask, boxes), square(200, 300)[1:])
    crop = [T.RandomResizedCrop(64, (0.5, 1)), T.RandomHorizontalFlip()]
    [batch] = Loader(path, 20, transforms=[T.Views([crop, crop])])
    for images, masks, all_boxes in zip(*batch, strict=True):
        assert ((images[:, 0] > 127) != masks).float().mean() < 0.003
        for mask, (box,) in zip(masks, all_boxes, strict=True):
            rows, columns = mask.numpy().nonzero()
            assert box[:4].tolist() == pytest.approx(
                [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1
            )
    [(alone,)] = Loader(path, 20, transforms=crop, fields=["mask"])
    assert torch.equal(alone, batch[1][0])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32"])
def test_masks_are_kept_exactly_and_small(tmp_path, dtype):
    info = np.iinfo(dtype)
    noise = np.random.default_rng(0).integers(info.min, info.max, (200, 300), dtype)
    masks, types = (
        [noise, square(200, 300)[1].astype(dtype) * info.max],
        {"image": fields.Image(), "mask": fields.Mask(dtype)},
    )
    path = write([(photo(200, 300), mask) for mask in masks], tmp_path / "a", fields=types)
    [(_, loaded)] = Loader(path, 2, transforms=[T.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal(loaded, np.array(masks)[..., ::-1], strict=True)
    np.testing.assert_equal([mask for _, mask in Dataset(path)], masks)
    assert len(Dataset(path)._source.read("mask", 1)) < 1000


def test_a_palette_file_gives_its_numbers_in_the_upright_frame(tmp_path):
    exif, mask = Image.Exif(), Image.fromarray(square(60, 40)[1], "P")
    exif[0x0112] = 6
    mask.putpalette([0, 0, 0, 200, 10, 10])
    sample = encoded(photo(40, 60), exif=exif), encoded(mask, "PNG"), []
    path = write([sample], tmp_path / "a", fields=TYPES, write_mode="original")
    [(image, masks, boxes)] = Loader(Dataset(path, upright=True))
    with pytest.raises(LoaderError, match=r"'mask' in .* would not line up"):
        Dataset(path, upright=False)
    assert (image.shape[2:], boxes[0].shape) == ((60, 40), (0, 5))
    assert np.array_equal(masks[0], mask)


def test_albumentations_moves_masks_too(tmp_path):
    pipeline = A.Compose(
        [A.ISONoise(intensity=(0.01, 0.02)), A.Rotate(60, p=1), A.RandomCrop(30, 30)]
    )
    path = write([square()] * 30, tmp_path / "a", fields=TYPES, write_mode="raw")
    [(images, masks)] = Loader(path, 30, transforms=[np.copy, pipeline], fields=["image", "mask"])
    assert ((images[:, 1] > 127) != masks).float().mean() < 0.01
    assert len({mask.numpy().tobytes() for mask in masks}) > 25


class OwnFlip(v1.RandomVerticalFlip):
    pass


class Holder:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, image):
        return image


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandAugment()],
        [v1.RandomPerspective()],
        [A.GridDistortion()],
        [T.MixUp()],
        [torch.nn.Sequential(v2.RandomVerticalFlip())],
        [OwnFlip()],
        [Holder(v2.Compose([v2.RandomVerticalFlip()]))],
        [Holder(A.Compose([A.VerticalFlip()]))],
        [lambda image: image[1:]],
        [lambda image: image[1:], T.Resize((8, 8))],
    ],
)
def test_steps_that_they_cannot_follow_are_refused(tmp_path, steps):
    path = write([(*square(), 0)], tmp_path / "a", fields=TYPES | {"label": fields.Int()})
    blur = v2.RandomApply([v2.GaussianBlur(3)])
    harmless = [blur, A.Blur(), np.copy, torch.nn.Sequential(blur), Holder(blur)]
    Loader(path, transforms=[*harmless, v2.ToImage(), v2.ToDtype(torch.float32, True), blur])
    with pytest.raises(LoaderError, match=r"cannot follow|cannot be used with|needs num"):
        Loader(path, transforms=steps)


def test_bad_annotations_are_named(tmp_path):
    image, mask, boxes = square()
    xywh = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(40, 60))
    samples = [
        (image, mask[1:], []),
        (image, image, []),
        (image, mask.astype(int) - 1, []),
        (image, mask, [[5, 5, 2, 9]]),
        (image, mask, xywh),
        (image, mask, []),
    ]
    summary = loaders.write(
        samples, tmp_path / "a", fields=TYPES | {"boxes": fields.Boxes()}, on_error="skip"
    )
    for (_, reason), wanted in zip(
        summary.skipped,
        ["its image is 60 x 40", "one number", "do not fit", "left, top", "left, top"],
        strict=True,
    ):
        assert wanted in reason
    with pytest.raises(LoaderError, match="Did you mean 'image'"):
        write(
            [(image, mask, boxes)], tmp_path / "a", fields=TYPES | {"mask": fields.Mask(of="imag")}
        )
