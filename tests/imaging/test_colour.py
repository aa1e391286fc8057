"""The colour kernels against Pillow and torchvision."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps, ImageStat
from torchvision.transforms.v2 import functional

from loaders.imaging.pixels import colour
from loaders.imaging.pixels.look_up import look_up
from loaders.native import address_of
from tests.imaging.kernels import SIZES, Guarded, compiled, errors, in_place, noise

FACTORS = [0.0, 0.37, 1.0, 1.9, -0.5, 1e12]


@pytest.fixture(params=[1, 3, 4])
def images(request):
    return [noise(*size, request.param) for size in SIZES]


def without_alpha(pixels):
    return Image.fromarray(pixels[..., :3] if pixels.shape[2] > 1 else pixels[..., 0])


def assert_matches(images, reference, kernel, *arguments, takes_spare=True, tolerance=0):
    for pixels in images:
        spare = Guarded(noise(1, colour.SPARE_BYTES + pixels.size, 1))
        got = in_place(kernel, pixels, *arguments, *[spare.address] * takes_spare)
        spare.checked()
        assert abs(errors(got[..., :3], reference(without_alpha(pixels)))).max() <= tolerance
        assert np.array_equal(got[..., 3:], pixels[..., 3:])


def test_mapping_levels(images):
    table = noise(1, 256, 1).ravel()
    assert_matches(images, table.take, colour.map_levels, address_of(table), takes_spare=False)


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("base", [0, 117])
def test_scaling_from_a_level(images, base, factor):
    def blended(image):
        return Image.blend(image.point(lambda _: base), image, factor)

    assert_matches(images, blended, colour.scale_from, base, factor)


@pytest.mark.parametrize("factor", FACTORS)
def test_saturating(images, factor):
    def enhanced(image):
        return ImageEnhance.Color(image).enhance(factor)

    assert_matches(images, enhanced, colour.saturate, factor, takes_spare=False)


@pytest.mark.parametrize("factor", FACTORS)
def test_sharpening(images, factor):
    def enhanced(image):
        return ImageEnhance.Sharpness(image).enhance(factor)

    assert_matches(images, enhanced, colour.sharpen, factor)


@pytest.mark.parametrize("turns", [-0.5, -0.07, 0.0, 1 / 3, 0.41])
def test_shifting_the_hue(images, turns):
    def shifted(image):
        levels = functional.pil_to_tensor(image).to(torch.float64) / 255
        return 255 * functional.adjust_hue(levels, turns).permute(1, 2, 0).numpy()

    ties = [pixels // 128 * 255 for pixels in images]
    assert_matches(
        images + ties, shifted, colour.shift_hue, turns, takes_spare=False, tolerance=0.501
    )


@pytest.mark.parametrize("bits", [1, 5, 8])
@pytest.mark.parametrize("threshold", [-3.0, 0.0, 127.5, 128.0, 255.0, 255.5, np.inf])
def test_posterizing_and_solarizing(images, bits, threshold):
    def changed(image):
        return ImageOps.posterize(ImageOps.solarize(image, threshold), bits)

    assert_matches(images, changed, colour.posterize_and_solarize, bits, threshold)


@pytest.mark.parametrize("equalizes", [True, False])
def test_spreading_levels(images, equalizes):
    dull = [pixels // 3 + 20 for pixels in images] + [images[-1] * 0 + 7]
    reference = ImageOps.equalize if equalizes else ImageOps.autocontrast
    assert_matches(images + dull, reference, colour.spread_levels, equalizes)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_grey_levels_and_their_mean(images, channels):
    for pixels in images:
        grey = without_alpha(pixels).convert("L")
        source, target = Guarded(pixels), Guarded(noise(*pixels.shape[:2], channels))
        compiled(colour.to_grey)(source.picture, channels, target.address)
        assert np.array_equal(target.checked(), np.dstack([grey] * channels))
        assert compiled(colour.mean_luma)(source.picture) == int(ImageStat.Stat(grey).mean[0] + 0.5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("is_planar", [0, 1])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_looking_up_outputs(dtype, is_planar, channels):
    table = np.random.default_rng(0).integers(1 << 32, size=(channels, 256)).astype(dtype)
    for size in [*SIZES, (64, 64), (66, 70), (96, 96)]:
        pixels = noise(*size, channels)
        wanted = table[np.arange(channels), pixels]
        wanted = np.ascontiguousarray(np.moveaxis(wanted, 2, 0) if is_planar else wanted)
        source, target = Guarded(pixels), Guarded(np.zeros_like(wanted.view(np.uint8)))
        entries = (address_of(table), table.itemsize, is_planar)
        compiled(look_up)(source.address, size[0] * size[1], channels, *entries, target.address)
        assert np.array_equal(target.checked().view(dtype), wanted)
