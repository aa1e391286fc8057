"""albumentations' geometry, dropout and containers, against the library itself."""

import random

import albumentations as A
import cv2
import numpy as np
import pytest
import torch

from loaders import Loader
from loaders import transforms as T
from loaders.transforms.compiler.checking import checked_chain
from tests.support import VAL, encoded, photo, psnr_db, write
from tests.transforms.common import (
    assert_same_distribution,
    coordinates,
    loaded,
    probes,
    python_steps,
)

PIXELS = np.asarray(photo(75, 102))
MASK = np.random.default_rng(0).integers(0, 9, (15, 17), np.uint8).repeat(5, 0).repeat(6, 1)
DRAWS = 600
BORDERS = [
    cv2.BORDER_CONSTANT,
    cv2.BORDER_REPLICATE,
    cv2.BORDER_REFLECT,
    cv2.BORDER_WRAP,
    cv2.BORDER_REFLECT_101,
]


def shift_scale_rotate(*limits, **options):
    with pytest.warns(UserWarning, match="special case"):
        return A.ShiftScaleRotate(*limits, **options)


def pinned_steps():
    amounts = {"scale": {"x": 1.2, "y": 0.7}, "rotate": 24, "shear": {"x": 9, "y": -14}, "p": 1}
    for interpolation in (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC):
        yield [A.Resize(41, 133, interpolation)]
        yield [A.HorizontalFlip(1), A.Resize(150, 37, interpolation), A.VerticalFlip(1)]
        yield [A.Affine(translate_px={"x": 7, "y": -4}, interpolation=interpolation, **amounts)]
    for border in BORDERS:
        looks = {"border_mode": border, "fill": (9, 99, 199), "fill_mask": 255}
        yield [A.Affine(translate_percent={"x": -0.13}, **amounts, **looks)]
        yield [A.PadIfNeeded(90, 131, **looks)]
        yield [A.CenterCrop(90, 51, pad_if_needed=True, pad_position="bottom_right", **looks)]
    yield [A.Resize(30, 41, cv2.INTER_AREA)]
    yield [A.Rotate((-50, -50), fill=40, p=1)]
    yield [shift_scale_rotate((0.1, 0.1), (0.2, 0.2), (15, 15), p=1)]
    yield [A.CenterCrop(40, 51)]
    yield [A.Crop(11, 7, 90, 60)]
    yield [A.Pad((1, 2, 3, 4), fill=9, fill_mask=7)]
    yield [A.Transpose(1)]
    yield [A.CenterCrop(40, 51), A.Transpose(1), A.HorizontalFlip(1), A.Resize(20, 33)]
    yield [A.LongestMaxSize(51), A.PadIfNeeded(None, None, 32, 8, position="top_right")]
    yield [A.SmallestMaxSize(50)]
    yield [A.RandomScale((0.38, 0.38), p=1)]
    yield [A.RandomSizedCrop((200, 200), (30, 40))]


@pytest.mark.parametrize("steps", list(pinned_steps()), ids=lambda steps: type(steps[0]).__name__)
def test_pinned_geometry_gives_the_librarys_pixels_and_mask(tmp_path, steps):
    pipeline = A.Compose([*steps, A.ToTensorV2()])
    theirs = pipeline(image=PIXELS, mask=MASK)
    [image], [mask] = loaded(tmp_path, PIXELS, pipeline, mask=MASK)
    assert image.shape == theirs["image"].shape
    assert ((image.int() - theirs["image"]).abs() > 2).float().mean() < 0.002
    is_centred = getattr(steps[0], "interpolation", None) == cv2.INTER_AREA
    assert (mask != theirs["mask"]).float().mean() < (0.4 if is_centred else 0.002)


@pytest.mark.parametrize("steps", list(pinned_steps()), ids=lambda steps: type(steps[0]).__name__)
def test_boxes_move_as_in_the_library(tmp_path, steps):
    box = [41, 26, 58.5, 44]
    params = A.BboxParams("pascal_voc")
    theirs = A.Compose(steps, params)(image=PIXELS, bboxes=np.array([box]))["bboxes"]
    _, [[ours]] = loaded(tmp_path, PIXELS, A.Compose(steps), boxes=[box])
    # With a border that reflects, the library adds the reflections as further boxes.
    assert np.abs(theirs - ours.numpy()).max(1).min() < 1e-3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_transposing_composes_with_any_exif_orientation(tmp_path, orientation):
    image = photo(48, 80)
    exif = image.getexif()
    exif[0x0112] = orientation
    path = write([encoded(image, exif=exif)], tmp_path / "a", write_mode="original")
    crop = T.CenterCrop((30, 41))
    [([plain],)] = Loader(path, transforms=[crop])
    [([turned],)] = Loader(path, transforms=[crop, T.Transpose(1)])
    assert torch.equal(turned, plain.transpose(1, 2))


