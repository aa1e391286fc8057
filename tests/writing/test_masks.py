"""Masks that were not declared, and masks of images that EXIF turns."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import tv_tensors

from loaders import Dataset, LoaderError, LoaderWarning, fields
from tests.support import encoded, photo, write

pytestmark = pytest.mark.filterwarnings("error::loaders.LoaderWarning")
PAIR = {"image": fields.Image(), "mask": fields.Mask()}
IDS = np.zeros((48, 64), np.uint8)
IDS[10:31, 13:40], IDS[:3] = 15, 255


def palette_mask():
    mask = Image.fromarray(IDS)
    mask.putpalette(np.random.default_rng(0).bytes(768))
    return mask


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("form", ["PIL", "bytes", "path", "torchvision"])
def test_a_palette_mask_keeps_its_numbers(tmp_path, form):
    palette_mask().save(tmp_path / "mask.png")
    mask = {
        "PIL": palette_mask(),
        "bytes": encoded(palette_mask(), "PNG"),
        "path": tmp_path / "mask.png",
        "torchvision": tv_tensors.Mask(torch.from_numpy(IDS)[None]),
    }[form]
    pairs = Dataset(write([(photo(48, 64), mask)] * 2, tmp_path / "a"))
    assert pairs.fields["label"] == fields.Mask()
    np.testing.assert_array_equal(pairs[1][1], IDS)
    named = Dataset(write(iter([{"seg": mask, "x": photo(48, 64, "L")}]), tmp_path / "b"))
    assert named.fields == {"seg": fields.Mask(of="x"), "x": fields.Image(1)}


@pytest.mark.parametrize(
    "mask",
    [
        Image.fromarray(IDS),
        Image.fromarray(IDS > 0),
        Image.fromarray(IDS.astype(np.int32)),
        IDS[..., None],
        palette_mask().resize((32, 24)),
    ],
)
def test_what_may_be_a_mask_gets_a_notice_until_it_is_declared(tmp_path, mask):
    samples = [(photo(48, 64), mask)]
    with pytest.warns(LoaderWarning, match=r"'label' looks like a mask.*Mask\(of='image'\)"):
        path = write(samples, tmp_path / "a")
    assert isinstance(Dataset(path).fields["label"], fields.Image)
    write(samples, tmp_path / "b", fields={"label": fields.Image(1)})


def test_a_mask_beside_a_raster_gets_the_notice(tmp_path):
    samples = [(np.zeros((48, 64, 5), np.uint16), palette_mask())]
    with pytest.warns(LoaderWarning, match="'label' looks like a mask"):
        write(samples, tmp_path / "a", fields={"image": fields.Raster("uint16", 5)})


def test_pictures_are_not_taken_for_masks(tmp_path):
    pairs = Dataset(write([(photo(48, 64), photo(48, 64, "L"))], tmp_path / "a"))
    assert pairs.fields["label"] == fields.Image(1)
    assert Dataset(write([(palette_mask(), 0)], tmp_path / "b")).fields["image"] == fields.Image()


def test_a_mask_that_was_not_turned_with_its_image_is_named(tmp_path):
    samples = [(encoded(photo(48, 64), exif=exif_of(6)), IDS)]
    with pytest.raises(LoaderError, match=r"64 x 48.*EXIF.*upright=False"):
        write(samples, tmp_path / "a", fields=PAIR)
    path = write(samples, tmp_path / "a", fields=PAIR | {"image": fields.Image(upright=False)})
    np.testing.assert_array_equal(Dataset(path)[0][1], IDS)


def test_a_turn_that_keeps_the_shape_gets_a_notice(tmp_path):
    with pytest.warns(LoaderWarning, match=r"EXIF.*their masks are not"):
        write([(encoded(photo(48, 64), exif=exif_of(3)), IDS)], tmp_path / "a", fields=PAIR)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_with_the_orientation_of_its_image_is_turned_too(tmp_path, orientation):
    file = encoded(Image.fromarray(IDS), "PNG", exif=exif_of(orientation))
    ((image, mask),) = Dataset(write([(file, file)], tmp_path / "a", fields=PAIR, write_mode="raw"))
    np.testing.assert_array_equal(mask, ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    np.testing.assert_array_equal(mask, image[..., 0])
