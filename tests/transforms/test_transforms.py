"""The native steps against torchvision and OpenCV, with the loader's random draws."""

import itertools

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from loaders import Dataset, Loader, LoaderError, fields
from loaders import transforms as T
from loaders.config import for_validation
from loaders.settings import LoadSettings
from loaders.transforms.compiler import saving
from tests.support import (
    AUGMENT,
    chance,
    images_of,
    largest_difference,
    photo,
    psnr_db,
    reference,
    write,
)

SIDES = st.integers(1, 70)
SIZES, FILLS = st.tuples(SIDES, SIDES), st.sampled_from([0, 99])
PADDINGS = st.none() | st.tuples(*[st.integers(0, 9)] * 4)
MOVES = st.one_of(
    st.builds(
        T.RandomCrop,
        SIZES,
        PADDINGS,
        st.just(True),
        FILLS,
        st.sampled_from(["constant", "edge", "reflect", "symmetric"]),
    ),
    st.builds(T.RandomTranslate, st.integers(0, 40), FILLS),
    st.builds(T.CenterCrop, SIZES),
    st.sampled_from([T.RandomVerticalFlip(), T.RandomHorizontalFlip()]),
)


def copies(tmp_path, image, count):
    return write([image] * count, tmp_path / "a", write_mode="raw")


def load(path, *steps):
    return images_of(Loader(path, 64, transforms=steps, num_workers=0))


@settings(max_examples=300)
@given(SIZES, st.sampled_from(["L", "RGB", "RGBA"]), st.lists(MOVES, min_size=1, max_size=4))
def test_crops_pads_and_flips_are_exact_in_any_chain(tmp_path, size, mode, steps):
    image = photo(*size, mode)
    for index, got in enumerate(load(copies(tmp_path, image, 3), *steps)):
        assert np.array_equal(got, reference(image, steps, index))


@settings(max_examples=100)
@given(st.tuples(st.integers(1, 900), SIDES), SIZES, st.booleans())
def test_the_other_filters(tmp_path, size, to, flips):
    image, flip = photo(*size), T.RandomVerticalFlip(float(flips))
    path = copies(tmp_path, image, 1)
    got = {name: load(path, flip, T.Resize(to, name))[0] for name in ("bicubic", "area", "nearest")}
    pixels = np.ascontiguousarray(np.asarray(image)[:: -1 if flips else 1])
    # Pillow clips between its passes too, but takes the other axis first.
    assert (
        largest_difference(got["bicubic"], reference(image, [flip, T.Resize(to, "bicubic")], 0))
        <= 4
    )
    by_rows = cv2.resize(pixels, (size[1], to[0]), interpolation=cv2.INTER_AREA)
    assert (
        largest_difference(got["area"], cv2.resize(by_rows, to[::-1], interpolation=cv2.INTER_AREA))
        <= 2
    )
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(size, to, strict=True)
    )
    assert np.array_equal(got["nearest"], pixels[rows][:, columns])


@pytest.mark.parametrize(("name", "floor_db"), [("bicubic", 48), ("nearest", 38)])
def test_filters_on_jpegs(records, decoder, name, floor_db):
    steps, data = (
        [T.RandomResizedCrop(101, interpolation=name), T.RandomHorizontalFlip()],
        Dataset(records),
    )
    scores = [
        psnr_db(got, reference(Image.fromarray(data[n][0]), steps, n))
        for n, got in enumerate(load(records, *steps))
    ]
    assert np.percentile(scores, 5) > floor_db


