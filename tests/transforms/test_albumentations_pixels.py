"""The changes of levels and colours, the blurs and the noise, against the real albumentations."""

import itertools
from collections import Counter

import albumentations as A
import numpy as np
import pytest
from scipy import stats

import loaders
from loaders import LoaderError
from loaders import transforms as T
from loaders.loading.single import transform_batch
from loaders.transforms.compiler.saving import from_json, to_json
from loaders.transforms.compiler.validation import random_transforms, without_randomness
from loaders.transforms.forms import ARRAY
from loaders.transforms.translations.registry import counterparts
from tests.support import largest_difference, photo

pytestmark = pytest.mark.filterwarnings(
    "ignore:HueSaturationValue:UserWarning", "ignore:The image is already gray", "ignore:blur_limit"
)
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
SIGNIFICANCE = 0.001
DRAWS = 1500


def pixels(height, width, channels=3):
    return np.array(photo(height, width, MODES[channels])).reshape(height, width, channels)


def ours(theirs, image, count=1):
    """What the translation makes of so many copies of an image."""
    batch = transform_batch([image] * count, counterparts(theirs, ARRAY), 0, image.shape[2])
    return batch.permute(0, 2, 3, 1).numpy()


def real(theirs, image, count=1):
    theirs.set_random_seed(0)
    results = [theirs(image=image.copy())["image"] for _ in range(count)]
    return np.stack(results).reshape(count, *image.shape)


def pinned(kind, **arguments):
    """A transform that always acts, with each number as both ends of its range."""
    ranges = {k: (v, v) if type(v) in (int, float) else v for k, v in arguments.items()}
    return kind(**ranges, p=1)


def brightness_contrast(brightness, contrast, **flags):
    limits = {"brightness_limit": brightness, "contrast_limit": contrast}
    return pinned(A.RandomBrightnessContrast, **limits, **flags)


def hsv(hue, saturation, value):
    limits = {"hue_shift_limit": hue, "sat_shift_limit": saturation, "val_shift_limit": value}
    return pinned(A.HueSaturationValue, **limits)


