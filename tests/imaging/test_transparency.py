"""The colour under transparent pixels."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from loaders import Dataset, Loader, LoaderError, LoaderWarning, fields
from tests.rasters import folder_of, values
from tests.support import encoded, images_of, largest_difference, photo, write

pytestmark = pytest.mark.filterwarnings("error::loaders.LoaderWarning", "ignore:.*only one class")


def drawing(mode="RGBA"):
    """A black stroke on a ground that is transparent, and black too."""
    pixels = np.zeros((32, 32, 4), np.uint8)
    pixels[8:24, 14:18, 3] = 255
    if mode != "P":
        return encoded(Image.fromarray(pixels).convert(mode), "PNG")
    image = Image.fromarray(pixels[..., 3] // 255)
    image.putpalette(bytes(6))
    return encoded(image, "PNG", transparency=0)


def laid_on(data, colour):
    pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"), float)
    alpha = pixels[..., 3:] / 255
    return np.rint(pixels[..., :3] * alpha + np.array(colour) * (1 - alpha))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_drawing_does_not_vanish_in_silence(tmp_path, mode):
    folder = folder_of(tmp_path / "in", [drawing(mode)], "png")
    for use in (
        lambda: write(folder, tmp_path / "a"),
        lambda: write(folder, tmp_path / "b", write_mode="original"),
        lambda: Dataset(folder)[0],
        lambda: list(Loader(folder)),
    ):
        with pytest.warns(LoaderWarning, match=r"transparent.*background='white'"):
            use()


def test_a_cut_out_photograph_loses_its_alpha_as_before(tmp_path):
    pixels = np.array(photo(32, 32).convert("RGBA"))
    pixels[:10] = 0
    folder = folder_of(tmp_path, [encoded(Image.fromarray(pixels), "PNG")], "png")
    np.testing.assert_array_equal(Dataset(folder)[0][0], pixels[..., :3])


@pytest.mark.parametrize(
    ("background", "colour"),
    [("white", 255), ("#ff8000", (255, 128, 0)), (0, 0), ([1, 99, 200], (1, 99, 200))],
)
def test_the_background_shows_by_every_route(tmp_path, background, colour):
    noise = encoded(Image.fromarray(values("uint8", 4, 32, 32)), "PNG")
    files = [noise, *map(drawing, ("RGBA", "LA", "P")), encoded(photo(32, 32), "PNG")]
    folder = folder_of(tmp_path / "in", files, "png")
    data = Dataset(folder, background=background)
    declared = {"image": fields.Image(background=background)}
    with_alpha = write(folder, tmp_path / "d", fields={"image": fields.Image(4)}, write_mode="raw")
    for source in (
        data,
        write(data, tmp_path / "a", write_mode="raw"),
        write(data, tmp_path / "b", write_mode="original"),
        write([(file, 0) for file in files], tmp_path / "c", fields=declared, write_mode="raw"),
        Dataset(with_alpha, background=background),
    ):
        wanted = [laid_on(file, colour) for file in files]
        assert largest_difference([image for image, _ in Dataset(source)], wanted) <= 1
        assert largest_difference(images_of(Loader(source)), wanted) <= 1


@pytest.mark.parametrize("background", ["whit", "#ffffff80", 256, True, 0.5, (1, 2), np.zeros(3)])
def test_a_background_is_a_plain_colour(tmp_path, background):
    with pytest.raises(LoaderError, match="background must be a colour"):
        Dataset(folder_of(tmp_path, [drawing()], "png"), background=background)


def test_a_background_that_could_have_no_effect_is_refused(tmp_path):
    folder = folder_of(tmp_path / "in", [encoded(photo(8, 8))], "jpg")
    with pytest.raises(LoaderError, match="background cannot change"):
        Dataset(write(folder, tmp_path / "a"), background="white")
    with pytest.raises(LoaderError, match="read exactly"):
        Dataset(folder, background="white", exact=True)
    with pytest.raises(LoaderError, match="keeps alpha"):
        fields.Image(4, background="white")


def test_a_field_without_a_background_is_described_as_in_the_first_release():
    assert fields.to_json(fields.Image()) == {"kind": "image", "channels": 3, "upright": True}
    assert repr(fields.Image()) == "Image(channels=3, upright=True)"
    white = fields.Image(background="white")
    assert fields.from_json(json.loads(json.dumps(fields.to_json(white)))) == white