def test_a_crop_that_does_not_fit_is_named(tmp_path):
    with pytest.raises(LoaderError, match=r"Sample 0.*9 x 5, and is smaller than a crop"):
        load(copies(tmp_path, photo(5, 9), 1), T.RandomCrop(8, 1))


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (T.RandAugment(1), v2.RandAugment()),
        (
            T.RandAugment(1, 17, 20, "bilinear", 70),
            v2.RandAugment(1, 17, 20, v2.InterpolationMode.BILINEAR, 70),
        ),
        (T.TrivialAugmentWide(), v2.TrivialAugmentWide()),
    ],
)
def test_each_operation_of_a_policy_is_torchvisions(tmp_path, ours, theirs, mode):
    image, seen = photo(60, 83, mode).point(lambda level: 20 + level * 0.8), set()
    for index, got in enumerate(load(copies(tmp_path, image, 200), ours)):
        name, (magnitudes, is_signed) = list(theirs._AUGMENTATION_SPACE.items())[
            int(chance(index, 0, 0) * 14)
        ]
        levels = magnitudes(ours.num_magnitude_bins, 60, 83)
        level = getattr(ours, "magnitude", int(chance(index, 0, 2) * ours.num_magnitude_bins))
        sign = -1 if is_signed and chance(index, 0, 1) >= 0.5 else 1
        magnitude = 0 if levels is None else sign * round(float(levels[level]), 5)
        wanted = theirs._apply_image_or_video_transform(
            image, name, magnitude, theirs.interpolation, theirs._fill
        )
        # Pillow's fixed-point coordinates break a few ties otherwise.
        may_differ = 0.06 if name.startswith(("Shear", "Rotate", "Solar")) else 0
        assert np.mean(np.abs(got.astype(int) - np.atleast_3d(wanted)) > 1) <= may_differ, (
            name,
            magnitude,
        )
        seen.add(name)
    assert len(seen) == 14


def test_colour_jitter_is_torchvisions_in_every_order(tmp_path):
    image, amounts = photo(30, 40), (1.3, 0.6, 1.7, -0.2)
    tensor = F.to_image(image)
    changes = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue)
    path, orders = copies(tmp_path, image, 300), set()
    for index, got in enumerate(load(path, T.ColorJitter(*[(n, n) for n in amounts]))):
        remaining, wanted = [0, 1, 2, 3], tensor
        orders.add(
            order := tuple(remaining.pop(int(chance(index, 0, n) * n)) for n in (4, 3, 2, 1))
        )
        for n in order:
            wanted = changes[n](wanted, amounts[n])
        assert psnr_db(got, wanted.permute(1, 2, 0)) > 40
    assert orders == set(itertools.permutations(range(4)))


def test_jitter_draws_from_its_range_with_its_probability(tmp_path):
    path = copies(tmp_path, np.full((1, 1, 4), 100, np.uint8), 2000)
    red, _, _, alpha = np.array(load(path, T.ColorJitter(0.5, p=0.8))).reshape(-1, 4).T
    assert (red.min(), red.max(), set(alpha)) == (50, 149, {100})
    assert np.mean(red == 100) == pytest.approx(0.2, abs=0.04)


def test_grey(tmp_path):
    image = photo(9, 11)
    path, grey = copies(tmp_path, image, 100), np.atleast_3d(image.convert("L"))
    assert np.array_equal(load(path, T.Grayscale(), T.RandomVerticalFlip(1))[0], grey[::-1])
    assert np.array_equal(load(path, T.Grayscale(), T.Grayscale(3))[0], grey.repeat(3, 2))
    assert (
        20
        < sum(np.array_equal(got, grey.repeat(3, 2)) for got in load(path, T.RandomGrayscale(0.3)))
        < 40
    )


def test_cutout_reaches_every_place_and_stays_inside(tmp_path):
    holes = [
        (got == (1, 2, 3)).all(2)
        for got in load(copies(tmp_path, photo(5, 6), 200), T.Cutout(3, (1, 2, 3)))
    ]
    assert {hole.sum() for hole in holes} == {9}
    assert len({hole.tobytes() for hole in holes}) == 3 * 4


def test_erasing_has_torchvisions_distribution_before_or_after_normalising(tmp_path):
    path, same = (
        copies(tmp_path, np.full((40, 20, 1), 255, np.uint8), 3000),
        T.RandomVerticalFlip(0),
    )
    early = np.array(load(path, same, T.RandomErasing())) == 0
    late = np.array(load(path, T.Normalize(0.5, 0.5), T.RandomErasing(value=7)))
    assert np.array_equal(early, late == 7)
    torch.manual_seed(0)
    theirs = np.array([v2.RandomErasing()(torch.ones(1, 40, 20))[0] == 0 for _ in range(3000)])
    for axis in (1, 2):
        assert early.any(axis).mean() == pytest.approx(theirs.any(axis).mean(), rel=0.08)
    noise = [
        np.array(load(path, T.Normalize(0.5, 0.5), T.RandomErasing(value="random")))
        for _ in range(2)
    ]
    assert np.array_equal(*noise)
    assert (noise[0][early].mean(), noise[0][early].std()) == pytest.approx((0, 1), abs=0.02)