def jitter(**change):
    return pinned(
        A.ColorJitter, **{"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0} | change
    )


def motion(size, angle, direction):
    line = {"angle_range": angle, "direction_range": direction}
    return pinned(A.MotionBlur, blur_limit=size, allow_shifted=False, **line)


EXACT = [
    brightness_contrast(0.1, 0.13),
    brightness_contrast(-0.3, -0.4, brightness_by_max=False),
    brightness_contrast(0.3, 0.5, ensure_safe_range=True),
    brightness_contrast(-0.3, -0.2, ensure_safe_range=True),
    brightness_contrast(0.8, -2, ensure_safe_range=True),
    hsv(0, 0, 0),
    jitter(brightness=1.37),
    jitter(brightness=0),
    jitter(contrast=0.6),
    jitter(contrast=0),
    jitter(saturation=0),
    pinned(A.RandomGamma, gamma_limit=73.5),
    pinned(A.RandomGamma, gamma_limit=100),
    pinned(A.RGBShift, r_shift_limit=-12.7, g_shift_limit=33, b_shift_limit=0.1),
    pinned(A.ToGray),
    pinned(A.InvertImg),
    pinned(A.Solarize),
    pinned(A.Solarize, threshold_range=0.2),
    pinned(A.Solarize, threshold_range=1),
    pinned(A.Posterize, num_bits=3),
    pinned(A.Equalize),
    *(pinned(A.MedianBlur, blur_limit=size) for size in (3, 5, 7, 15)),
    pinned(A.GaussNoise, std_range=0, mean_range=0),
    pinned(A.GaussNoise, std_range=0, mean_range=-0.11),
    pinned(A.GaussNoise, std_range=0, mean_range=0.2, per_channel=False),
]
ROUNDED = [
    hsv(-7.3, 12.5, -3.3),
    hsv(200.5, -40.9, 60),
    hsv(0, 0, 0.5),
    jitter(saturation=1.6),
    jitter(hue=-0.31),
    pinned(A.GaussianBlur, sigma_limit=1.7),
    pinned(A.GaussianBlur, sigma_limit=0.55),
    pinned(A.GaussianBlur, blur_limit=4, sigma_limit=3),
    pinned(A.GaussianBlur, blur_limit=21, sigma_limit=0.8),
    *(pinned(A.Blur, blur_limit=size) for size in (3, 7, 25)),
    motion(3, 0, 0),
    motion(7, 25, 0.2),
    motion(15, 250, -0.7),
    pinned(A.Sharpen, alpha=0.31, lightness=0.77),
]
SIZES = [(64, 96), (45, 71), (5, 3), (1, 7)]


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("theirs", EXACT + ROUNDED, ids=lambda theirs: type(theirs).__name__)
def test_pinned_amounts_give_the_librarys_pixels_or_its_refusal(theirs, channels):
    for size in SIZES:
        image = pixels(*size, channels)
        try:
            expected = real(theirs, image)
        except (TypeError, ValueError):
            assert channels == 4
            with pytest.raises(LoaderError, match="1 or 3 channels, not 4"):
                ours(theirs, image)
        else:
            assert largest_difference(ours(theirs, image), expected) <= (theirs in ROUNDED)


def many_colours():
    """A lattice through the whole cube of colours. Its width suits OpenCV's vector code."""
    axis = np.linspace(0, 255, 64).round()
    return np.stack(np.meshgrid(axis, axis, axis), -1).astype(np.uint8).reshape(512, 512, 3)


@pytest.mark.parametrize("theirs", [hsv(-7.3, 12.5, -3.3), hsv(91, -100, 77), hsv(0, 0, 0.5)])
def test_hsv_rounds_as_opencv_does_for_all_colours(theirs):
    image = many_colours()
    found, expected = ours(theirs, image), real(theirs, image)
    assert largest_difference(found, expected) <= 1
    # A build of OpenCV without vector code rounds to the nearest level, and so is never lower.
    assert (found > expected).mean() < 0.002


@pytest.mark.parametrize("size", [(64, 96), (45, 71), (64, 70), (9, 5), (1, 1)])
@pytest.mark.parametrize(("limit", "grid"), [(1, (8, 8)), (3.3, (8, 8)), (40, (3, 5)), (2, (1, 1))])
def test_clahe_gives_the_librarys_pixels(size, limit, grid):
    theirs = pinned(A.CLAHE, clip_limit=limit, tile_grid_size=grid)
    grey, colour = pixels(*size, 1), pixels(*size)
    assert largest_difference(ours(theirs, grey), real(theirs, grey)) <= 1
    assert largest_difference(ours(theirs, colour), real(theirs, colour)) <= 3


def test_clahe_goes_through_lab_as_opencv_does_for_all_colours():
    theirs, image = pinned(A.CLAHE, clip_limit=2), many_colours()
    difference = np.abs(ours(theirs, image).astype(int) - real(theirs, image))
    assert difference.mean() < 0.1
    assert (difference > 2).mean() < 0.001


def impulse():
    image = np.zeros((21, 21, 1), np.uint8)
    image[10, 10] = 255
    return image


SWATCHES = np.repeat(
    np.array([[[60, 90, 120]], [[180, 100, 70]], [[90, 160, 60]]], np.uint8), 64, 1
)
"""Its width suits OpenCV's vector code, even that for AVX-512."""
DRAWN = [
    (A.RandomBrightnessContrast(), SWATCHES),
    (A.RandomBrightnessContrast(0.4, (0.1, 0.5), False, p=0.8), SWATCHES),
    (A.RandomBrightnessContrast(0.3, 0.3, ensure_safe_range=True, p=1), SWATCHES),
    (A.HueSaturationValue(), SWATCHES),
    (A.HueSaturationValue(0.2, 0.2, 0.2, p=1), SWATCHES),  # It turns the hue by -1 or 0.
    (A.HueSaturationValue(2, 3, 2, p=1), SWATCHES),
    (A.RandomGamma(), SWATCHES),
    (A.RGBShift(3, 0.1, (-30, 5), p=0.9), SWATCHES),
    (A.ColorJitter(), SWATCHES),
    (A.ColorJitter(0.9, 0.9, 0.9, 0.1, p=1), SWATCHES),
    (A.ToGray(p=0.3), SWATCHES),
    (A.InvertImg(p=0.3), SWATCHES),
    (A.Solarize((0.2, 0.8), p=0.7), SWATCHES),
    (A.Posterize((2, 5), p=0.7), SWATCHES),
    (A.Equalize(p=0.3), SWATCHES),
    (A.CLAHE(8, (2, 2), p=0.7), pixels(32, 32, 1)),
    (A.Sharpen(), pixels(8, 8)),
    (A.GaussianBlur(), impulse()),
    (A.GaussianBlur(7, 2, p=1), impulse()),
    (A.GaussianBlur((3, 7), (2, 3), p=1), impulse()),
    (A.Blur(), impulse()),
    (A.Blur(9, p=1), impulse()),
    (A.MedianBlur(p=0.8), pixels(16, 16)),
    (A.MotionBlur(), impulse()),
    (A.MotionBlur((5, 13), angle_range=(10, 60), direction_range=(0, 1), p=1), impulse()),
    (A.GaussNoise(), np.full((16, 16, 3), 128, np.uint8)),
    (A.GaussNoise((0, 0.02), (-0.02, 0.05), False, p=1), np.full((16, 16, 3), 128, np.uint8)),
]


def features(results, image):
    """Numbers that depend on the draws: the size of the change, and some projections of it."""
    changes = (results.astype(float) - image).reshape(len(results), -1)
    positions = np.indices(image.shape).reshape(3, -1)
    directions = np.random.default_rng(0).normal(size=(3, image.size))
    return [
        np.abs(changes).sum(1),
        changes.sum(1),
        *(np.vstack([positions, directions]) @ changes.T),
    ]


@pytest.mark.parametrize(("theirs", "image"), DRAWN, ids=[type(t).__name__ for t, _ in DRAWN])
def test_random_amounts_are_drawn_as_the_library_draws_them(theirs, image):
    found = features(ours(theirs, image, DRAWS), image)
    expected = features(real(theirs, image, DRAWS), image)
    assert np.ptp(expected[0]) > 0
    for one, other in zip(found, expected, strict=True):
        test = stats.ks_2samp(one.round(6), other.round(6), method="asymp")
        assert test.pvalue > SIGNIFICANCE / len(found)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_order_of_the_channels_is_as_likely(channels):
    levels = (10, 20, 30, 40)[:channels]
    results = ours(A.ChannelShuffle(p=1), np.full((2, 3, channels), levels, np.uint8), DRAWS)
    assert (results == results[:, :1, :1]).all()
    counts = Counter(tuple(result[0, 0]) for result in results)
    assert set(counts) == set(itertools.permutations(levels))
    assert channels == 1 or stats.chisquare(list(counts.values())).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("deviation", "mean"), [(0.004, 0), (0.05, -0.1), (0.4, 0)])
