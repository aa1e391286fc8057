"""torchvision's and timm's geometry and erasing, against the libraries themselves."""

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import create_transform, random_erasing
from timm.data import transforms as timm
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from tests.support import photo
from tests.transforms.common import (
    MEAN,
    STD,
    assert_same_distribution,
    coordinates,
    loaded,
    probes,
    python_steps,
    seed_everything,
)

NEAREST, BILINEAR, BICUBIC = (InterpolationMode(n) for n in ("nearest", "bilinear", "bicubic"))
IMAGE = photo(75, 102)
DRAWS = 600


def share_that_differs(ours, theirs, levels=1):
    assert ours.shape == theirs.shape
    return ((ours.float() - theirs.float()).abs() > levels).float().mean()


def pinned_steps(m, interpolation):
    looks = {"interpolation": interpolation, "fill": (10, 200, 30)}
    return [
        m.RandomRotation((33, 33), **looks),
        m.RandomRotation((-100, -100), expand=True, **looks),
        v2.RandomRotation((90, 90), expand=True, **looks),  # v1 adds a row to a tensor.
        m.RandomRotation((7, 7), center=(20, 31), **looks),
        m.RandomAffine((21, 21), scale=(1.3, 1.3), shear=(11, 11, -17, -17), **looks),
        m.RandomAffine((-9, -9), scale=(0.6, 0.6), shear=(8, 8), center=(3, 50), **looks),
        m.Resize((40, 131), interpolation, antialias=False),
        m.Resize(33, interpolation, antialias=False),
        m.Pad((1, 2, 3, 4), fill=7),
        m.Pad((-3, 5)),
        m.Pad(9, padding_mode="symmetric"),
    ]


@pytest.mark.filterwarnings("ignore:Anti-alias option")
@pytest.mark.parametrize("m", [v1, v2])
@pytest.mark.parametrize(
    ("form", "interpolation"),
    [
        ("pil", NEAREST),
        ("pil", BILINEAR),
        ("pil", BICUBIC),
        ("tensor", NEAREST),
        ("tensor", BILINEAR),
    ],
)
def test_pinned_geometry_gives_torchvisions_pixels(tmp_path, m, form, interpolation):
    for step in pinned_steps(m, interpolation):
        order = [step, m.PILToTensor()] if form == "pil" else [m.PILToTensor(), step]
        recipe = m.Compose(order)
        [ours] = loaded(tmp_path, np.asarray(IMAGE), recipe)
        # Where a centre falls on the line between two pixels, either is right.
        assert (
            share_that_differs(ours, recipe(IMAGE)) <= 0.03 * (interpolation == NEAREST) + 2e-3
        ), step


@pytest.mark.parametrize(
    "step",
    [
        v2.RandomRotation((33, 33), fill={tv_tensors.Image: 9, tv_tensors.Mask: 255}),
        v2.RandomRotation((-70, -70), BILINEAR, expand=True, fill=3),
        v2.RandomAffine((21, 21), scale=(1.3, 1.3), shear=(11, 11, -17, -17)),
        v2.Pad((4, -9), fill={tv_tensors.Mask: 255, "others": 0}),
        v2.Resize((50, 37), antialias=False),
        v2.RandomShortestSize(60, 70),
        v2.ScaleJitter((90, 40), (1.5, 1.5)),
    ],
)
def test_masks_and_boxes_move_as_in_torchvision(tmp_path, step):
    mask = np.random.default_rng(0).integers(0, 9, (3, 3), np.uint8).repeat(25, 0).repeat(34, 1)
    boxes = [[30, 20, 61, 44.5], [45, 35, 55, 50]]
    recipe = v2.Compose([v2.ToImage(), step])
    [image], [our_mask], [our_boxes] = loaded(tmp_path, np.asarray(IMAGE), recipe, 1, mask, boxes)
    theirs = recipe(
        IMAGE,
        tv_tensors.Mask(mask),
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=mask.shape),
    )
    assert share_that_differs(image, theirs[0]) < 0.01
    assert share_that_differs(our_mask, theirs[1], 0) < 0.04  # Ours are centred in a resize.
    torch.testing.assert_close(our_boxes, theirs[2].data, atol=1, rtol=0)