@pytest.fixture
def flat(tmp_path):
    """Sample n has the label n, and is all of the level 25 n."""
    return write(
        [(np.full((16, 12, 3), 25 * n, np.uint8), n) for n in range(10)],
        tmp_path / "a",
        write_mode="raw",
    )


@pytest.mark.parametrize("mix", [T.MixUp(num_classes=10), T.CutMix(num_classes=10)])
@pytest.mark.parametrize("scale", [[], [T.Normalize(0, 1 / 255)]])
def test_mixed_labels_say_what_is_in_the_images(flat, mix, scale):
    loader, weights = Loader(flat, 5, transforms=[*scale, mix], order="random"), []
    for images, labels in (batch for _ in range(40) for batch in loader):
        assert images.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(
            images.float().mean((1, 2, 3)), labels @ (25 * torch.arange(10.0)), atol=0.51, rtol=0
        )
        torch.testing.assert_close(labels.sum(1), torch.ones(5))
        weights.append(labels.max().item())
    assert 0.65 < np.mean(weights) < 0.85


def test_mixing_repeats_at_any_worker_count_and_chooses_by_weight(flat):
    choice = T.RandomChoice([T.MixUp(num_classes=10), T.OneHot(10)], [3, 1])
    none, two = (
        [labels for _ in range(40) for _, labels in loader]
        for loader in (Loader(flat, 2, transforms=[choice], num_workers=n) for n in (0, 2))
    )
    assert all(map(torch.equal, none, two))
    assert np.mean([labels.max() == 1 for labels in none]) == pytest.approx(0.25, abs=0.08)


def test_one_hot_takes_the_datas_classes_and_names_a_label_outside_them(records, flat):
    [(labels,)] = Loader(records, 160, fields=["label"], transforms={"label": [T.OneHot()]})
    assert torch.equal(labels, torch.eye(8).repeat_interleave(20, 0))
    with pytest.raises(LoaderError, match="needs num_classes"):
        Loader(flat, transforms=[T.OneHot()])
    with pytest.raises(LoaderError, match=r"Sample 9 .*its label is 9, and there are 9"):
        list(Loader(flat, 2, transforms=[T.OneHot(9)]))


@pytest.mark.parametrize(
    ("label", "step", "wanted"),
    [
        (np.float64(3), T.MixUp(), 3.0),
        (np.eye(4)[3], T.MixUp(num_classes=4), [0, 0, 0, 1]),
        (np.float64(3), T.OneHot(), None),
        (np.float64(3), T.MixUp(num_classes=4), None),
        (np.array([3]), T.OneHot(), None),
        (np.array([3]), T.CutMix(num_classes=4), None),
        (np.array(3), T.MixUp(), None),
    ],
)
def test_a_class_number_is_never_blended_as_if_it_were_a_row(tmp_path, label, step, wanted):
    kind = fields.Float() if isinstance(label, float) else fields.Array(label.dtype, label.shape)
    path = write(
        [(photo(8, 8), label)], tmp_path / "a", fields={"image": fields.Image(), "label": kind}
    )
    if wanted is None:
        with pytest.raises(LoaderError, match=r"class's number as fields\.Int"):
            Loader(path, transforms=[step])
    else:
        assert next(iter(Loader(path, transforms=[step])))[1].tolist() == [wanted]