@pytest.mark.parametrize("per_channel", [True, False])
def test_noise_has_the_librarys_distribution_and_no_pattern(deviation, mean, per_channel):
    theirs = pinned(A.GaussNoise, std_range=deviation, mean_range=mean, per_channel=per_channel)
    image = np.full((201, 203, 3), 128, np.uint8)
    [found], [expected] = ours(theirs, image), real(theirs, image)
    assert stats.ks_2samp(found[..., 0].ravel(), expected[..., 0].ravel()).pvalue > SIGNIFICANCE
    assert np.array_equal(found[..., 0], found[..., 2]) != per_channel
    noise = found.ravel() if per_channel else found[..., 0].ravel()
    for lag in range(1, 9):
        assert abs(np.corrcoef(noise[lag:], noise[:-lag])[0, 1]) < 0.02


NAMES = {"ColorJitter": "OpenCVColorJitter", "GaussianBlur": "OpenCVGaussianBlur"}


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, ()) for name in sorted({type(theirs).__name__ for theirs, _ in DRAWN})),
        ("ChannelShuffle", ()),
        ("RandomBrightnessContrast", (0.3, 0, False, True, 0.2)),
        ("HueSaturationValue", (10, (0, 5), 0.5, 1)),
        ("RandomGamma", (150,)),
        ("RGBShift", (10, 0.5, (-3, 9))),
        ("ColorJitter", (1.5, 0.2, (0.5, 0.7), 0.1)),
        ("Posterize", (2,)),
        ("CLAHE", (2, (4, 6))),
        ("GaussianBlur", (6, 2.0)),
        ("Blur", (4,)),
        ("MedianBlur", ((4, 8),)),
        ("MotionBlur", (9, False, (0, 90))),
    ],
)
def test_our_class_reads_its_arguments_as_the_librarys_does(name, arguments):
    translated = counterparts(getattr(A, name)(*arguments), ARRAY)
    assert translated == [getattr(T, NAMES.get(name, name))(*arguments)]
    assert from_json(to_json(translated)) == translated


class OwnBlur(A.Blur):
    pass