def test_a_jpeg_is_resized_as_after_imread():
    pipeline = A.Compose([A.Resize(96, 96), A.ToTensorV2()])
    loader = Loader(VAL, 40, transforms=pipeline, fields=["image", "source_name"])
    [(images, names)] = loader
    theirs = [
        pipeline(image=cv2.imread(VAL / name, cv2.IMREAD_COLOR_RGB))["image"] for name in names
    ]
    assert psnr_db(images, torch.stack(theirs)) > 42


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        [A.RandomResizedCrop((32, 40), (0.3, 0.8))],
        [A.RandomSizedCrop((20, 90), (32, 40), 1.4)],
        [A.RandomCrop(90, 40, pad_if_needed=True, pad_position="random")],
        [A.Resize(40, 40), A.RandomRotate90(0.8)],
        [A.Resize(40, 40), A.D4(0.9)],
        [A.Resize(40, 40), A.Transpose(0.3), A.HorizontalFlip(0.2), A.VerticalFlip(0.7)],
        [shift_scale_rotate(0.2, 0.3, 30, p=0.8)],
        [A.Affine((0.5, 3), translate_px=(-9, 2), shear=(-5, 20), balanced_scale=True, p=1)],
        [A.Affine((0.6, 1.3), keep_ratio=True, p=1)],
        [A.Rotate(60, p=0.7)],
        [A.RandomScale(0.5, p=0.8), A.PadIfNeeded(160, 160)],
        [A.LongestMaxSize([30, 60, 100]), A.PadIfNeeded(100, 100, position="random")],
        [A.OneOf([A.HorizontalFlip(0.1), A.VerticalFlip(0.6), A.NoOp(0.3)], p=0.8)],
        [A.Sequential([A.HorizontalFlip(1), A.VerticalFlip()], p=0.3)],
        [A.OneOf([A.Compose([A.HorizontalFlip(), A.VerticalFlip(1)], p=0.2), A.Rotate(p=0.4)], 1)],
        [A.CoarseDropout((1, 6), (0.1, 0.4), (0.05, 0.2), (0, 9, 30), p=0.8)],
        [A.CoarseDropout((2, 3), (8, 90), (3, 20), p=1)],
        [A.Normalize(0, 1, max_pixel_value=1), A.CoarseDropout((1, 6), fill=-50, p=0.8)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_random_steps_are_drawn_as_in_the_library(tmp_path, steps):
    pixels = coordinates(75, 102)
    pipeline = A.Compose([*steps, A.ToTensorV2()])
    pipeline.set_random_state(np.random.default_rng(0), random.Random(0))
    theirs = torch.stack([pipeline(image=pixels)["image"] for _ in range(DRAWS)])
    assert_same_distribution(probes(loaded(tmp_path, pixels, pipeline, DRAWS)), probes(theirs))


def test_a_step_without_a_counterpart_runs_alone_in_python():
    steps = [A.Resize(40, 40), A.OneOf([A.Emboss(), A.HorizontalFlip()]), A.VerticalFlip()]
    loader = Loader(VAL, 8, transforms=A.Compose([*steps, A.Normalize(), A.ToTensorV2()]))
    lines = [line.strip().partition("(")[0] for line in loader.explain().splitlines()]
    assert lines == [
        "image:",
        "fused with decoding: Resize",
        "in Python, with the GIL: Emboss",
        "It has no native counterpart.",
        "native: RandomHorizontalFlip, RandomVerticalFlip",
        "fused with the copy into the batch: Normalize",
    ]
    assert next(iter(loader))[0].shape == (8, 3, 40, 40)


class OwnFlip(A.HorizontalFlip):
    def apply(self, img, **params):
        return 255 - img


class OwnCompose(A.Compose):
    pass


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (OwnFlip(1), "subclass of HorizontalFlip"),
        (OwnCompose([A.VerticalFlip(1)]), "subclass of Compose"),
        (A.Resize(20, 30, cv2.INTER_LANCZOS4), "interpolation 4"),
        (A.Resize(20, 30, area_for_downscale="image"), "area_for_downscale='image'"),
        (A.Rotate((9, 9), crop_border=True, p=1), "crop_border=True"),
        (A.Normalize(normalization="min_max"), "normalization='min_max'"),
        (A.ToFloat(), "may be floats"),
    ],
)
def test_what_is_not_understood_keeps_its_meaning_in_python(tmp_path, step, reason):
    pipeline = A.Compose([A.CenterCrop(40, 50), step, A.VerticalFlip(1), A.ToTensorV2()])
    loader = Loader(write([PIXELS], tmp_path / "a", write_mode="raw"), transforms=pipeline)
    assert reason in loader.explain()
    assert "fused with decoding: StrictCenterCrop" in loader.explain()
    [([image],)] = loader
    assert torch.equal(image, pipeline(image=PIXELS)["image"])


def test_another_version_of_the_library_stays_in_python(monkeypatch):
    monkeypatch.setattr(A, "__version__", "2.7.0")
    [function] = python_steps(A.Compose([A.HorizontalFlip(), A.Normalize()]))
    assert "not written for albumentations 2.7.0" in function.reason


def test_translating_leaves_the_pipeline_as_it_was():
    pipeline = A.Compose([A.OneOf([A.Emboss(p=0.2), A.Rotate(p=0.4)]), A.ToFloat()], seed=1)
    before = repr(pipeline), pipeline[0][0].py_random.getstate()
    checked_chain(pipeline)
    assert (repr(pipeline), pipeline[0][0].py_random.getstate()) == before