def test_late_steps_are_checked_in_every_field_and_view(tmp_path):
    types = {"left": fields.Image(), "right": fields.Image(), "label": fields.Int()}
    path = write([(photo(8, 8), photo(8, 8), 3)], tmp_path / "a", fields=types)
    mix, erase = [T.MixUp(num_classes=4)], [T.Normalize(0, 1), T.RandomErasing(value=(1, 2, 3))]
    for transforms, message in (
        ({"left": mix, "right": mix}, "mixed twice"),
        ({"left": [T.Views([[], [T.OneHot(2)]])]}, "its label is 3"),
        ({"left": [T.Views([[], [T.Grayscale()]]), *erase]}, "does not fit the channels"),
    ):
        with pytest.raises(LoaderError, match=message):
            list(Loader(path, transforms=transforms))


def test_views_draw_apart_share_what_comes_before_and_are_read_once(records):
    views = T.Views([AUGMENT, AUGMENT, [T.RandomResizedCrop(16), T.Normalize(0, 1)]])
    loader, plain = (Loader(records, 160, transforms=steps) for steps in ([views], AUGMENT))
    [((first, second, small), _)], [(alone, _)] = loader, plain
    assert torch.equal(first, alone)
    assert (first != second).flatten(1).any(1).all()
    assert (small.shape, small.dtype) == ((160, 3, 16, 16), torch.float32)
    assert len({x._timeline[0].jobs["read_bytes"].sum() for x in (loader, plain)}) == 1
    [((left, right), _)] = Loader(
        records, 160, transforms=[*AUGMENT, T.Views([[], [T.RandomVerticalFlip(1)]])]
    )
    assert largest_difference(left, right.flip(2)) <= 1


def test_ten_crops_are_torchvisions(tmp_path):
    image = photo(21, 30)
    [(views,)] = Loader(copies(tmp_path, image, 2), 2, transforms=[T.TenCrop((8, 9))])
    for got, wanted in zip(views, v2.TenCrop((8, 9))(F.to_image(image)), strict=True):
        assert torch.equal(got[1], wanted)


def test_the_size_can_change_between_epochs(records):
    loader = Loader(records, 160, transforms=AUGMENT)
    begun = iter(loader)
    loader.transforms = [T.RandomResizedCrop(96)]
    assert (next(begun)[0].shape[-1], next(iter(loader))[0].shape[-1]) == (64, 96)


EVERY = [
    T.RandomResizedCrop(32, interpolation="area"),
    T.RandomCrop(30, 2, fill=(1, 2, 3)),
    T.RandomTranslate(2),
    T.Cutout(3),
    T.ColorJitter(0.1, p=0.5),
    T.RandAugment(),
    T.Grayscale(3),
    T.Normalize(0.5, 0.5),
    T.RandomErasing(value="random"),
    T.RandomChoice([T.MixUp(), T.CutMix(alpha=2)]),
]


def test_steps_survive_a_file_and_have_fixed_stand_ins():
    for steps in (EVERY, [T.Views([EVERY[:3], EVERY[3:9]])], [T.FiveCrop(3)]):
        assert saving.from_json(saving.to_json(steps)) == steps
    fixed = (T.Resize(37, "area"), T.CenterCrop(32), T.CenterCrop(30), T.Grayscale(3), EVERY[7])
    assert for_validation(LoadSettings(transforms=EVERY)).transforms == fixed


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [T.MixUp(), T.Normalize(0, 1)], "MixUp must come last"),
        (lambda: [T.Normalize(0, 1), T.RandomErasing(), T.Cutout(1)], "Normalize must come last"),
        (lambda: [T.RandomErasing(value="random")], "Before Normalize"),
        (lambda: [T.Cutout(1, (1, 2, 3, 4))], "does not fit images of 3"),
        (lambda: [T.FiveCrop(2), T.CutMix()], "cannot be used with views"),
        (lambda: [T.Views([[T.FiveCrop(2)]])], "only once"),
        (lambda: [T.Resize(2, "bicubc")], "Did you mean 'bicubic'"),
        (lambda: [T.ColorJitter(hue=0.6)], "within 0.5"),
        (lambda: [T.RandAugment(magnitude=31)], "from 0 to 30"),
    ],
)
def test_what_cannot_run_is_refused_at_once(records, steps, message):
    with pytest.raises(LoaderError, match=message):
        Loader(records, transforms=steps())