@pytest.mark.parametrize(
    ("theirs", "reason"),
    [
        (A.ToGray(method="max"), "Only method='weighted_average' runs natively, not 'max'"),
        (A.ToGray(1), "num_output_channels=3"),
        (A.Equalize("pil"), "mode='cv'"),
        (A.Equalize(by_channels=False), "by_channels=True"),
        (A.Equalize(mask=np.ones((2, 2), np.uint8)), "mask=.* is not understood"),
        (A.Sharpen(method="gaussian"), "method='kernel'"),
        (A.GaussNoise(noise_scale_factor=0.5), "noise_scale_factor=1"),
        (A.Posterize([(1, 2), (3, 4), (5, 6)]), "num_bits takes 1 or 2 numbers"),
        (A.MedianBlur(17), "blur_limit must be a whole number from 3 to 15, not 17"),
        (A.GaussianBlur((3, 7), 0), "sigma_limit must reach above 0"),
        (OwnBlur(), "subclass of Blur"),
    ],
)
def test_what_is_not_understood_is_refused_with_the_reason(theirs, reason):
    with pytest.raises(LoaderError, match=f"(?s){reason}"):
        counterparts(theirs, ARRAY)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (T.RandomBrightnessContrast, {"contrast_limit": (0.2, 0.1)}),
        (T.RandomBrightnessContrast, {"brightness_limit": float("nan")}),
        (T.RandomBrightnessContrast, {"brightness_by_max": "no"}),
        (T.HueSaturationValue, {"hue_shift_limit": 1e300}),
        (T.HueSaturationValue, {"p": 2}),
        (T.RandomGamma, {"gamma_limit": (0.8, 1.2)}),
        (T.RGBShift, {"g_shift_limit": 300}),
        (T.OpenCVColorJitter, {"hue": 0.6}),
        (T.OpenCVColorJitter, {"contrast": -1}),
        (T.Posterize, {"num_bits": 9}),
        (T.Solarize, {"threshold_range": 128}),
        (T.CLAHE, {"tile_grid_size": (0, 8)}),
        (T.CLAHE, {"tile_grid_size": (8, 10**6)}),
        (T.OpenCVGaussianBlur, {"sigma_limit": 100}),
        (T.OpenCVGaussianBlur, {"blur_limit": (7, 3)}),
        (T.MotionBlur, {"blur_limit": 257}),
        (T.Blur, {"blur_limit": 3.5}),
        (T.MotionBlur, {"direction_range": (-2, 0)}),
        (T.Sharpen, {"alpha": None}),
        (T.GaussNoise, {"std_range": (10, 50)}),
    ],
)
def test_a_bad_argument_is_named(kind, arguments):
    [name] = arguments
    with pytest.raises(LoaderError, match=f"{kind.__name__}'s {name} "):
        kind(**arguments)


@pytest.mark.parametrize(
    "transform",
    [
        T.Blur((31, 31), p=1),
        T.MotionBlur((255, 255), p=1),
        T.MedianBlur((15, 15), p=1),
        T.OpenCVGaussianBlur(0, (36, 36), p=1),
        T.OpenCVGaussianBlur((255, 255), (1e6, 1e6), p=1),
        T.OpenCVGaussianBlur((3, 3), 1e-300, p=1),
        T.HueSaturationValue(1e6, 1e6, 0, p=1),
        T.CLAHE((1e6, 1e6), (64, 64), p=1),
    ],
)
@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 2)])
def test_the_most_extreme_arguments_leave_white_white(transform, size):
    assert (loaders.transform(np.full((*size, 3), 255, np.uint8), [transform]) == 255).all()


def test_validation_keeps_only_what_is_done_to_every_image():
    always = [T.ToGray(p=1), T.Equalize(p=1), T.Blur((3, 3), p=1), T.GaussianBlur((3, 5), 1)]
    by_chance = [T.ToGray(), T.Blur(p=1), T.GaussNoise(0.1, p=1), T.ChannelShuffle(1), T.CLAHE()]
    fixed = without_randomness([*by_chance, *always, T.InvertImg(0), T.CLAHE(4, (2, 3), 1)], {})
    assert fixed == [*always, T.CLAHE((2.5, 2.5), (2, 3), 1)]
    assert random_transforms(fixed, {}) == []


def test_a_chance_multiplies_its_own():
    assert T.MotionBlur(5, p=0.5).with_chance(0.5) == T.MotionBlur(5, p=0.25)
