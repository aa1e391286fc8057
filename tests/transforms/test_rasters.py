"""The Loader's transforms on a Raster."""

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from loaders import Loader, LoaderError, fields
from loaders import transforms as T
from tests.rasters import folder_of, many_band_tiff, values
from tests.support import images_of, moved, write

COUNT = 6
TYPES = [("uint8", 5), ("uint16", 13), ("int16", 1), ("float32", 3)]


def stored(tmp_path, dtype, bands):
    rasters = [values(dtype, bands, seed=n) for n in range(COUNT)]
    return rasters, write(rasters, tmp_path / "a", fields={"image": fields.Raster(dtype, bands)})


def as_floats(pixels):
    return torch.from_numpy(pixels.astype(np.float64)).permute(2, 0, 1)


@pytest.mark.parametrize(("dtype", "bands"), TYPES)
@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomCrop((20, 31)), T.RandomHorizontalFlip(), T.RandomVerticalFlip()],
        [T.RandomCrop(40, padding=(3, 9), fill=7), T.CenterCrop(50)],
        [T.RandomCrop(40, padding=6, padding_mode="reflect")],
        [T.RandomResizedCrop(24), T.RandomHorizontalFlip()],
        [T.RandomVerticalFlip(), T.Resize((70, 19), "bicubic")],
        [T.Resize((37, 20)), T.RandomCrop(16)],
    ],
)
def test_geometry_is_that_of_torchvision(tmp_path, dtype, bands, steps):
    rasters, path = stored(tmp_path, dtype, bands)
    resizes = any(hasattr(step, "interpolation") for step in steps)
    for index, found in enumerate(images_of(Loader(path, 4, transforms=steps))):
        wanted = as_floats(rasters[index])
        for n, step in enumerate(steps):
            wanted = moved(wanted, step, n, index)
        if dtype != "float32":
            wanted = wanted.clamp(np.iinfo(dtype).min, np.iinfo(dtype).max)
        rounding = 1e-3 if dtype == "float32" else 0.501
        assert found.dtype == dtype
        np.testing.assert_allclose(found, wanted.permute(1, 2, 0), 0, rounding * resizes)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("linear", cv2.INTER_LINEAR), ("cubic", cv2.INTER_CUBIC), ("area", cv2.INTER_AREA)],
)
def test_resizing_is_that_of_opencv(tmp_path, ours, theirs):
    rasters, path = stored(tmp_path, "float32", 3)
    found = images_of(Loader(path, transforms=[T.Resize((20, 16), ours)]))[0]
    wanted = cv2.resize(rasters[0], (16, 20), interpolation=theirs)
    np.testing.assert_allclose(found, wanted, 0, 0.1)


@pytest.mark.parametrize("keywords", [{}, {"channels_last": False}, {"ragged": True}])
def test_draws_masks_and_boxes_are_those_of_a_picture(tmp_path, keywords):
    pictures = [values("uint8", 3, seed=n) for n in range(16)]
    boxes = np.array([[5, 6, 30, 20]], np.float32)
    steps = [
        T.RandomRotate90(),
        T.RandomResizedCrop((20, 28), interpolation="nearest"),
        T.RandomCrop(24, padding=4, fill=9, mask_fill=255),
        T.Transpose(),
        T.RandomCrop(20, padding=2, padding_mode="edge"),
        T.RandomHorizontalFlip(),
    ]
    batches = []
    for field in (fields.Image(), fields.Raster("int16", 3)):
        types = {"image": field, "mask": fields.Mask(), "boxes": fields.Boxes()}
        samples = [(pixels, pixels[..., 0], boxes) for pixels in pictures]
        path = write(samples, tmp_path / field.kind, fields=types, write_mode="raw")
        (batch,) = Loader(path, 16, True, transforms=steps, seed=5, **keywords)
        batches.append([np.stack(list(entry)) for entry in batch])
    np.testing.assert_equal(*batches)


def test_a_turn_and_a_resize_share_a_pass(tmp_path):
    rasters, path = stored(tmp_path, "float32", 2)
    loader = Loader(path, transforms=[T.Transpose(1), T.Resize((30, 11))])
    wanted = v2.functional.resize(as_floats(rasters[0]).transpose(1, 2), [30, 11])
    np.testing.assert_allclose(next(iter(loader))[0][0], wanted, 0, 1e-3)
    assert loader.explain() == "image:\n  fused with decoding: Transpose, Resize"