def test_a_box_that_was_cropped_away_stays_without_area(tmp_path):
    recipe = [v2.CenterCrop(40), v2.RandomRotation((45, 45))]
    _, [[box]] = loaded(tmp_path, np.asarray(IMAGE), recipe, boxes=[[0, 25, 9, 50]])
    assert (box[2:] - box[:2]).prod() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomRotation(40)],
        [v2.RandomRotation((10, 80), expand=True), v2.CenterCrop(120)],
        [v1.RandomAffine(15, (0.2, 0.05), (0.7, 1.4), (-5, 20, 0, 10))],
        [v2.RandomAffine(0, shear=25)],
        [v2.RandomResize(30, 90), v2.CenterCrop(130)],
        [v2.RandomShortestSize([40, 60, 90], 100), v2.CenterCrop(130)],
        [v2.ScaleJitter((100, 50), (0.4, 1.8)), v2.CenterCrop(130)],
        [v2.RandomApply([v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)], 0.3)],
        [v1.RandomChoice([v1.CenterCrop(30), v1.Resize((30, 30)), v1.RandomCrop(30)], [1, 2, 5])],
        [v2.RandomChoice([v2.Compose([v2.Pad(20), v2.Resize((75, 102))]), v2.RandomRotation(30)])],
        [v2.RandomApply([v2.RandomApply([v2.RandomVerticalFlip()], 0.6), v2.Grayscale(3)], 0.7)],
        [timm.RandomResizedCropAndInterpolation(32, (0.2, 0.9), (0.5, 1.2), "random")],
        create_transform(64, True, train_crop_mode="rkrc", color_jitter=None).transforms[:2],
        create_transform(64, True, train_crop_mode="rkrr", color_jitter=None).transforms[:2],
        [timm.RandomCropOrPad((60, 140), fill=9)],
    ],
)
def test_random_geometry_is_drawn_as_in_the_library(tmp_path, steps):
    pixels = coordinates(75, 102)
    recipe = v2.Compose([*steps, v2.PILToTensor()])
    seed_everything()
    theirs = torch.stack([recipe(Image.fromarray(pixels)) for _ in range(DRAWS)])
    assert_same_distribution(probes(loaded(tmp_path, pixels, recipe, DRAWS)), probes(theirs), 1.5)


def test_the_comparison_of_draws_can_fail(tmp_path):
    pixels = coordinates(75, 102)
    wide, narrow = (loaded(tmp_path, pixels, [v2.RandomRotation(n)], DRAWS) for n in (40, 28))
    with pytest.raises(AssertionError):
        assert_same_distribution(probes(wide), probes(narrow), 1.5)


def test_random_interpolation_is_bilinear_or_bicubic_by_halves(tmp_path):
    crop = timm.RandomResizedCropAndInterpolation(150, (1, 1), (102 / 75,) * 2, "random")
    ours = loaded(tmp_path, np.asarray(IMAGE), [crop], 200).float()
    counts = []
    for interpolation in (BILINEAR, BICUBIC):
        theirs = v2.PILToTensor()(v2.Resize((150, 150), interpolation)(IMAGE))
        counts.append(int(((ours - theirs).abs().mean((1, 2, 3)) < 0.3).sum()))
    assert sum(counts) == 200
    assert counts[0] == pytest.approx(100, abs=25)


@pytest.mark.parametrize("image", [IMAGE, photo(120, 51), photo(375, 500)])
@pytest.mark.parametrize(
    "options",
    [
        {"input_size": 64, "interpolation": "bicubic"},
        {"input_size": 246, "crop_pct": 1, "crop_mode": "border"},
        {"input_size": 64, "crop_mode": "squash", "crop_border_pixels": 5},
        {"input_size": (3, 48, 80), "crop_pct": 0.9},
        {"input_size": 64, "use_prefetcher": True},
        {"input_size": 64, "is_training": True, "no_aug": True, "normalize": False},
    ],
)
def test_timms_evaluation_gives_its_pixels(tmp_path, image, options):
    recipe = create_transform(**options)
    theirs = recipe(image)
    [ours] = loaded(tmp_path, np.asarray(image), recipe)
    level = 1 / 255 / min(STD) if theirs.is_floating_point() else 1
    assert ours.dtype == theirs.dtype
    assert share_that_differs(ours, theirs, 2.01 * level) < 1e-3


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
@pytest.mark.parametrize("counts", [{}, {"min_count": 2, "max_count": 4}])
def test_timms_erasing_is_drawn_as_in_timm(tmp_path, mode, counts):
    pixels = np.full((40, 56, 3), 255, np.uint8)
    erasing = random_erasing.RandomErasing(0.7, mode=mode, device="cpu", **counts)
    recipe = v1.Compose([timm.MaybeToTensor(), v1.Normalize(MEAN, STD), erasing])
    seed_everything()
    theirs = torch.stack([recipe(Image.fromarray(pixels)) for _ in range(DRAWS)])

    def described(images):
        is_erased = (images[:, 0] - (1 - MEAN[0]) / STD[0]).abs() > 1e-5
        area = is_erased.sum((1, 2))
        filling = images[:, 0] * is_erased
        mean = filling.sum((1, 2)) / area.clamp(1)
        spread = (filling**2).sum((1, 2)) / area.clamp(1) - mean**2
        sides = [is_erased.any(n).sum(1) for n in (1, 2)]
        return torch.stack([area, *sides, is_erased[:, :20, :28].sum((1, 2)), mean, spread], 1)

    ours = loaded(tmp_path, pixels, recipe, DRAWS)
    assert_same_distribution(described(ours), described(theirs), 1e-3)


def test_timms_three_separate_parts_are_native():
    assert python_steps(create_transform(64, True, re_prob=0.25, separate=True)) == []