def test_a_nan_spreads_only_to_the_pixels_that_are_made_from_it(tmp_path):
    pixels = np.ones((8, 8), np.float32)
    pixels[3, 0] = np.nan
    path = write([pixels], tmp_path / "a", fields={"image": fields.Raster("float32")})
    (found,) = images_of(Loader(path, transforms=[T.Resize((8, 4))]))
    assert np.argwhere(np.isnan(found)).tolist() == [[3, 0, 0]]


@pytest.mark.parametrize(("dtype", "bands"), TYPES)
@pytest.mark.parametrize("channels_last", [True, False])
def test_normalize_scales_as_torchvision_does(tmp_path, dtype, bands, channels_last):
    rasters, path = stored(tmp_path, dtype, bands)
    mean, std = np.linspace(0.1, 0.6, bands).tolist(), np.linspace(0.2, 0.4, bands).tolist()
    recipe = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)])
    wanted = recipe(torch.from_numpy(np.stack(rasters)).permute(0, 3, 1, 2))
    for steps in ([T.Normalize(mean, std)], recipe):
        ((found,),) = Loader(path, COUNT, transforms=steps, channels_last=channels_last)
        torch.testing.assert_close(found, wanted)
        assert channels_last or found.is_contiguous()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_normalize_takes_the_units_of_the_data(tmp_path, dtype):
    rasters, path = stored(tmp_path, "uint16", 13)
    mean = np.arange(13) * 1000.0
    steps = [T.Normalize(mean, 9000, max_value=1, dtype=dtype)]
    wanted = torch.from_numpy((np.stack(rasters) - mean) / 9000).permute(0, 3, 1, 2)
    torch.testing.assert_close(next(iter(Loader(path, 8, transforms=steps)))[0], wanted.to(dtype))


def test_max_value_works_on_pictures_too(tmp_path):
    pixels = values("uint8", 3)
    path = write([pixels], tmp_path / "a", write_mode="raw")
    (found,) = images_of(Loader(path, transforms=[T.Normalize(120, 60, max_value=1)]))
    np.testing.assert_allclose(found, (pixels - 120.0) / 60, 1e-6)


@pytest.mark.parametrize(("mean", "std", "most"), [(0.5, 0.2, 255), (2000, 900, 1), (1, 2, 10_000)])
def test_albumentations_normalize_keeps_its_scale(tmp_path, mean, std, most):
    rasters, path = stored(tmp_path, "float32", 5)
    recipe = A.Compose([A.Normalize([mean] * 5, [std] * 5, most)])
    found = images_of(Loader(path, transforms=recipe))[0]
    np.testing.assert_allclose(found, recipe(image=rasters[0])["image"], 1e-4, 1e-5)


def test_views_and_buckets_work_from_a_folder(tmp_path):
    rasters = [values("uint16", 6, 20, 40), values("uint16", 6, 40, 20)]
    folder = folder_of(tmp_path, map(many_band_tiff, rasters))
    views = T.Views([[T.CenterCrop(20)], [T.RandomHorizontalFlip(1)]])
    (square, flipped), _ = next(iter(Loader(folder, 1, transforms=[views]).numpy()))
    np.testing.assert_array_equal(square[0], rasters[0][:, 10:30])
    np.testing.assert_array_equal(flipped[0], rasters[0][:, ::-1])
    np.testing.assert_equal(images_of(Loader(folder, 2, buckets=[(20, 40), (40, 20)])), rasters)


def test_batches_are_mixed_after_normalize(tmp_path):
    rasters = [np.full((8, 8, 5), 1000 * label, np.uint16) for label in (0, 1)]
    types = {"image": fields.Raster("uint16", 5)}
    path = write([(pixels, n) for n, pixels in enumerate(rasters)], tmp_path / "a", fields=types)
    mix = T.MixUp(num_classes=2)
    ((images, labels),) = Loader(path, 2, transforms=[T.Normalize(0, 1, max_value=1000), mix])
    torch.testing.assert_close(images.mean((1, 2, 3)), labels[:, 1])
    with pytest.raises(LoaderError, match="MixUp needs a Raster as floats"):
        Loader(path, transforms=[mix])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (T.ColorJitter(0.2), "ColorJitter cannot run on a Raster"),
        (T.RandomRotation(10), "RandomRotation cannot run on a Raster"),
        (T.RandomApply([T.GaussianBlur(3)]), "GaussianBlur cannot run on a Raster"),
        (np.sqrt, "sqrt cannot run on a Raster"),
        (T.Pad(2, fill=(1, 2, 3)), "one fill for all bands"),
        (T.Normalize((0.1, 0.2), 1), "does not fit images of 3 channel"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(tmp_path, step, words):
    _, path = stored(tmp_path, "uint16", 3)
    with pytest.raises(LoaderError, match=words):
        Loader(path, transforms=[step])
